"""A provider as the host holds it: a name, and the live object behind each operation."""

import inspect
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderError, ProviderTimeoutError, WorldForgeError
from worldforge_host.core.json_values import JSONDict, plain_object
from worldforge_host.core.watchdog import OverdueError
from worldforge_host.plugins.entries import Entry, NotConfiguredError, PluginError, plugin_code
from worldforge_host.providers.base import BaseProvider, configuration_needed, installation_needed
from worldforge_host.providers.lifecycle import Reset, finish
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.placement import LoadTimeoutError, Placement
from worldforge_host.providers.profiles import (
    ProviderCapabilities,
    ProviderProfile,
    ProviderProfileSpec,
)
from worldforge_host.providers.requests import Operation, R, Request, Settings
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
    # The operation that a flag such as `--policy` asked it for.
    given_as: str | None = None
    # By operation, the optional arguments that its method names, and whether it requires each.
    keywords: dict[str, dict[str, bool]] = attrs.field(kw_only=True)
    # By operation, those of its `settings` that have been read, or that a run recorded.
    settings: dict[str, dict[str, int]] = attrs.field(factory=dict, kw_only=True)
    reloading_ms: float = attrs.field(default=0.0, init=False)
    _lock: threading.Lock = attrs.field(factory=threading.Lock, init=False)

    @keywords.default
    def _named_keywords(self) -> dict[str, dict[str, bool]]:
        named = {
            name: _keywords(OPERATIONS[name], held.target) for name, held in self.instances.items()
        }
        return {name: keywords for name, keywords in named.items() if keywords}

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

    def request(
        self, operation: Operation[R], arguments: JSONDict, is_sent_at_once: bool = False
    ) -> Request[R]:
        """Build a request with only those optional `keywords` that this provider names."""
        if not operation.keywords:
            return operation.request(**arguments)
        sent = arguments.copy()
        for key in operation.keywords:
            sent.pop(key, None)
        if named := self.keywords.get(operation.name):
            for key, is_required in named.items():
                if (value := arguments.get(key)) is not None or is_required:
                    sent[key] = value
        if operation.settings:
            sent |= self.settings_for(operation)
        return Request(operation, operation.checked(**sent), is_sent_at_once)

    def settings_for(self, operation: Operation[Any]) -> dict[str, int]:
        """Return the provider's values for an operation's `settings`. They are read only once."""
        if not operation.settings:
            return {}
        if operation.name not in self.settings:
            if operation.name not in self.instances:
                raise ProviderError(f"provider {self.name!r} does not support {operation.name}")
            target = self.instances[operation.name].target
            self.settings[operation.name] = _settings(operation.settings, target, self.name)
        return self.settings[operation.name]

    def recorded_settings(self) -> dict[str, dict[str, int]]:
        """Beside another capability such an attribute may mean something else: only a use fails."""
        for name in self.operations:
            try:
                self.settings_for(OPERATIONS[name])
            except WorldForgeError:
                if len(self.capabilities) == 1:
                    raise
        return dict(self.settings)

    def queues_answers_to(self, operation: str) -> bool:
        """Tell whether only the first call after a reset is sure to run the model."""
        target = self.instances[operation].target
        return OPERATIONS[operation].may_be_queued and _says(target, "queues_actions")

    @property
    def queues_actions(self) -> bool:
        """Whether it must be asked at every step, as it answers from a queue of its own."""
        return any(_says(target, "queues_actions") for target in self.targets)

    @property
    def shares_state(self) -> bool:
        """Whether instances in other processes would share this one's state, as in a server."""
        return any(_says(target, "shares_state") for target in self.targets)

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


def _says(target: object, attribute: str) -> bool:
    with plugin_code():
        return getattr(target, attribute, False) is True


def _settings(defaults: Settings, target: object, provider: str) -> dict[str, int]:
    return {
        name: checks.positive_count(getattr(target, name, default), f"the {name} of {provider!r}")
        for name, default in defaults.items()
    }


def _keywords(operation: Operation[Any], target: object) -> dict[str, bool]:
    if not operation.keywords:
        return {}
    try:
        parameters = inspect.signature(getattr(target, operation.method)).parameters
    except (AttributeError, TypeError, ValueError):  # Native code has no signature.
        return {}
    return {
        name: parameters[name].default is inspect.Parameter.empty
        for name in operation.keywords
        if name in parameters
    }
