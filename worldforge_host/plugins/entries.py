"""`Entry`, a name that a plugin registers: loading its target and reporting its status."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderError, WorldForgeError, describe
from worldforge_host.core.files import digest_file
from worldforge_host.core.json_values import digest_json
from worldforge_host.plugins import local_modules
from worldforge_host.plugins.error_places import place_of_error
from worldforge_host.portable.process import forks_ending_here
from worldforge_host.portable.reads import Reads


class PluginError(WorldForgeError):
    """A plugin cannot be used. The message is only the reason: `naming` adds the plugin."""

    state = "broken"

    def naming(self, kind: str, name: str, distribution: str | None) -> str:
        origin = f" of {distribution}" if distribution else ""
        # A plugin that rejects a setting, or finds no server, is not broken.
        if isinstance(self.__cause__, WorldForgeError | ProviderError):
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
        with forks_ending_here():
            yield
    except (PluginError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise PluginError(describe(error)) from error


@attrs.frozen
class Entry:
    """A named plugin. `target` is the object, or a reference: `module:attr` or `file.py:attr`."""

    name: str
    target: object
    distribution: str | None = None
    version: str | None = None
    problem: str | None = None
    is_editable: bool = False

    @property
    def reference(self) -> str:
        if isinstance(self.target, str):
            return self.target
        named = self.target if hasattr(self.target, "__qualname__") else type(self.target)
        return f"{named.__module__}:{named.__qualname__}"

    @property
    def typed_source(self) -> str | None:
        """The `file.py` or module of a reference that the user typed."""
        is_typed = isinstance(self.target, str) and not self.distribution
        return self.reference.rpartition(":")[0] or None if is_typed else None

    @property
    def editable_package(self) -> str | None:
        return self.reference.partition(":")[0].partition(".")[0] if self.is_editable else None

    def source_digest(self) -> str | None:
        """Digest unversioned code: a reference that the user typed, or an editable install."""
        source = self.reference.rpartition(":")[0] or self.reference
        if self.distribution:
            return _digest_package(source) if self.is_editable else None
        if not self.typed_source:
            return None
        file = getattr(_import(source, is_installed=False), "__file__", None)
        return local_modules.loaded_digests.get(file) or digest_file(Path(file)) if file else None

    def load(self) -> object:
        return self.load_with_module()[0]

    def load_with_module(self) -> tuple[object, ModuleType | None]:
        """Return the object and, for a reference, the module that it names."""
        if self.problem:
            raise PluginError(self.problem)
        if not isinstance(self.target, str):
            return self.target, None
        source, separator, attribute = self.target.rpartition(":")
        with plugin_code():
            module = _import(
                source if separator else attribute, is_installed=bool(self.distribution)
            )
            if Reads.current and (file := getattr(module, "__file__", None)):
                Reads.current.add_loaded(file)
            if not separator:
                return module, module
            if source.endswith(".py"):
                _require_name(module, source, attribute.partition(".")[0])
            return reduce(getattr, attribute.split("."), module), module


def entry_for_reference(reference: str) -> Entry:
    """Make an entry, named like its attribute, of a reference that the user typed."""
    return Entry(reference.rpartition(":")[2], reference)


def load_reference(reference: str) -> Any:
    """Return what `file.py:attr` or `module:attr` names, loaded as `--provider` would load it.

    Use it for an option that names the user's code. Raise `WorldForgeError` if that fails.
    """
    source, _, attribute = checks.text(reference, "the reference").rpartition(":")
    if not (source and attribute):
        raise WorldForgeError(f"{reference!r} must be written file.py:attr or module:attr")
    try:
        return entry_for_reference(reference).load()
    except PluginError as error:
        raise WorldForgeError(f"cannot load {reference}: {error.with_place()}") from error


def _digest_package(module: str) -> str:
    """Digest the Python files of the top-level package that an imported module is part of."""
    top = sys.modules.get(module.partition(".")[0])
    folders = map(Path, getattr(top, "__path__", ()))
    files = [file for folder in folders for file in sorted(folder.rglob("*.py")) if file.is_file()]
    if not files and (file := getattr(top, "__file__", None)):
        files = [Path(file)]
    return digest_json(list(map(digest_file, files)))


def _import(source: str, *, is_installed: bool) -> ModuleType:
    if is_installed and not source.endswith(".py"):
        return importlib.import_module(source)
    if not source.endswith(".py"):
        if "/" in source or ("." in source and Path(source).is_file()):
            raise PluginError(f"{source} is not a module, and a file's name must end in .py")
        return local_modules.import_module(source)
    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise PluginError(f"there is no file {source}")
    return local_modules.import_file(path)


def _require_name(module: ModuleType, source: str, name: str) -> None:
    """Raise if a module lacks `name`, listing what it defines and hiding its internal name."""
    if not hasattr(module, name):
        defined = [
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__ and not key.startswith("_")
        ]
        choices = f". It defines {', '.join(defined[:10])}" if defined else ""
        raise PluginError(f"{source} has no attribute {name!r}{choices}")


@attrs.define
class PluginStatus:
    """A row of `wf plugins`. `value` is the entry point's target.

    For a suite, `capabilities` are those that it needs.
    """

    kind: str
    name: str
    value: str
    distribution: str | None
    version: str | None
    capabilities: list[str] = attrs.Factory(list)
    state: str = "ready"
    reason: str | None = None


@contextmanager
def probing(kind: str, entry: Entry) -> Iterator[PluginStatus]:
    """Yield a ready status, and note in it any `PluginError` that the block raises."""
    status = PluginStatus(kind, entry.name, entry.reference, entry.distribution, entry.version)
    try:
        yield status
    except PluginError as error:
        status.state, status.reason = error.state, str(error)
