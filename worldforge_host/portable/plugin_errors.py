"""The errors of loading a plugin, and the place in the user's code that an error came from."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from worldforge_host.core.errors import ProviderError, WorldForgeError, causes_of, describe
from worldforge_host.portable.libraries import is_installed
from worldforge_host.portable.process import exiting_forks

_OURS = ("worldforge", "event_store")
_MOST_FRAMES = 40


class PluginError(WorldForgeError):
    """A plugin cannot be used. The message is only the reason: `naming` adds the plugin."""

    state = "broken"

    def naming(self, kind: str, name: str, distribution: str | None) -> str:
        origin = f" of {distribution}" if distribution else ""
        # A plugin that rejects a setting, or finds no server, is not broken.
        if isinstance(self.__cause__, (WorldForgeError, ProviderError)):
            return f"{kind} {name!r}{origin} is not ready: {self}"
        return f"{kind} {name!r}{origin} is {self.state}: {self.with_place()}"

    def with_place(self) -> str:
        """Return the reason, and the line of the user's own code that raised, if one did."""
        return f"{self}, at {place}" if (place := place_of_error(self)) else str(self)


class NotConfiguredError(PluginError):
    """A plugin works, but needs a setting that it has not been given."""

    state = "not configured"


@contextmanager
def plugin_code() -> Iterator[None]:
    """Run a plugin's code, turning whatever it raises, `SystemExit` too, into `PluginError`."""
    try:
        with exiting_forks():
            yield
    except (PluginError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise PluginError(describe(error)) from error


def frames_of(error: BaseException) -> list[tuple[str, str, int, str]]:
    """Return the file, module, line and function of each frame, also of a child's error.

    The file is blank unless it is the user's own.
    """
    frames = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        file = code.co_filename
        is_users = os.path.isabs(file) and not (is_installed(file) or module.startswith(_OURS))
        frames.append(
            (file if is_users else "", module, line, getattr(code, "co_qualname", code.co_name))
        )
    return [*frames, *vars(error).get("frames_in_child", ())][-_MOST_FRAMES:]


def place_of_error(error: BaseException) -> str | None:
    """Return the innermost `file:line` outside libraries, the host and its plugins, if any."""
    places = [
        (Path(file), line)
        for cause in causes_of(error)
        for file, _, line, _ in frames_of(cause)
        if file
    ]
    if not places:
        return None
    path, line = places[-1]
    here = Path.cwd()  # CI logs are kept, so never print an absolute path.
    return f"{path.relative_to(here) if path.is_relative_to(here) else path.name}:{line}"
