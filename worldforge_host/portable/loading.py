"""Imports what `file.py:attr` or `module:attr` names, with Python's own import system.

Python keeps one module for each name. So code from two folders that have a module of one name
cannot share a process, and `folders_clash` tells when that is so.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from hashlib import sha256
from pathlib import Path
from types import ModuleType

from worldforge_host.portable.libraries import is_installed
from worldforge_host.portable.plugin_errors import PluginError, plugin_code
from worldforge_host.portable.reads import Reads

# For each piece of the user's code that was loaded, the folders in which it finds its modules.
_searched: list[list[str]] = []


def load(reference: str, *, is_plugin: bool = False) -> tuple[object, ModuleType]:
    """Return the object and its module. A reference with no colon names the module itself."""
    source, separator, attribute = reference.rpartition(":")
    with plugin_code():
        module = _import(source if separator else attribute, is_plugin)
        if Reads.current and (file := getattr(module, "__file__", None)):
            Reads.current.add_loaded(file)
        if not separator:
            return module, module
        if source.endswith(".py"):
            _require_name(module, source, attribute.partition(".")[0])
        return reduce(getattr, attribute.split("."), module), module


def folders_clash(references: Iterable[str] = ()) -> bool:
    """Tell whether these references and the loaded code have a module name collision."""
    searches = [_folders_of(reference.rpartition(":")[0]) for reference in references]
    searches += [[folder for folder in one if folder in sys.path] for one in _searched]
    meant: dict[str, str] = {}
    for folders in {tuple(folders) for folders in searches}:
        modules = {
            name: path for folder in folders[::-1] for name, path in _modules_in(folder).items()
        }
        for name, path in modules.items():
            other = meant.setdefault(name, path)
            if other != path and _is_module(path) and _is_module(other):
                return True
        if _loaded_from_elsewhere(folders):
            return True
    return False


@contextmanager
def searching(reference: str) -> Iterator[None]:
    """Note the folders of a reference, with those that the block adds to `sys.path`."""
    before, folders = list(sys.path), _folders_of(reference.rpartition(":")[0])
    try:
        yield
    finally:
        added = [one for one in sys.path if one not in before and not is_installed(f"{one}/_")]
        if (found := list(dict.fromkeys([*added, *folders]))) not in _searched:
            _searched.append(found)


def remember_imports() -> tuple[set[str], set[str], int]:
    """Return what `unload_since` needs."""
    return set(sys.path), set(sys.modules), len(_searched)


def unload_since(state: tuple[set[str], set[str], int]) -> None:
    """Take the user's folders off `sys.path` again, and forget the modules that came from them."""
    path, modules, count = state
    added = {folder for folders in _searched[count:] for folder in folders} - path
    del _searched[count:]
    new = {name: sys.modules[name] for name in sys.modules.keys() - modules}
    roots = set(map(os.path.abspath, added))
    tops = {
        name
        for name, module in new.items()
        if "." not in name and (_root_of(module) in roots or _is_file_module(name, module))
    }
    # Native code cannot be imported twice.
    tops -= {name.partition(".")[0] for name in new if _file_of(new[name]).endswith(".so")}
    for name in new:
        if name.partition(".")[0] in tops:
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in added]
    for folder in added:
        sys.path_importer_cache.pop(folder, None)


def _import(source: str, is_plugin: bool) -> ModuleType:
    if is_plugin and not source.endswith(".py"):
        return importlib.import_module(source)
    if not source.endswith(".py") and ("/" in source or ("." in source and Path(source).is_file())):
        raise PluginError(f"{source} is not a module, and a file's name must end in .py")
    path = Path(source).expanduser().resolve()
    if source.endswith(".py") and not path.is_file():
        raise PluginError(f"there is no file {source}")
    name = _private_name(str(path)) if source.endswith(".py") else source
    folders = _folders_of(source)
    if name not in sys.modules and (clash := _loaded_from_elsewhere(folders[:1])):
        raise PluginError(
            f"its folder has a module {clash!r}, and another of that name is loaded. Rename one"
        )
    with searching(f"{source}:"):
        for folder in folders[::-1]:
            _put_on_path(folder, is_first=folder == folders[0])
        if name not in sys.modules and source.endswith(".py"):
            _execute(name, path)
        return importlib.import_module(name)


def _execute(name: str, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _private_name(file: str) -> str:
    """Return a name for a file's module that cannot shadow an installed one."""
    return f"{Path(file).stem.replace('.', '_')}_{sha256(os.fsencode(file)).hexdigest()[:8]}"


def _is_file_module(name: str, module: object) -> bool:
    return name == _private_name(_file_of(module))


def _folders_of(source: str) -> list[str]:
    """Return where a reference's imports are found: its file's folder, then the working one."""
    here = os.getcwd()
    if source.endswith(".py"):
        return list(dict.fromkeys([str(Path(source).expanduser().resolve().parent), here]))
    return [here] if source.partition(".")[0] in _modules_in(here) else []


def _put_on_path(folder: str, *, is_first: bool) -> None:
    """Append a folder to `sys.path`, or insert it before a user folder that would shadow it."""
    importlib.invalidate_caches()
    ours = _modules_in(folder) if is_first else {}
    for place, entry in enumerate(sys.path):
        if entry == folder:
            return
        is_users = os.path.abspath(entry) != folder and not is_installed(f"{entry}/_")
        theirs = _modules_in(entry) if ours and is_users else {}
        if any(
            _is_module(ours[name]) and _is_module(theirs[name]) for name in ours.keys() & theirs
        ):
            sys.path.insert(place, folder)
            return
    sys.path.append(folder)


def _modules_in(folder: str) -> dict[str, str]:
    """Return the paths in a folder that may be modules, by the name that would import them."""
    folder = os.path.abspath(folder)
    with suppress(OSError):
        names = ((name.removesuffix(".py"), name) for name in sorted(os.listdir(folder)))
        return {
            stem: f"{folder}/{name}"
            for stem, name in names
            if stem.isidentifier() and not stem.startswith("__")
        }
    return {}


def _is_module(path: str) -> bool:
    return path.endswith(".py") or any(Path(path).glob("*.py"))


def _loaded_from_elsewhere(folders: Iterable[str]) -> str | None:
    """Return a module of these folders whose name is already loaded from another user folder."""
    roots = set(map(os.path.realpath, folders))
    for name, path in (pair for root in roots for pair in _modules_in(root).items()):
        root = _root_of(sys.modules.get(name))
        is_other = (
            root and os.path.realpath(root) not in roots and not is_installed(f"{root}/{name}/_")
        )
        if is_other and not name.startswith(("worldforge", "event_store")) and _is_module(path):
            return name
    return None


def _root_of(module: object) -> str | None:
    """Return the folder in which a top-level module was found."""
    places = vars(module).get("__path__") if isinstance(module, ModuleType) else None
    place = next(iter(places or ()), _file_of(module))
    return os.path.dirname(os.path.abspath(place)) if place else None


def _file_of(module: object) -> str:
    return str(vars(module).get("__file__") or "") if type(module) is ModuleType else ""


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
