"""Imports the user's code so that each folder gets its own modules.

Python keeps one module for each name, but `old/my.py` and `new/my.py` may each import a different
`model.py`. A module keeps its plain name until such a collision. After that, each folder's module
gets a private name, and the plain name forwards to the calling folder's module.
"""

import builtins
import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from worldforge_host.core.json_values import digest_bytes
from worldforge_host.plugins.folders import (
    HOST_PREFIXES,
    Folder,
    appended,
    folder_at,
    folders,
    is_local,
    place_of,
    root_of,
)

# By file: the digest of the source as it was loaded.
loaded_digests: dict[str, str] = {}

_folder_of_file: dict[str, Folder] = {}
_answers: dict[tuple[str, Folder], tuple[ModuleType | None, str]] = {}
_loading: ContextVar[Folder | None] = ContextVar("loading", default=None)
_python_import = builtins.__import__


def import_file(path: Path) -> ModuleType:
    """Import a file once, under a private name that cannot shadow an installed module."""
    name = _private_name(path.stem.replace(".", "_"), str(path))
    if name not in sys.modules:
        folder_at(Path.cwd())
        with _entered(folder := folder_at(path.parent)):
            loader = _Loader(name, str(path))
            spec = importlib.util.spec_from_file_location(name, path, loader=loader)
            assert spec is not None
            _folder_of_file[str(path)] = folder
            _execute(spec)
    return sys.modules[name]


def import_module(name: str) -> ModuleType:
    """Import a module by name, from the working directory if it is not installed."""
    with _entered(folder := folder_at(Path.cwd())):
        return importlib.import_module(_name_for(name, folder))


def building(definition: object) -> AbstractContextManager[None]:
    """Return a context for calling a user's factory, which may add folders to `sys.path`."""
    folder = _folder_of_file.get(_file_of(definition))
    return _entered(folder) if folder else nullcontext()


def is_user_code(definition: object) -> bool:
    """Tell whether a class or function was loaded from the user's own files."""
    return _file_of(definition) in loaded_digests


def _file_of(definition: object) -> str:
    return getattr(sys.modules.get(getattr(definition, "__module__", "")), "__file__", None) or ""


def is_colliding(name: str) -> bool:
    """Tell whether a top-level name refers to different modules in different folders."""
    return type(sys.modules.get(name)) is _ModuleProxy


@contextmanager
def _entered(folder: Folder) -> Iterator[None]:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    if len(folders) > 1:
        _watch_import_statements()
    _resolve_collisions_in([str(folder.path)], folder)
    before, token = set(sys.path), _loading.set(folder)
    try:
        yield
    finally:
        _loading.reset(token)
        added = [entry for entry in sys.path if entry not in before | appended]
        earlier, folder.added = folder.added, folder.added + added
    _check_module_collisions(earlier, added)
    _resolve_collisions_in(added, folder)


def _resolve_collisions_in(entries: list[str], folder: Folder) -> None:
    """Resolve collisions now: `import_module` and pickle reuse a loaded module without a hook."""
    for name in {path.stem for entry in entries for path in Path(entry).glob("*")}:
        if name in sys.modules and not is_colliding(name):
            _name_for(name, folder)


def _check_module_collisions(earlier: list[str], added: list[str]) -> None:
    """Raise if two `sys.path` additions from one folder have a module of the same name."""
    for module in pkgutil.iter_modules(added) if earlier else ():
        held = getattr(sys.modules.get(module.name), "__spec__", None)
        first, second = (PathFinder.find_spec(module.name, path) for path in (earlier, added))
        if held and first and second and first.origin and place_of(first) != place_of(second):
            raise ImportError(
                f"{root_of(first)} and {root_of(second)} both have a module {module.name!r}. "
                "Give each provider that adds one of them to sys.path a folder of its own"
            )


def _execute(spec: ModuleSpec) -> None:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        assert spec.loader is not None
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise


def _private_name(name: str, place: str) -> str:
    return f"{name}_{sha256(os.fsencode(place)).hexdigest()[:8]}"


def _name_for(name: str, folder: Folder) -> str:
    """Return the name to import so that a folder's code gets its own module."""
    top, dot, rest = name.partition(".")
    if top not in sys.modules:
        if not folder.has_collision(top):
            return name
        sys.modules[top] = _ModuleProxy(top)
    elif not is_colliding(top):
        spec = getattr(sys.modules[top], "__spec__", None)
        if spec is None or spec.name != top or not is_local(spec):
            return name
        meant = folder.find(top)
        if meant is None or place_of(meant) == place_of(spec):
            return name
        _make_private(top, spec)
    if (meant := folder.find(top)) is None:
        raise _not_in(folder, top)
    private = _private_name(top, place_of(meant))
    _Finder.private[private] = meant, folder
    return private + dot + rest


def _name_for_caller(name: str) -> str | None:
    having = (folder for _, folder in _callers() if folder.find(name.partition(".")[0]))
    return next((_name_for(name, folder) for folder in having), None)


def _not_in(folder: Folder, name: str) -> ModuleNotFoundError:
    message = f"No module named {name!r} in {folder.path.name}/, and another folder's is not shared"
    return ModuleNotFoundError(message, name=name)


def _make_private(top: str, spec: ModuleSpec) -> None:
    """Move a module and its submodules to a private name, and leave proxies in their place."""
    private = _private_name(top, place_of(spec))
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == top]:
        module, moved = sys.modules[name], private + name.removeprefix(top)
        sys.modules[moved], sys.modules[name] = module, _ModuleProxy(name, first=moved)
        if module.__spec__:
            module.__name__ = module.__spec__.name = moved
            module.__package__ = module.__spec__.parent
    _watch_import_statements()


def _callers() -> Iterator[tuple[str, Folder]]:
    """Yield the local files whose code is running, from the innermost outwards."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if folder := _folder_of_file.get(frame.f_code.co_filename):
            yield frame.f_code.co_filename, folder
        frame = frame.f_back
    if folder := _loading.get():
        yield "", folder


def _watch_import_statements() -> None:
    """Hook `__import__`, because Python consults no finder for a module that is loaded."""
    global _python_import
    if not hasattr(_import, "is_installed"):
        _import.is_installed = True  # type: ignore[attr-defined]
        _python_import, builtins.__import__ = builtins.__import__, _import


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    folder = _folder_of_file.get(globals.get("__file__", "")) if type(globals) is dict else None
    if folder and not level and (top := name.partition(".")[0]) not in sys.stdlib_module_names:
        name = _statement_name(name, top, folder)
    return _python_import(name, globals, locals, fromlist, level)


def _statement_name(name: str, top: str, folder: Folder) -> str:
    # An import inside a function runs on every call, so cache the result.
    held = sys.modules.get(top)
    if held is not None and (known := _answers.get((name, folder))) and known[0] is held:
        return known[1]
    if folder.path != Path.cwd() and not top.startswith(HOST_PREFIXES) and not folder.find(top):
        found = PathFinder.find_spec(top)
        if found and found.origin and is_local(found):
            raise _not_in(folder, top)
    answer = _name_for(name, folder)
    _answers[name, folder] = sys.modules.get(top), answer
    return answer


class _ModuleProxy(ModuleType):
    """A proxy under a colliding module name, for `importlib.import_module` and pickle."""

    def __init__(self, name: str, first: str | None = None) -> None:
        super().__init__(name)
        ModuleType.__setattr__(self, "_first", first)

    def __getattribute__(self, attribute: str) -> Any:
        own = ModuleType.__getattribute__(self, "__dict__")
        target = _name_for_caller(own["__name__"]) or own["_first"]
        # Libraries look at every module's `__file__` and the like. That must import nothing.
        is_introspection = attribute.startswith("__") and attribute not in ("__path__", "__all__")
        if target is None or (is_introspection and target not in sys.modules):
            return ModuleType.__getattribute__(self, attribute)
        return getattr(importlib.import_module(target), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        if type(value) is not _ModuleProxy:
            own = ModuleType.__getattribute__(self, "__dict__")
            if target := _name_for_caller(own["__name__"]) or own["_first"]:
                setattr(importlib.import_module(target), attribute, value)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        loaded_digests[self.path] = digest_bytes(self.get_data(self.path))
        return super().get_code(fullname)

    def get_data(self, path: str) -> bytes:
        """Read a file, skipping stale bytecode. Python misses same-size edits within a second."""
        is_bytecode = path == importlib.util.cache_from_source(self.path)
        if is_bytecode and Path(path).stat().st_mtime_ns <= Path(self.path).stat().st_ctime_ns:
            raise FileNotFoundError(path)
        return super().get_data(path)


class _ProxyLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = _ModuleProxy(self.name)
        if meant := _name_for_caller(self.name):
            importlib.import_module(meant)


class _Finder:
    """Finds the modules that local code imports, and leaves all others to Python."""

    private: dict[str, tuple[ModuleSpec, Folder]] = {}  # noqa: RUF012

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in cls.private:
            return _local_spec(name, *cls.private[name])
        if path is None:
            for _, folder in _callers():
                if folder.has_collision(name):
                    return ModuleSpec(name, _ProxyLoader(name, ""))
                if spec := folder.find(name):
                    return _local_spec(name, spec, folder)
            return None
        top = name.partition(".")[0]
        package = sys.modules.get(top)
        if is_colliding(top):
            exists = PathFinder.find_spec(name, path)
            return exists and ModuleSpec(name, _ProxyLoader(name, ""))
        spec = getattr(package, "__spec__", None)
        if spec and (owner := _folder_of_file.get(place_of(spec))):
            found = PathFinder.find_spec(name, path)
            return found and _local_spec(name, found, owner)
        return None


def _local_spec(name: str, found: ModuleSpec, folder: Folder) -> ModuleSpec | None:
    """Record a module's folder and importer, and return a spec that loads it under `name`."""
    place = place_of(found)
    is_own = "." in name or folder.holds(found)
    _folder_of_file.setdefault(place, folder if is_own else folder_at(Path.cwd()))
    if found.origin is None:
        # A plain list stops a namespace package from growing as other folders join `sys.path`.
        namespace = ModuleSpec(name, None)
        namespace.submodule_search_locations = list(found.submodule_search_locations or ())
        return namespace
    if not isinstance(found.loader, SourceFileLoader):
        return importlib.util.spec_from_file_location(name, place)
    return importlib.util.spec_from_file_location(
        name,
        place,
        loader=_Loader(name, place),
        submodule_search_locations=found.submodule_search_locations,
    )
