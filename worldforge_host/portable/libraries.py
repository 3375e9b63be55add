"""Tells installed files from the user's own, and finds the distribution that a file is part of."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache

_SITE = re.compile(r".*/(?:site|dist)-packages(?=/)")
_METADATA = re.compile(r"([\w.]+)-([^-]+)(?:-py[\d.]+)?\.(?:dist|egg)-info")
# Not the prefixes themselves, as a project may lie in /usr/src or beside its environment's folders.
_INSTALLATION = (
    *(
        os.path.join(prefix, folder, "")
        for prefix in {sys.prefix, sys.base_prefix, "/", "/usr", "/usr/local"}
        for folder in ("bin", "etc", "include", "lib", "lib64", "share")
    ),
    *("/proc/", "/sys/", "/run/secrets/", "/var/run/", "/var/cache/"),
)


def is_installed(path: str) -> bool:
    """Tell whether a file is part of Python, of the system or of an installed distribution."""
    return path.startswith(_INSTALLATION) or library_of(path) is not None


def library_of(path: str) -> tuple[str, str] | None:
    """Return the folder that a file's package is installed in, and the package's name there."""
    if found := _SITE.match(path):
        return _package_in(found[0], path)
    if path.startswith(_INSTALLATION):
        return None
    # `pip install --target` uses any folder. An egg-info there marks a checkout instead.
    for root in sys.path:
        if path.startswith(f"{root}/"):
            library = _package_in(root, path)
            if ".dist-info" in library[1] or (_metadata_of(*library) or "").endswith(".dist-info"):
                return library
    return None


def versions_of(libraries: Iterable[tuple[str, str] | None]) -> list[str]:
    """Return the distributions that hold these packages, each as `name version`."""
    folders = (_metadata_of(*library) for library in set(libraries) if library)
    found = filter(None, (_METADATA.fullmatch(folder or "") for folder in folders))
    return sorted({f"{one[1].lower().replace('_', '-')} {one[2]}" for one in found})


def loaded_modules() -> dict[str, str]:
    """Return the file of each imported module, by its name. This wakes no lazy module."""
    files = {
        name: vars(module).get("__file__")
        for name, module in sys.modules.copy().items()
        if type(module) is type(sys)
    }
    return {name: file for name, file in files.items() if isinstance(file, str)}


def imported_versions() -> list[str]:
    """Return the distributions that this process has imported, each as `name version`."""
    return list(_versions_of_modules(tuple(sys.modules)))


@lru_cache(maxsize=1)
def _versions_of_modules(names: tuple[str, ...]) -> list[str]:
    files = loaded_modules()
    # The members of a namespace package come from several distributions.
    tops = [
        file
        for name, file in files.items()
        if name.count(".") < 2 and name[:1] != "_" and name.rpartition(".")[0] not in files
    ]
    return versions_of(map(library_of, tops))


def _package_in(root: str, path: str) -> tuple[str, str]:
    top, *rest = path[len(root) + 1 :].split("/", 2)
    return root, f"{top}/{rest[0]}" if rest and _is_namespace(f"{root}/{top}") else top


@cache
def _is_namespace(folder: str) -> bool:
    return not os.path.exists(f"{folder}/__init__.py")


def _metadata_of(root: str, package: str) -> str | None:
    try:
        return _find_metadata(root, package, os.stat(root).st_mtime_ns)
    except OSError:
        return None


@cache
def _find_metadata(root: str, package: str, version_of_root: int) -> str | None:
    """Find a package's metadata folder. Try its name first, as reading every RECORD is slow."""
    folders, name = _metadata_folders(root, version_of_root), package.partition(".")[0].lower()
    if name in folders:
        return folders[name]
    for other in sorted(folders, key=lambda other: name not in other):
        with suppress(OSError), open(f"{root}/{folders[other]}/RECORD", "rb") as record:
            if re.search(b"\n%s[/,]" % re.escape(os.fsencode(package)), b"\n" + record.read()):
                return folders[other]
    return None


@cache
def _metadata_folders(root: str, version_of_root: int) -> dict[str, str]:
    found = (_METADATA.fullmatch(name) for name in os.listdir(root) if name.endswith("-info"))
    return {one[1].lower(): one[0] for one in found if one}
