"""A provider that lives in a child process, as the rest of the host sees it."""

import sys
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import attrs

from worldforge_host.core.errors import ProviderError, ProviderTimeoutError, WorldForgeError
from worldforge_host.core.files import digest_file
from worldforge_host.log.failures import rebuild_error
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.plugin_errors import NotConfiguredError, PluginError
from worldforge_host.portable.process import OwnDirectory
from worldforge_host.portable.time_limits import TimeLimits
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.portable.waiting import OverdueError
from worldforge_host.portable.wire import unpack
from worldforge_host.providers.child import Child, ProviderCrashError
from worldforge_host.providers.instance import CallTiming, Instance, LoadTimeoutError, T
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.profiles import ProviderProfileSpec
from worldforge_host.providers.provider import Provider

_SHAPE = ("name", "method", "capability", "keywords", "settings", "companion_of", "is_standalone")


def build_in_child(
    selection: Selection, inputs: Inputs, limits: TimeLimits, *, third_party: bool
) -> Provider:
    """Start a process, and have it build a provider. Raise `PluginError` if that fails."""
    inputs.has_own_process = True
    order = {
        "name": selection.name,
        "options": selection.options,
        "given_as": selection.given_as,
        "limits": tuple(limits),
        "third_party": third_party,
        "path": None if selection.python else list(map(str, sys.path)),
        "operations": [{key: getattr(one, key) for key in _SHAPE} for one in OPERATIONS.values()],
    }
    try:
        instance = ChildInstance(Child(selection.python or sys.executable), inputs, limits)
    except OSError as error:
        raise PluginError(f"its Python cannot be started: {error}") from None
    try:
        built = instance.link.load("building it", "build", order)
    except BaseException as error:
        instance.close()
        if isinstance(error, LoadTimeoutError | ProviderCrashError):
            raise PluginError(str(error)) from None
        raise
    entry = Entry(**built["entry"])
    if built["file"]:
        entry = attrs.evolve(entry, digest=digest_file(Path(built["file"])))
    return Provider(
        built["name"],
        built.get("spec") or ProviderProfileSpec(is_local=True),
        instance,
        built["operations"],
        entry,
        built["options"],
        given_as=built["given_as"],
        keywords=built["keywords"],
        option_texts=built["option_texts"],
        raises_own_errors=built.get("raises_own_errors", ()),
    )


class ChildInstance(Instance):
    is_in_process = False

    def __init__(self, child: Child, inputs: Inputs, limits: TimeLimits) -> None:
        self.link = _Link(child, inputs, limits)
        super().__init__(_Remote(self.link), self.link.notes, inputs)
        self.directory = OwnDirectory()
        self._stop = weakref.finalize(self.link, child.stop)

    @property
    def is_retired(self) -> bool:
        return self.link.child.has_ended

    def close(self) -> None:
        self._stop()

    def call(
        self, invoke: Any, timing: CallTiming, limits: TimeLimits, mode: EvalMode | None
    ) -> object:
        request = "call", _checks_layers(mode), invoke.func.name, invoke.args, invoke.keywords
        return self.link.call(request, timing)

    def run_reset(self, seed: int, limits: TimeLimits, mode: EvalMode | None) -> None:
        if self.reset:
            self.link.call(("reset", _checks_layers(mode), seed))

    def seed_generators(self, seed: int | None) -> None:
        self.link.call(("seed", seed))

    def switch(self, mode: EvalMode, stage: str) -> None:
        self.link.load("finding its modules", "switch", mode.checks_layers, stage)

    def load(self, step: Callable[[], T], limits: TimeLimits, what: str) -> T:
        return step()

    @cached_property
    def reset(self) -> Callable[[int], object] | None:
        link = self.link
        has_reset = link.load("reading reset", "check_reset")
        return (lambda seed: link.call(("reset", None, seed))) if has_reset else None


def _checks_layers(mode: EvalMode | None) -> bool | None:
    return None if mode is None else mode.checks_layers


class _Link:
    """Turns the child's answers into values, errors, notes and inputs."""

    def __init__(self, child: Child, inputs: Inputs, limits: TimeLimits) -> None:
        self.child, self.notes = child, NoteCollector()
        self._reads, self._limits = inputs.reads, limits

    def call(self, request: tuple[object, ...], timing: CallTiming | None = None) -> Any:
        timing, started = timing or CallTiming(), perf_counter()
        try:
            return self._ask(request, self._limits.call, timing)
        except OverdueError:
            message = f"no answer within {self._limits.call:g} s{self.child.last_lines}"
            raise ProviderTimeoutError(message) from None
        finally:
            if timing.duration_ms is None:
                timing.duration_ms = (perf_counter() - started) * 1000

    def load(self, what: str, *request: object) -> Any:
        try:
            return self._ask(request, self._limits.load, CallTiming())
        except OverdueError:
            message = f"{what} did not end within {self._limits.load:g} s{self.child.last_lines}"
            raise LoadTimeoutError(message) from None

    def _ask(self, request: tuple[object, ...], seconds: float | None, timing: CallTiming) -> Any:
        answer = self.child.ask(request, seconds)
        try:
            error, value, timing.duration_ms, news = unpack(*answer)
        except WorldForgeError as invalid:  # It has changed a result since it built it.
            raise ProviderError(f"invalid result: {invalid}") from None
        if news:
            timing.notes, unclaimed, opened = news
            self.notes.unclaimed.extend(unclaimed)
            for kind, what in opened:
                self._reads.add(kind, what)
        if error:
            raise _rebuilt(error)
        return value


def _rebuilt(described: Any) -> Exception:
    ours = (
        kind
        for kind in (NotConfiguredError, PluginError)
        if kind.__name__ in described["raised_as"]
    )
    kind = next(ours, None)
    error = kind(described["message"]) if kind else rebuild_error(described)
    error.__cause__ = described["cause"] and _rebuilt(described["cause"])
    vars(error)["frames_in_child"] = described["frames"]
    error.add_note(f"In the provider's process:\n{described['traceback']}")
    return error


class _Remote:
    """A proxy for the provider's object, with the same attributes and methods."""

    def __init__(self, link: _Link) -> None:
        self._link = link
        self._missing: set[str] = set()

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        asked = name not in self._missing and self._link.load(f"reading {name}", "get", name)
        kind, value = asked or ("missing", None)
        if kind == "missing":
            self._missing.add(name)
            raise AttributeError(name)
        found = vars(self)[name] = _Method(self._link, name) if kind == "method" else value
        return found


@attrs.frozen
class _Method:
    link: _Link
    name: str

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.link.load(f"{self.name}()", "load", self.name, arguments, keywords)
