"""A provider as the host holds it: a name, and the live object behind each operation."""

import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderError, ProviderTimeoutError, WorldForgeError
from worldforge_host.core.json_values import JSONDict, plain_object, type_name
from worldforge_host.core.watchdog import OverdueError
from worldforge_host.plugins.entries import Entry, NotConfiguredError, PluginError, plugin_code
from worldforge_host.providers.base import BaseProvider, configuration_needed, installation_needed
from worldforge_host.providers.lifecycle import Reset, finish
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import EMBED, OPERATIONS, POLICY, PREDICT, SCORE
from worldforge_host.providers.placement import LoadTimeoutError, Placement
from worldforge_host.providers.profiles import (
    ProviderCapabilities,
    ProviderProfile,
    ProviderProfileSpec,
)
from worldforge_host.providers.protocols import RunnableModel
from worldforge_host.providers.time_limits import TimeLimits

if TYPE_CHECKING:
    from worldforge_host.providers.benchmark_inputs import BenchmarkInputs


@attrs.define(eq=False)
class Instance:
    """One object that serves calls, until one of them hangs."""

    target: object
    notes: NoteCollector
    placement: Placement = attrs.Factory(Placement)
    retired: bool = False
    is_warmed: bool = False

    def run(self, call: Callable[[], object], limits: TimeLimits) -> object:
        try:
            return self.placement.run(call, limits)
        except OverdueError:
            self.retired = True
            raise ProviderTimeoutError(f"no answer within {limits.call:g} s") from None

    def warm_up(self, limits: TimeLimits) -> None:
        """Call the object's `warmup()`, if it has one, once."""
        if not self.is_warmed:
            self.is_warmed = True
            if callable(warmup := getattr(self.target, "warmup", None)):
                self.placement.load(lambda: finish(warmup()), limits, "warmup()")

    @property
    def has_reset(self) -> bool:
        return callable(getattr(self.target, "reset", None))

    @cached_property
    def reset(self) -> Reset | None:
        method = getattr(self.target, "reset", None)
        return Reset(method, type(self.target).__name__) if callable(method) else None


@attrs.define(eq=False)
class Provider:
    """`rebuild` makes a successor for a retired instance. Only a plugin's factory can."""

    name: str
    spec: ProviderProfileSpec
    instances: dict[str, Instance]
    entry: Entry
    options: Mapping[str, object] = attrs.Factory(dict)
    rebuild: Callable[[], "Provider"] | None = None
    limits: TimeLimits = attrs.field(factory=TimeLimits, init=False)
    reloading_ms: float = attrs.field(default=0.0, init=False)
    _lock: threading.Lock = attrs.field(factory=threading.Lock, init=False)

    @property
    def operations(self) -> list[str]:
        return [operation for operation in OPERATIONS if operation in self.instances]

    @property
    def capabilities(self) -> list[str]:
        return list(dict.fromkeys(OPERATIONS[name].capability for name in self.operations))

    @property
    def targets(self) -> list[object]:
        return list(
            {id(instance.target): instance.target for instance in self.instances.values()}.values()
        )

    def profile(self) -> ProviderProfile:
        fields = {name: getattr(self.spec, name) for name in attrs.fields_dict(ProviderProfileSpec)}
        capabilities = ProviderCapabilities(**dict.fromkeys(self.capabilities, True))
        return ProviderProfile(name=self.name, capabilities=capabilities, **fields)

    def spec_as_json(self) -> JSONDict:
        """Return the fields of the profile that do not have their default."""
        profile = self.profile()
        values, defaults = profile.to_dict(), attrs.asdict(ProviderProfileSpec())
        return {key: values[key] for key in defaults if getattr(profile, key) != defaults[key]}

    def runtime_manifest(self) -> JSONDict:
        manifest: JSONDict = {}
        with plugin_code():
            for part in self._answers_to("runtime_manifest"):
                manifest |= plain_object(part, "runtime_manifest()")
        return manifest

    def benchmark_inputs(self) -> list["BenchmarkInputs"]:
        """Return the default inputs that the provider's objects offer."""
        from worldforge_host.providers.benchmark_inputs import BenchmarkInputs

        with plugin_code():
            offered = [one for one in self._answers_to("benchmark_inputs") if one is not None]
            return [checks.instance(BenchmarkInputs)(one, "benchmark_inputs()") for one in offered]

    def _answers_to(self, method: str) -> list[object]:
        distinct = {id(instance.target): instance for instance in self.instances.values()}
        return [
            instance.placement.load(ask, self.limits, f"{method}()")
            for instance in distinct.values()
            if (ask := getattr(instance.target, method, None))
        ]

    def check_resets(self) -> None:
        """Refuse, before a run of episodes, a `reset` that could not be called."""
        for instance in self.instances.values():
            _ = instance.reset

    def warm_up(self, operation: str) -> None:
        """After a warm-up that hangs, calls fail at once: a successor would only hang again."""
        instance = self.instances[operation]
        try:
            instance.warm_up(self.limits)
        except LoadTimeoutError:
            instance.retired, self.rebuild = True, None
            raise

    def instance_for(self, operation: str) -> Instance:
        if self.instances[operation].retired:
            with self._lock:
                started = time.perf_counter()
                try:
                    self._replace(operation)
                finally:
                    self.reloading_ms += (time.perf_counter() - started) * 1000
        return self.instances[operation]

    def _replace(self, operation: str) -> None:
        retired = self.instances[operation]
        if not retired.retired:
            return
        try:
            successor = self.rebuild().instances.get(operation) if self.rebuild else None
        except PluginError as error:
            raise ProviderError(f"a call timed out, and a new instance failed: {error}") from error
        if successor is None or successor.target is retired.target:
            raise ProviderError("an earlier call timed out, and the instance is retired")
        if retired.is_warmed:
            successor.warm_up(self.limits)
        for served, instance in self.instances.items():
            if instance is retired:
                self.instances[served] = successor


def adopt(target: object, notes: NoteCollector | None = None) -> Provider:
    """Take in a `BaseProvider`, a protocol object or a `RunnableModel`."""
    if isinstance(target, type):
        raise WorldForgeError(f"{target.__name__} is a class; pass an instance of it")
    notes = notes or NoteCollector()
    if isinstance(target, BaseProvider):
        instance = Instance(target, _collect_notes(target, notes))
        instances = {
            name: instance
            for name, operation in OPERATIONS.items()
            if target.capabilities.supports(operation.capability) and _has_method(target, name)
        }
        return Provider(target.name, target.profile(), instances, Entry(target.name, target))
    offered: dict[str, object]
    if isinstance(target, RunnableModel):
        parts = {
            PREDICT.name: target.predictor,
            EMBED.name: target.embedder,
            SCORE.name: target.cost,
            POLICY.name: target.policy,
        }
        offered = {name: part for name, part in parts.items() if part}
        for operation, part in offered.items():
            require_method(part, operation)
    else:
        offered = {name: target for name in OPERATIONS if _has_method(target, name)}
    if not offered:
        methods = ", ".join(operation.method for operation in OPERATIONS.values())
        raise WorldForgeError(f"{type_name(target)} is no provider: it has none of {methods}")
    by_identity = {id(part): Instance(part, notes) for part in offered.values()}
    name = checks.text(getattr(target, "name", None), f"{type_name(target)}.name")
    spec = checks.optional(checks.instance(ProviderProfileSpec))(
        getattr(target, "profile", None), f"{type_name(target)}.profile"
    )
    instances = {operation: by_identity[id(part)] for operation, part in offered.items()}
    return Provider(name, spec or ProviderProfileSpec(), instances, Entry(name, target))


def require_method(target: object, operation: str) -> None:
    if not _has_method(target, operation):
        raise WorldForgeError(f"{type_name(target)} has no method {OPERATIONS[operation].method}()")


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


def _has_method(target: object, operation: str) -> bool:
    return callable(getattr(target, OPERATIONS[operation].method, None))


def _collect_notes(provider: BaseProvider, notes: NoteCollector) -> NoteCollector:
    """Put a collector in front of the provider's handler, unless one is there already."""
    if isinstance(provider.event_handler, NoteCollector):
        return provider.event_handler
    notes.downstream, provider.event_handler = provider.event_handler, notes
    return notes
