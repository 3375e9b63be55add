"""The folders that hold the user's code, and how each folder resolves module names.

A module is local if it is neither part of Python nor installed in a `site-packages` folder.
"""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PYTHON = Path(os.__file__).parent
HOST_PREFIXES = ("worldforge", "event_store")
_HOST_PACKAGES = (*HOST_PREFIXES, "worldforge_host")

folders: dict[Path, "Folder"] = {}
# The entries that the host has added to `sys.path`.
appended: set[str] = set()


class Folder:
    """The folder of a file that the user named, or the working directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The entries that this folder's files added to `sys.path` while loading.
        self.added: list[str] = []

    def find(self, name: str) -> ModuleSpec | None:
        """Resolve a top-level name to a local module, as this folder's code sees it."""
        if name in sys.stdlib_module_names or name in _HOST_PACKAGES:
            return None
        if name.startswith(HOST_PREFIXES):  # A plugin's package, unless it is `worldforge_mine.py`.
            spec = PathFinder.find_spec(name, [str(self.path)])
            return spec if spec and spec.origin else None
        private = appended - {str(self.path), str(Path.cwd())}
        visible = [entry for entry in sys.path if entry not in private or sys.path.count(entry) > 1]
        found = PathFinder.find_spec(name, visible)
        if found is None or not is_local(found):
            return None
        own = PathFinder.find_spec(name, list(filter(self._is_own, visible)))
        return own if own and (own.origin or not found.origin) else found

    def has_collision(self, name: str) -> bool:
        """Tell whether another folder resolves this name to a different local module."""
        if (ours := self.find(name)) is None:
            return False
        theirs = (other.find(name) for other in list(folders.values()) if other is not self)
        return any(spec and place_of(spec) != place_of(ours) for spec in theirs)

    def holds(self, spec: ModuleSpec) -> bool:
        """Tell whether a top-level module belongs to this folder, rather than being shared."""
        return self._is_own(str(root_of(spec)))

    def _is_own(self, entry: str) -> bool:
        path = _resolved(entry, os.getcwd())  # noqa: PTH109
        nearest = next((folders[up] for up in (path, *path.parents) if up in folders), None)
        return nearest is self or entry in self.added


def folder_at(path: Path) -> Folder:
    """Return the `Folder` for a path, and add it late on `sys.path`, so it shadows no library."""
    if (folder := folders.get(path)) is None:
        folder = folders[path] = Folder(path)
    if str(path) not in sys.path:
        # Before the working directory, for the sake of processes that the code itself spawns.
        here = str(Path.cwd())
        is_last = here in appended and here in sys.path
        sys.path.insert(sys.path.index(here) if is_last else len(sys.path), str(path))
        appended.add(str(path))
    return folder


def is_local(spec: ModuleSpec) -> bool:
    return is_local_path(Path(place_of(spec)))


def is_local_path(place: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(place.parts)
    return place.is_absolute() and not (is_installed or place.is_relative_to(_PYTHON))


def place_of(spec: ModuleSpec) -> str:
    """Return a module's file, or the folder of a package that has no `__init__.py`."""
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return os.path.normpath(place)


def root_of(spec: ModuleSpec) -> Path:
    """Return the entry of `sys.path` under which a top-level module was found."""
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or "")).parent


@cache
def _resolved(entry: str, working_directory: str) -> Path:
    return Path(working_directory, entry).resolve()
