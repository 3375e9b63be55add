"""Adapts a user's object or function to a `Provider`.

Inside the host, a provider is one object with a method for each of its operations. The adapters
here give that shape to a function, to a `BaseProvider`, and to several objects under one name.
"""

import inspect
from functools import partial
from types import ModuleType
from typing import Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import type_name
from worldforge_host.plugins.catalog import SB3_ADVICE
from worldforge_host.plugins.entries import Entry, NotConfiguredError, PluginError
from worldforge_host.providers.base import BaseProvider, configuration_needed, installation_needed
from worldforge_host.providers.lifecycle import finish
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import ACT, ACT_BATCH, OPERATIONS
from worldforge_host.providers.profiles import ProviderProfileSpec
from worldforge_host.providers.provider import Instance, Provider
from worldforge_host.providers.requests import Operation


class _Function:
    """Wraps a function as an object that has the function as a method.

    Further methods and attributes, such as `reset`, are looked up on the object that the function
    is bound to, in the module `named_in` that a reference names, or in the function's own module.
    """

    def __init__(
        self, function: object, operation: Operation[Any], named_in: ModuleType | None
    ) -> None:
        self._function = function
        homes = [home for home in _homes(function, named_in) if home is not None]
        names = [op.method for op in OPERATIONS.values() if op.companion_of == operation.name]
        for name in (*names, *operation.settings, "reset", "keeps_training_mode"):
            found = [getattr(home, name) for home in homes if _has(home, name)]
            if found and not hasattr(function, name):
                setattr(self, name, found[0])
        # A file may hold several policies, so its `act_batch` goes only with its `act`.
        for home in homes if operation is ACT else ():
            if getattr(home, ACT.method, None) == function and hasattr(home, ACT_BATCH.method):
                self.act_batch = getattr(home, ACT_BATCH.method)
        setattr(self, operation.method, function)

    def __getattr__(self, name: str) -> object:
        return getattr(self._function, name)


class _Combined:
    """Combines the objects of two providers into one object."""

    def __init__(self, *providers: Provider) -> None:
        self._parts = list({id(one.target): one.instance for one in providers}.values())
        for provider in providers:
            for operation in provider.operations:
                method = OPERATIONS[operation].method
                setattr(self, method, getattr(provider.target, method))
        if any(part.has_reset for part in self._parts):
            self.reset = self._reset_all

    def __getattr__(self, name: str) -> object:
        owners = [part.target for part in self._parts if hasattr(part.target, name)]
        return getattr(owners[0] if owners else self._parts[0].target, name)

    def _reset_all(self, seed: int) -> None:
        for reset in filter(None, (part.reset for part in self._parts)):
            reset(seed)

    def warmup(self) -> None:
        for part in self._parts:
            finish(getattr(part.target, "warmup", lambda: None)())


def _homes(function: Any, named_in: ModuleType | None) -> list[object]:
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


def function_operation(target: object, wanted: str | None) -> str | None:
    """Return the operation that calling `target` serves, or `None`.

    Unless a flag such as `--policy` gives the `wanted` operation, the function must have its name.
    """
    if not callable(target) or inspect.isclass(target):
        return None
    name = getattr(target, "__name__", None)
    if wanted:
        served = ACT_BATCH.name if (wanted, name) == (ACT.name, ACT_BATCH.method) else wanted
        return None if _offered(target, OPERATIONS[wanted].capability) else served
    return next((op.name for op in _leading() if op.is_standalone and op.method == name), None)


def has_any_method(target: object) -> bool:
    """Tell whether `target` has a provider's method, which a factory function does not."""
    return any(hasattr(target, operation.method) for operation in _leading())


def _leading() -> list[Operation[Any]]:
    return [operation for operation in OPERATIONS.values() if not operation.companion_of]


def adapt(
    target: object,
    notes: NoteCollector | None = None,
    wanted: str | None = None,
    named_in: ModuleType | None = None,
) -> Provider:
    """Return the provider for an object or a function.

    With a `wanted` operation, the object's methods for other capabilities are ignored.
    """
    if isinstance(target, type):
        raise WorldForgeError(f"{target.__name__} is a class; pass an instance of it")
    _refuse_sb3_model(target)
    notes = notes or NoteCollector()
    if isinstance(target, BaseProvider):
        return _from_base_provider(target, notes)
    served = target
    if operation := function_operation(target, wanted):
        served, wanted = _Function(target, OPERATIONS[operation], named_in), operation
    capability = OPERATIONS[wanted].capability if wanted else None
    if not (operations := _offered(served, capability)):
        methods = [op.method for op in _leading() if capability in (None, op.capability)]
        raise WorldForgeError(
            f"{type_name(target)} is no provider: it has none of {', '.join(methods)}"
        )
    is_standalone = any(OPERATIONS[name].is_standalone for name in operations)
    name, spec = _identity(target, is_standalone=is_standalone)
    return Provider(name, spec, Instance(served, notes), operations, Entry(name, target))


def _refuse_sb3_model(target: object) -> None:
    """Its `predict` gives actions, and would pass for our operation of that name."""
    modules = {kind.__module__ for kind in type(target).__mro__}
    if "stable_baselines3.common.base_class" in modules and not _offered(target, ACT.capability):
        raise WorldForgeError(
            f"{SB3_ADVICE} Outside of `evaluate`, then give `SB3Provider(checkpoint=model)`"
        )


def combine(known: Provider, added: Provider) -> Provider:
    """Return one provider with the operations of both, which have the same name."""
    if taken := [name for name in added.operations if name in known.operations]:
        raise WorldForgeError(f"{known.name!r} is already registered for {taken[0]}")
    return attrs.evolve(
        known,
        instance=attrs.evolve(known.instance, target=_Combined(known, added), is_warmed=False),
        operations=[name for name in OPERATIONS if name in (*known.operations, *added.operations)],
        rebuild=None,
        keywords=known.keywords | added.keywords,
        raises_own_errors=[*known.raises_own_errors, *added.raises_own_errors],
    )


def _from_base_provider(provider: BaseProvider, notes: NoteCollector) -> Provider:
    declared = _declared(provider)
    return Provider(
        provider.name,
        provider.profile(),
        Instance(provider, _collect_notes(provider, notes)),
        [name for name in OPERATIONS if name in declared],
        Entry(provider.name, provider),
        raises_own_errors=declared,
    )


def require_configured(target: object) -> None:
    if not isinstance(target, BaseProvider):
        return
    installation = installation_needed(target)
    if not target.configured():
        raise NotConfiguredError(
            "; ".join(filter(None, (configuration_needed(target), installation)))
        )
    if installation:
        raise PluginError(installation)


def _declared(provider: BaseProvider) -> list[str]:
    """Return the declared operations. For each capability, prefer the overridden methods."""
    names = []
    for capability in provider.capabilities.enabled_names():
        offered = _offered(provider, capability)
        methods = {name: OPERATIONS[name].method for name in offered}
        written = [
            name
            for name, method in methods.items()
            if getattr(type(provider), method, provider) is not getattr(BaseProvider, method, None)
        ]
        names += written or offered
    return names


def _identity(target: object, *, is_standalone: bool) -> tuple[str, ProviderProfileSpec]:
    name, spec = getattr(target, "name", None), getattr(target, "profile", None)
    if is_standalone:  # A plain model may use these attribute names for something else.
        if not isinstance(name, str) or not name.strip():
            name = getattr(target, "__name__", type(target).__name__)
        if not isinstance(spec, ProviderProfileSpec):
            spec = ProviderProfileSpec(is_local=True)
    check_spec = checks.optional(checks.instance(ProviderProfileSpec))
    return (
        checks.text(name, f"{type_name(target)}.name"),
        check_spec(spec, f"{type_name(target)}.profile") or ProviderProfileSpec(),
    )


def _offered(target: object, capability: str | None) -> list[str]:
    names = [
        operation.name
        for operation in OPERATIONS.values()
        if capability in (None, operation.capability)
        and callable(getattr(target, operation.method, None))
    ]
    # A subclass or wrapper that changes only `act` would be bypassed by the `act_batch` within.
    if ACT.name in names and _depth(target, ACT.method) < _depth(target, ACT_BATCH.method):
        names = [name for name in names if name != ACT_BATCH.name]
    return [name for name in names if OPERATIONS[name].companion_of in (None, *names)]


def _depth(target: object, attribute: str) -> int:
    """Return how far Python must look for an attribute: in the object, then in its classes."""
    homes = [getattr(home, "__dict__", {}) for home in (target, *type(target).__mro__)]
    return next((depth for depth, home in enumerate(homes) if attribute in home), len(homes))


def _collect_notes(provider: BaseProvider, notes: NoteCollector) -> NoteCollector:
    """Put a collector in front of the provider's handler, unless one is there already."""
    if isinstance(provider.event_handler, NoteCollector):
        return provider.event_handler
    notes.downstream, provider.event_handler = provider.event_handler, notes
    return notes
