"""Observes the files that a plugin's code opens, through Python's audit events."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from types import FrameType
from typing import Any

from worldforge_host.portable.audit import listen
from worldforge_host.portable.libraries import is_installed, library_of, loaded_modules, versions_of

READ, WRITTEN, IMPORTED = "read", "written", "imported"
# Read by an earlier import, whose module is still loaded and so does not read it again.
LOADED = "loaded"

_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
# Memory that is shared for writing is no input.
_MAPPED = re.compile(rb" r(?:-..|..p) [^/\n]*(/.*)")
_SHOW_SOURCE_LINES = ("linecache", "tokenize")

# By plugin, the files of the modules that it has imported.
_imported_by_plugin: dict[str, set[str]] = {}
# By a module's file, the files that its top level has read.
_read_by_module: dict[str, set[str]] = {}


class Reads:
    """The files that one plugin has opened. Its code must run while it is `Reads.current`.

    That is a global, and no context variable, so that it covers the threads of a data loader.
    """

    current: Reads | None = None

    def __init__(self, plugin: str | None = None) -> None:
        """`plugin` is any text that is the same each time this process builds the plugin."""
        listen("open", _on_open)
        listen("pickle.find_class", _on_unpickle)
        self._opened: dict[tuple[str, Any], None] = {}
        self._known_folders: tuple[str, ...] = ()
        self.recall(plugin)

    def recall(self, plugin: str | None) -> None:
        """Count what the coming imports opened when this process last made them for `plugin`."""
        self._imported = set() if plugin is None else _imported_by_plugin.setdefault(plugin, set())
        for file in sorted(self._imported and self._imported & {*loaded_modules().values()}):
            self.add_loaded(file)

    def add(self, kind: str, what: Any) -> None:
        self._opened[kind, what] = None

    def add_loaded(self, file: str) -> None:
        """Count a module and what its top level read, whichever code has imported it first."""
        if library := library_of(file):
            self.add(IMPORTED, library)
        elif not is_installed(file):
            for path in (file, *sorted(_read_by_module.get(file, ()))):
                self.add(LOADED, path)

    def knows(self, file: object) -> bool:
        """Tell whether a file lies in an installed folder that needs no further look."""
        return type(file) is str and file.startswith(self._known_folders)

    def take(self) -> list[tuple[str, str]]:
        """Return the new paths, each after its kind. `IMPORTED` comes with a `name version`."""
        if not self._opened:
            return []
        opened, self._opened = list(self._opened), {}
        with observing(None):
            libraries = versions_of(what for kind, what in opened if type(what) is tuple)
        texts = [(kind, what) for kind, what in opened if type(what) is str]
        return texts + [(IMPORTED, version) for version in libraries]

    @contextmanager
    def building(self) -> Iterator[None]:
        """Observe the block, and also the files that native code maps into memory in it."""
        before, here = _mapped_files(), os.getcwd()
        with observing(self):
            yield
        for path in sorted(map(os.fsdecode, _mapped_files() - before)):
            is_runtime = ".so" in os.path.basename(path) and not path.startswith(here)
            if not (is_runtime or is_installed(path)):
                self.add(READ, path)

    def _note(self, path: str, flags: int, caller: FrameType) -> None:
        is_module = caller.f_code.co_filename.startswith("<frozen importlib")
        if is_module and not flags & _WRITES:
            source = _source_of(path) if "__pycache__" in path else path
            if is_installed(source):
                self._note_library(source, path.rpartition("/")[0])
                return
            path = source
        if "__pycache__" in path or is_installed(path):
            return
        if flags & _WRITES:
            self.add(WRITTEN, path)
        elif os.path.isfile(path) and caller.f_globals.get("__name__") not in _SHOW_SOURCE_LINES:
            module = path if is_module else _module_being_imported(caller)
            if module and is_installed(module):  # A library's own cache or settings.
                return
            self.add(READ, path)
            if is_module:
                self._imported.add(path)
                _read_by_module[path] = set()
            elif module and (WRITTEN, path) not in self._opened:
                _read_by_module.setdefault(module, set()).add(path)

    def _note_library(self, source: str, folder: str) -> None:
        if library := library_of(source):
            self.add(IMPORTED, library)
            self._imported.add(source)
            self._known_folders += (os.path.join(*library, ""),)
        elif folder.endswith("__pycache__"):  # Python's own, but not the packages inside it.
            self._known_folders += (folder,)


@contextmanager
def observing(reads: Reads | None) -> Iterator[None]:
    outer, Reads.current = Reads.current, reads
    try:
        yield
    finally:
        Reads.current = outer


def _on_open(file: Any, _mode: object, flags: int) -> None:
    # Importing a library opens hundreds of files, so most must be passed over at once.
    if Reads.current and not (isinstance(file, int) or Reads.current.knows(file)):
        with suppress(OSError, TypeError, ValueError):
            Reads.current._note(os.path.abspath(os.fsdecode(file)), flags, sys._getframe(2))


def _on_unpickle(module: str, _name: str) -> None:
    file = getattr(sys.modules.get(module), "__file__", None)
    if Reads.current and isinstance(file, str) and module != "__main__":
        Reads.current.add_loaded(file)


def _source_of(bytecode: str) -> str:
    """Return the source's path, and delete stale bytecode. Python misses a same-second edit."""
    source = source_from_cache(bytecode)
    with suppress(OSError):
        if (
            not is_installed(source)
            and os.stat(bytecode).st_mtime_ns <= os.stat(source).st_ctime_ns
        ):
            os.remove(bytecode)
    return source


def _module_being_imported(frame: FrameType | None) -> str | None:
    """Return the file of the innermost module whose top level is running, but for the script."""
    while frame and frame.f_back:
        is_top_level = frame.f_code.co_name == "<module>"
        if is_top_level and frame.f_back.f_code.co_filename.startswith("<frozen importlib"):
            return frame.f_code.co_filename
        frame = frame.f_back
    return None


def _mapped_files() -> set[bytes]:
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        return set(_MAPPED.findall(maps.read()))
    return set()
