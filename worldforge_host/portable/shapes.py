"""Tells what a user's function, class or object is, and which operations it serves."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.portable.factories import Factory, refuse_unknown_options

_ACT, _ACT_BATCH = "act", "act_batch"
_BATCHES = {_ACT: _ACT_BATCH, "rollout": "rollout_batch"}


class Shapes:
    def __init__(self, operations: Mapping[str, Any]) -> None:
        """`operations` has the attributes of each `Operation`, by its name."""
        self.operations = operations

    def factory_of(
        self, name: str, target: Any, options: Mapping[str, Any], wanted: str | None
    ) -> Factory:
        """Return what makes the provider: a class or a factory, or else the target as it is."""
        is_provider = any(hasattr(target, one.method) for one in self._leading())
        is_provider = is_provider or self._function_operation(target, wanted) is not None
        if inspect.isclass(target) or (callable(target) and not is_provider):
            return Factory(name, target, options)
        refuse_unknown_options(name, options, [])
        return Factory(name, lambda: target, {})

    def served_by(
        self, target: object, wanted: str | None, named_in: ModuleType | None
    ) -> tuple[object, list[str]]:
        """Return an object with a method for each of the target's operations, and their names.

        With a `wanted` operation, the object's methods for other capabilities are ignored.
        """
        served = target
        if name := self._function_operation(target, wanted):
            companions = [op.method for op in self.operations.values() if op.companion_of == name]
            served, wanted = _Function(target, self.operations[name], companions, named_in), name
        capability = self.operations[wanted].capability if wanted else None
        if not (operations := self.offered(served, capability)):
            methods = [op.method for op in self._leading() if capability in (None, op.capability)]
            raise WorldForgeError(
                f"{type(target).__name__} is no provider: it has none of {', '.join(methods)}"
            )
        return served, operations

    def offered(self, target: object, capability: str | None) -> list[str]:
        names = [
            operation.name
            for operation in self.operations.values()
            if capability in (None, operation.capability)
            and callable(getattr(target, operation.method, None))
        ]
        # A subclass or wrapper that changes only `act` would be bypassed by the `act_batch` within.
        for single, batch in _BATCHES.items():
            if single in names and _depth(target, single) < _depth(target, batch):
                names = [name for name in names if name != batch]
        return [name for name in names if self.operations[name].companion_of in (None, *names)]

    def keywords_of(self, target: object, names: Iterable[str]) -> dict[str, dict[str, bool]]:
        """Map each operation to the keywords that its method names, and if each is required."""
        found = {}
        for operation in (
            self.operations[name] for name in names if self.operations[name].keywords
        ):
            with suppress(AttributeError, TypeError, ValueError):  # Native code has no signature.
                parameters = inspect.signature(getattr(target, operation.method)).parameters
                found[operation.name] = {
                    name: parameters[name].default is inspect.Parameter.empty
                    for name in operation.keywords
                    if name in parameters
                }
        return {name: keywords for name, keywords in found.items() if keywords}

    def _function_operation(self, target: object, wanted: str | None) -> str | None:
        """Return the operation that calling `target` serves, or `None`.

        Unless a flag such as `--policy` gives the `wanted` one, the function must have its name.
        """
        if not callable(target) or inspect.isclass(target):
            return None
        name = getattr(target, "__name__", None)
        if wanted:
            served = _ACT_BATCH if (wanted, name) == (_ACT, _ACT_BATCH) else wanted
            return None if self.offered(target, self.operations[wanted].capability) else served
        named = (op.name for op in self._leading() if op.is_standalone and op.method == name)
        return next(named, None)

    def _leading(self) -> list[Any]:
        return [operation for operation in self.operations.values() if not operation.companion_of]


class _Function:
    """Wraps a function as an object that has the function as a method.

    Further methods and attributes, such as `reset`, are looked up on the object that the function
    is bound to, in the module `named_in` that a reference names, or in the function's own module.
    """

    def __init__(
        self, function: object, operation: Any, companions: list[str], named_in: ModuleType | None
    ) -> None:
        self._function = function
        homes = [home for home in _namespaces(function, named_in) if home is not None]
        batch = _BATCHES.get(operation.name)
        companions = [name for name in companions if name != batch]
        for name in (*companions, *operation.settings, "reset", "keeps_training_mode"):
            found = [getattr(home, name) for home in homes if _has(home, name)]
            if found and not hasattr(function, name):
                setattr(self, name, found[0])
        # A file may hold several policies, so its `act_batch` goes only with its `act`.
        for home in homes:
            if batch and getattr(home, operation.name, None) == function and hasattr(home, batch):
                setattr(self, batch, getattr(home, batch))
        setattr(self, operation.method, function)

    def __getattr__(self, name: str) -> object:
        return getattr(self._function, name)


def _namespaces(function: Any, named_in: ModuleType | None) -> list[object]:
    """Return where to look for a function's companions, unwrapping `partial` and decorators."""
    while isinstance(function := inspect.unwrap(function, stop=inspect.ismethod), partial):
        function = function.func
    if inspect.ismethod(function):
        return [function.__self__, named_in]
    return [named_in, inspect.getmodule(function) if inspect.isfunction(function) else None]


def _has(home: object, name: str) -> bool:
    if not inspect.ismodule(home):
        return hasattr(home, name)
    if name != "reset" or not callable(reset := vars(home).get(name)):
        return name in vars(home)
    # Ignore a `reset` that the module imported from elsewhere.
    origin = inspect.getmodule(reset)
    return origin is home or getattr(origin, name, None) is not reset


def _depth(target: object, attribute: str) -> int:
    """Return how far Python must look for an attribute: in the object, then in its classes."""
    homes = [getattr(home, "__dict__", {}) for home in (target, *type(target).__mro__)]
    return next((depth for depth, home in enumerate(homes) if attribute in home), len(homes))
