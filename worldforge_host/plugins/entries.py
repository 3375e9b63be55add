"""`Entry`, a name that a plugin registers: loading its target and reporting its status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import digest_file
from worldforge_host.core.json_values import digest_json
from worldforge_host.plugins.inputs import digest_as_loaded
from worldforge_host.portable.loading import load
from worldforge_host.portable.plugin_errors import PluginError


@attrs.frozen
class Entry:
    """A named plugin. `target` is the object, or a reference: `module:attr` or `file.py:attr`."""

    name: str
    target: object
    distribution: str | None = None
    version: str | None = None
    problem: str | None = None
    is_editable: bool = False
    # The `source_digest` of an entry that another process has loaded.
    digest: str | None = None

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
        if self.digest or self.distribution:
            return self.digest or (self.editable_package and _digest_package(self.editable_package))
        file = self.typed_source and getattr(self.load_with_module()[1], "__file__", None)
        return digest_as_loaded(file) if file else None

    def load(self) -> object:
        return self.load_with_module()[0]

    def load_with_module(self) -> tuple[object, ModuleType | None]:
        """Return the object and, for a reference, the module that it names."""
        if self.problem:
            raise PluginError(self.problem)
        if not isinstance(self.target, str):
            return self.target, None
        return load(self.target, is_plugin=bool(self.distribution))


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


def _digest_package(name: str) -> str:
    """Digest the Python files of a top-level package that has been imported."""
    top = sys.modules.get(name)
    folders = map(Path, getattr(top, "__path__", ()))
    files = [file for folder in folders for file in sorted(folder.rglob("*.py")) if file.is_file()]
    if not files and (file := getattr(top, "__file__", None)):
        files = [Path(file)]
    return digest_json(list(map(digest_file, files)))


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
