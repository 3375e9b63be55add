"""Finds the torch modules that a provider's code can reach."""

from __future__ import annotations

import gc
import os
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

# Replay buffers and vocabularies hold no modules, and would use up the search.
_MOST_MEMBERS = 10_000
_MOST_OBJECTS = 100_000
# Python 3.9 has no list of its own modules.
_PYTHONS_OWN = getattr(sys, "stdlib_module_names", None) or [
    *sys.builtin_module_names,
    *(name.removesuffix(".py") for name in os.listdir(os.path.dirname(os.__file__))),
]
_LIBRARIES = {"numpy", "torch", "worldforge_host", "event_store", *_PYTHONS_OWN}


def reachable_modules(target: Any, torch: Any) -> list[Any]:
    """Return the modules among its attributes, closures and the globals that its code names."""
    seen, waiting, modules = {id(target): target}, deque([target]), []
    while waiting:
        value = waiting.popleft()
        if issubclass(type(value), torch.nn.Module):
            modules.append(value)
        if issubclass(type(value), torch.Tensor) or len(seen) > _MOST_OBJECTS:
            continue
        for member in _members(value):
            if gc.is_tracked(member) and id(member) not in seen:
                seen[id(member)] = member
                waiting.append(member)
    return list({id(one): one for module in modules for one in module.modules()}.values())


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that a function, or one defined inside it, names."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _members(value: Any) -> list[object]:
    kind = type(value)
    if kind is FunctionType:
        held = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        return held + _named_globals(value)
    if issubclass(kind, type):
        return [] if _is_library(value.__module__) else [*vars(value).values(), *value.__bases__]
    if issubclass(kind, (ModuleType, FrameType)) or _is_plumbing(kind):
        return []
    members = gc.get_referents(value)
    return members if len(members) <= _MOST_MEMBERS else []


def _named_globals(function: FunctionType) -> list[object]:
    """Follow `net`, and also `models.net` into an imported file."""
    if _is_library(function.__globals__.get("__name__")):
        return []
    names = list(dict.fromkeys(names_in(function.__code__)))
    found, spaces = [], [function.__globals__]
    for space in spaces:
        for value in [space[name] for name in names if name in space]:
            found.append(value)
            is_file = issubclass(type(value), ModuleType) and not _is_library(value.__name__)
            if is_file and all(vars(value) is not known for known in spaces):
                spaces.append(vars(value))
    return found


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_plumbing(kind: type) -> bool:
    """Tell whether a type is a logger or a session, which would lead the search everywhere."""
    return str(kind.__module__) in ("logging", "worldforge_host.providers.session")
