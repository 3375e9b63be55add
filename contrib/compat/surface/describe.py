"""Print the public surface of the installed `worldforge-ai`, one item a line.

Run it with that package's own interpreter. It needs nothing else. The lines are:

    module worldforge.models
    name worldforge.models.Action
    member worldforge.models.Action.move_to
    keyword worldforge.models.Action.move_to speed 3    (with its position, or - if it has none)
    command provider list
    flag eval --format
    choice eval --format json
    script worldforge-harness
"""

import argparse
import ast
import importlib
import inspect
import pkgutil
import textwrap
from collections.abc import Iterator
from importlib.metadata import distribution
from types import ModuleType
from typing import Any

PACKAGE = "worldforge"


def describe_module(name: str) -> Iterator[str]:
    yield f"module {name}"
    try:
        module = importlib.import_module(name)
    except ImportError:  # It needs an extra, such as the terminal interface's.
        return
    for public in _public_names(module):
        yield f"name {name}.{public}"
        yield from _describe_value(f"{name}.{public}", getattr(module, public))
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from describe_module(f"{name}.{child.name}")


def _public_names(module: ModuleType) -> list[str]:
    """Its `__all__`, or else what it defines itself."""
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    names = set()
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.add(node.name)
        elif not isinstance(node, ast.If):
            stored = (one for one in ast.walk(node) if isinstance(one, ast.Name))
            names |= {one.id for one in stored if isinstance(one.ctx, ast.Store)}
    return sorted(name for name in names if not name.startswith("_") and hasattr(module, name))


def _describe_value(path: str, value: Any) -> Iterator[str]:
    if not getattr(value, "__module__", "").startswith(PACKAGE):
        return
    if inspect.isroutine(value):
        yield from _keywords(path, value)
    elif inspect.isclass(value) and not issubclass(value, BaseException):
        if not getattr(value, "_is_protocol", False):
            yield from _keywords(path, value)
        for name in sorted({*dir(value), *attributes_of(value)}):
            if not name.startswith("_"):
                yield f"member {path}.{name}"
                if inspect.isroutine(member := getattr(value, name, None)):
                    yield from _keywords(f"{path}.{name}", member)


def attributes_of(cls: type) -> Iterator[str]:
    """Yield the attributes that only instances have: annotated ones, and those of `self.x = y`."""
    for base in cls.__mro__:
        if base.__module__.startswith(PACKAGE):
            yield from inspect.get_annotations(base)
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
                match node:
                    case ast.Attribute(ast.Name("self"), name, ast.Store()):
                        yield name


def parameters_of(function: Any) -> dict[str, str]:
    """Return each parameter's position, or `-` for one that is only a keyword."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return {
        p.name: str(position) if p.kind is p.POSITIONAL_OR_KEYWORD else "-"
        for position, p in enumerate(parameters)
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and not p.name.startswith("_")
    }


def _keywords(path: str, function: Any) -> Iterator[str]:
    return (f"keyword {path} {name} {place}" for name, place in parameters_of(function).items())


def describe_commands(parser: argparse.ArgumentParser, *words: str) -> Iterator[str]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield " ".join(["command", *words, name])
                yield from describe_commands(child, *words, name)
            continue
        for flag in action.option_strings:
            yield " ".join(["flag", *words, flag])
            yield from (" ".join(["choice", *words, flag, one]) for one in action.choices or ())


def describe() -> Iterator[str]:
    yield from describe_module(PACKAGE)
    yield from describe_commands(importlib.import_module(f"{PACKAGE}.cli")._build_parser())
    scripts = distribution("worldforge-ai").entry_points.select(group="console_scripts")
    yield from (f"script {name}" for name in sorted(scripts.names))


if __name__ == "__main__":
    print(*describe(), sep="\n")
