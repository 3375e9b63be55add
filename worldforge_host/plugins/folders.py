"""The folders that hold the user's own code, and which module each of them means by a name.

A module is local if it is neither part of Python nor installed in a `site-packages` folder.
"""

import os
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PYTHON = Path(os.__file__).parent
OF_THE_HOST = ("worldforge", "event_store")
_HOST_PACKAGES = (*OF_THE_HOST, "worldforge_host")

folders: dict[Path, "Folder"] = {}
# The entries of `sys.path` that are the host's doing.
appended: set[str] = set()


class Folder:
    """The folder of a file that the user named, or the working directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # What its files put on `sys.path` as they were loaded.
        self.added: list[str] = []

    def find(self, name: str) -> ModuleSpec | None:
        """Find the local top-level module that this folder's code means by a name."""
        if name in sys.stdlib_module_names or name in _HOST_PACKAGES:
            return None
        if name.startswith(OF_THE_HOST):  # A plugin's package, unless it is `worldforge_mine.py`.
            spec = PathFinder.find_spec(name, [str(self.path)])
            return spec if spec and spec.origin else None
        private = appended - {str(self.path), str(Path.cwd())}
        visible = [entry for entry in sys.path if entry not in private or sys.path.count(entry) > 1]
        found = PathFinder.find_spec(name, visible)
        if found is None or not is_local(found):
            return None
        own = PathFinder.find_spec(name, list(filter(self._is_own, visible)))
        return own if own and (own.origin or not found.origin) else found

    def has_rival_for(self, name: str) -> bool:
        """Tell whether another folder's code means another local module by this name."""
        if (ours := self.find(name)) is None:
            return False
        theirs = (other.find(name) for other in list(folders.values()) if other is not self)
        return any(spec and place_of(spec) != place_of(ours) for spec in theirs)

    def holds(self, spec: ModuleSpec) -> bool:
        """Tell whether a top-level module is this folder's own, and not one that all can share."""
        return self._is_own(str(root_of(spec)))

    def _is_own(self, entry: str) -> bool:
        path = _resolved(entry, os.getcwd())  # noqa: PTH109
        nearest = next((folders[up] for up in (path, *path.parents) if up in folders), None)
        return nearest is self or entry in self.added


def folder_at(path: Path) -> Folder:
    """Return a folder whose modules can be imported. As it comes last, it shadows no library."""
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
