"""The local source files that a reference depends on, and their digests.

They are found by reading the code, so an import that has not run yet counts too.
"""

import ast
import pkgutil
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

from worldforge_host.core.content import printable
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import digest_file
from worldforge_host.log.origins import FileDigest
from worldforge_host.plugins import local_modules
from worldforge_host.plugins.folders import Folder, folder_at, place_of

_IMPORTING_FUNCTIONS = ("import_module", "__import__")
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
# A last name component that stands for every module of the package.
_ANY = "*"


class _Source(NamedTuple):
    """A source file. `path` is relative to the import root, `package` is for relative imports."""

    file: str
    path: str
    package: str


def sources_of(source: str, is_file: bool) -> list[FileDigest]:
    """Digest `file.py` or a local module, and all the local modules that it may import."""
    if is_file:
        file = Path(source).expanduser().resolve()
        folder = folder_at(file.parent)
        waiting = [_Source(str(file), file.name, "")]
    else:
        folder = folder_at(Path.cwd())
        waiting = list(_sources_for(source, folder))
    found: dict[str, _Source] = {}
    followed: set[str] = set()
    for module in waiting:
        if module.file not in found:
            found[module.file] = module
            for name in sorted(_imports_of(module)):
                _check_shared_importer(module, name, folder)
                if name not in followed:
                    followed.add(name)
                    waiting += _sources_for(name, folder)
    digests = {
        file: local_modules.loaded_digests.get(file) or digest_file(Path(file)) for file in found
    }
    local_modules.recorded_digests.update(digests)
    return [
        FileDigest(path=printable(module.path), digest=digests[module.file])
        for module in sorted(found.values(), key=lambda module: module.path)
    ]


def _check_shared_importer(module: _Source, name: str, folder: Folder) -> None:
    """Raise if a shared module imports a name that differs by folder. It runs only once."""
    top = name.partition(".")[0]
    if not local_modules.is_colliding(top) or not (meant := folder.find(top)):
        return
    importer = folder.find(module.path.partition("/")[0].removesuffix(".py"))
    if importer and not folder.holds(importer) and not folder_at(Path.cwd()).find(top):
        raise WorldForgeError(
            f"{module.path} imports {top}, which several folders have, such as "
            f"{Path(place_of(meant)).parent.name}/. Give each of them a copy of {module.path}"
        )


def _sources_for(name: str, folder: Folder) -> Iterator[_Source]:
    """Yield the files that importing a name runs: those of its packages, and its own."""
    spec: ModuleSpec | None = None
    places, parts = [str(folder.path)], name.split(".")
    for depth, part in enumerate(parts):
        package = parts[:depth]
        if part == _ANY:
            for member in _members_of(places):
                yield from _sources_for(".".join([*package, member]), folder)
            return
        spec = _submodule(part, places) if depth else folder.find(part)
        if spec is None:
            return
        places = list(spec.submodule_search_locations or ())
        if spec.origin:
            inside = [*package, part] if places else package
            path = "/".join([*inside, Path(spec.origin).name])
            yield _Source(place_of(spec), path, ".".join(inside))


def _submodule(name: str, places: list[str]) -> ModuleSpec | None:
    """Find a submodule without importing its package, which `PathFinder` would require."""
    finders = filter(None, map(pkgutil.get_importer, places))
    return next(filter(None, (finder.find_spec(name) for finder in finders)), None)


def _members_of(places: list[str]) -> Iterator[str]:
    for path in sorted(path for place in places for path in Path(place).glob("[!.]*")):
        if path.suffix == ".py":
            yield path.stem
        elif (path / "__init__.py").is_file():
            yield f"{path.name}.{_ANY}"


def _imports_of(module: _Source) -> set[str]:
    names = set(local_modules.imported_by.get(module.file, ()))
    for node in _nodes_of(module.file):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = _absolute("." * node.level + (node.module or ""), module.package)
            names.update(f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and node.args:
            called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            if called in _IMPORTING_FUNCTIONS:
                names.add(_absolute(_name_in(node.args[0], module.package), module.package))
    return {name for name in names if name and not name.startswith(".")}


def _nodes_of(file: str) -> Iterator[ast.AST]:
    """Yield a file's statements. Include its expressions only if it has a dynamic import."""
    try:
        source = Path(file).read_bytes() if file.endswith(".py") else b""
        with warnings.catch_warnings(action="ignore"):
            nodes: list[ast.AST] = [ast.parse(source if b"import" in source else "")]
    except (SyntaxError, ValueError, FileNotFoundError):
        return  # The import itself will report the error.
    if any(function.encode() in source for function in _IMPORTING_FUNCTIONS):
        yield from ast.walk(nodes[0])
        return
    for node in nodes:
        yield node
        nodes += (child for block in _BLOCKS for child in getattr(node, block, ()))


def _name_in(argument: ast.expr, package: str) -> str:
    """Return the module name or wildcard that a dynamic import's argument may refer to.

    `"a.b"` gives `a.b`, `f"a.{b}"` gives `a.*`, and anything else the caller's whole package.
    """
    match argument:
        case ast.Constant(str(name)):
            return name
        case ast.JoinedStr([ast.Constant(str(start)), *_]) | ast.BinOp(ast.Constant(str(start))):
            if "." in start:
                return f"{start.rpartition('.')[0]}.{_ANY}"
    return f"{package}.{_ANY}".lstrip(".")


def _absolute(name: str, package: str) -> str:
    level = len(name) - len(name.lstrip("."))
    if not (level and package):
        return name
    return ".".join(filter(None, [package.rsplit(".", level - 1)[0], name[level:]]))
