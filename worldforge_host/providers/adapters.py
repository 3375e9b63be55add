"""Adapts a user's object or function to a `Provider`.

Inside the host, a provider is one object with a method for each of its operations. The adapters
here give that shape to a function, to a `BaseProvider`, and to several objects under one name.
"""

from types import ModuleType

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import type_name
from worldforge_host.plugins.catalog import SB3_ADVICE
from worldforge_host.plugins.entries import Entry
from worldforge_host.portable.lifecycle import finish
from worldforge_host.providers.base import BaseProvider
from worldforge_host.providers.instance import Instance
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import ACT, OPERATIONS
from worldforge_host.providers.profiles import ProviderProfileSpec
from worldforge_host.providers.provider import SHAPES, Provider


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
    served, operations = SHAPES.served_by(target, wanted, named_in)
    is_standalone = any(OPERATIONS[name].is_standalone for name in operations)
    name, spec = _identity(target, is_standalone=is_standalone)
    return Provider(name, spec, Instance(served, notes), operations, Entry(name, target))


def _refuse_sb3_model(target: object) -> None:
    """Refuse a bare Stable-Baselines3 model, whose `predict` is not our operation `predict`."""
    modules = {kind.__module__ for kind in type(target).__mro__}
    if "stable_baselines3.common.base_class" in modules and not SHAPES.offered(
        target, ACT.capability
    ):
        raise WorldForgeError(
            f"{SB3_ADVICE} Outside of `evaluate`, then give `SB3Provider(checkpoint=model)`"
        )


def combine(known: Provider, added: Provider) -> Provider:
    """Return one provider with the operations of both, which have the same name."""
    if taken := [name for name in added.operations if name in known.operations]:
        raise WorldForgeError(f"{known.name!r} is already registered for {taken[0]}")
    return attrs.evolve(
        known,
        instance=Instance(_Combined(known, added), known.instance.notes, known.inputs),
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


def _declared(provider: BaseProvider) -> list[str]:
    """Return the declared operations. For each capability, prefer the overridden methods."""
    names = []
    for capability in provider.capabilities.enabled_names():
        offered = SHAPES.offered(provider, capability)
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


def _collect_notes(provider: BaseProvider, notes: NoteCollector) -> NoteCollector:
    """Put a collector in front of the provider's handler, unless one is there already."""
    if isinstance(provider.event_handler, NoteCollector):
        return provider.event_handler
    notes.downstream, provider.event_handler = provider.event_handler, notes
    return notes
