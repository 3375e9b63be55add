"""Finds the modules that a plugin's code imports after other code has loaded them.

Python opens a module only once, and reports no later import. So this reads the plugin's source.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path

from worldforge_host.portable.libraries import loaded_modules

HOST_PACKAGES = ("worldforge_host", "event_store", "worldforge_builtin", "worldforge")

_ENTRY_POINT = re.compile(r"([\w.]+):[\w./-]+")
_NEVER_TRUE = re.compile(r"__name__ == '__main__'|(\w+\.)?TYPE_CHECKING")


class SharedModules:
    """The loaded modules that some source files name, whether or not that line has run."""

    def __init__(self) -> None:
        self._sources: set[str] = set()
        self._unparsed: list[str] = []
        self._names: set[str] = set()
        self._prefixes: tuple[str, ...] = ()
        self._found: set[str] = set()
        self._module_count = 0

    def add_source(self, path: str) -> None:
        if path not in self._sources:
            self._sources.add(path)
            self._unparsed.append(path)

    def take_files(self) -> list[str]:
        """Return the files of the modules that have been named or loaded since the last call."""
        if not self._sources or (not self._unparsed and self._module_count == len(sys.modules)):
            return []
        self._module_count, files = len(sys.modules), loaded_modules()
        names_by_file = {file: name for name, file in files.items()}
        while self._unparsed:
            path = self._unparsed.pop()
            for name in _imports_of(Path(path), names_by_file.get(path, "")):
                self._add_name(name)
        new = [
            name
            for name in sorted(files.keys() - self._found)
            if name in self._names or name.startswith(self._prefixes)
        ]
        self._found.update(new)
        return [files[name] for name in new if name.partition(".")[0] not in HOST_PACKAGES]

    def _add_name(self, name: str) -> None:
        if name.endswith("*"):
            self._prefixes += (name[:-1],)
        while name:  # Python imports a module's packages too.
            self._names.add(name)
            name = name.rpartition(".")[0]


def _imports_of(file: Path, module: str) -> Iterator[str]:
    """Yield the names that a file may import. A final `*` stands for a computed part."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    known = {"__name__": module, "__package__": package}
    for node in _nodes_of(file):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(source, names, level):
                with suppress(ImportError):
                    parent = resolve_name("." * level + (source or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in names)
            case ast.Constant(str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                yield entry_point[1]
            case ast.Call(function, [name, *others], keywords) if _is_importer(function):
                pattern = _pattern_of(name, known)
                for anchor in [*others, *(keyword.value for keyword in keywords)][:1]:
                    with suppress(ImportError):
                        pattern = resolve_name(pattern, _pattern_of(anchor, known))
                pattern = re.sub(r"\*.*", "*", pattern)
                is_unknown = pattern.startswith(("*", "."))
                yield from _modules_beside(file, package) if is_unknown else [pattern]


def _nodes_of(file: Path) -> Iterator[ast.AST]:
    """Walk a file's syntax tree, without the blocks that an import of the file never runs."""
    waiting: list[ast.AST] = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        waiting.append(ast.parse(file.read_bytes()))
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.If) and _NEVER_TRUE.fullmatch(ast.unparse(node.test)):
            waiting += node.orelse
        else:
            waiting += ast.iter_child_nodes(node)


def _is_importer(function: ast.expr) -> bool:
    name = getattr(function, "id", None) or getattr(function, "attr", None)
    return name in ("import_module", "__import__")


def _pattern_of(text: ast.expr, known: dict[str, str]) -> str:
    """Return an expression's text, with a `*` for each part that only running it would tell."""
    match text:
        case ast.Constant(str(name)):
            return name
        case ast.Name(variable) | ast.FormattedValue(ast.Name(variable)):
            return known.get(variable) or "*"
        case ast.JoinedStr(parts):
            return "".join(_pattern_of(part, known) for part in parts)
        case ast.BinOp(left, ast.Add(), right):
            return _pattern_of(left, known) + _pattern_of(right, known)
        case ast.BinOp(template, ast.Mod()) | ast.Call(ast.Attribute(template, "format")):
            return re.sub("[%{]", "*", _pattern_of(template, known))
    return "*"


def _modules_beside(file: Path, package: str) -> Iterator[str]:
    """Yield all that can be imported from the folder that holds a file or its top-level package."""
    root = file.parent
    for _ in filter(None, package.split(".")):
        root = root.parent
    return (f"{path.stem}.*" for path in root.glob("*") if not path.stem.startswith("__"))
