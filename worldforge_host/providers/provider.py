"""A provider as the host holds it: a name, and one live object with a method for each operation."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderError, WorldForgeError
from worldforge_host.core.json_values import JSONDict, plain_object
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.plugin_errors import PluginError, plugin_code
from worldforge_host.portable.shapes import Shapes
from worldforge_host.portable.time_limits import TimeLimits
from worldforge_host.providers.instance import Instance, LoadTimeoutError
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.profiles import (
    ProviderCapabilities,
    ProviderProfile,
    ProviderProfileSpec,
)
from worldforge_host.providers.requests import Operation, R, Request

if TYPE_CHECKING:
    from worldforge_host.providers.benchmark_inputs import BenchmarkInputs

_setting = checks.count_up_to(4096)

SHAPES = Shapes(OPERATIONS)


@attrs.define(eq=False)
class Provider:
    """A named provider with its operations and its current instance.

    `rebuild` replaces an instance that timed out or crashed, if another can be made.
    """

    name: str
    spec: ProviderProfileSpec
    instance: Instance
    # The names of the operations that it serves, in the order of `OPERATIONS`.
    operations: list[str]
    entry: Entry
    options: Mapping[str, object] = attrs.Factory(dict)
    rebuild: Callable[[], "Provider"] | None = None
    # The operation that a flag such as `--policy` selected.
    given_as: str | None = None
    # By operation, the optional arguments that its method names, and whether it requires each.
    keywords: dict[str, dict[str, bool]] = attrs.field(kw_only=True)
    # By operation, the values of `Operation.settings`, once read or as a run recorded them.
    settings: dict[str, dict[str, int]] = attrs.field(factory=dict, kw_only=True)
    # The operations whose exceptions reach the caller unchanged, and not as `ProviderError`.
    raises_own_errors: Collection[str] = attrs.field(default=(), kw_only=True)
    # The texts in its options and their defaults, each after the option's name.
    option_texts: list[tuple[str, str]] = attrs.field(factory=list, kw_only=True)
    # Whether it is a function or an object as such, of which a process can have only one.
    is_single: bool = attrs.field(default=False, kw_only=True)
    # The interpreter that `--python` gave it.
    python: str | None = attrs.field(default=None, kw_only=True)
    reloading_ms: float = attrs.field(default=0.0, init=False)
    _lock: threading.Lock = attrs.field(factory=threading.Lock, init=False)

    @keywords.default
    def _named_keywords(self) -> dict[str, dict[str, bool]]:
        return SHAPES.keywords_of(self.target, self.operations)

    @property
    def target(self) -> object:
        return self.instance.target

    @property
    def inputs(self) -> Inputs:
        return self.instance.inputs

    @property
    def limits(self) -> TimeLimits:
        return self.instance.limits

    @property
    def capabilities(self) -> list[str]:
        return list(dict.fromkeys(OPERATIONS[name].capability for name in self.operations))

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
        sent = {key: value for key, value in arguments.items() if key not in operation.keywords}
        sent |= self.keywords_among(operation, arguments)
        if operation.settings:
            sent |= self.settings_for(operation)
        return Request(operation, operation.checked(**sent), is_sent_at_once)

    def keywords_among(self, operation: Operation[Any], arguments: JSONDict) -> JSONDict:
        """Return the arguments that the method names. It gets `None` only if it has no default."""
        return {
            key: arguments.get(key)
            for key, is_required in self.keywords.get(operation.name, {}).items()
            if is_required or _is_given(arguments.get(key))
        }

    def settings_for(self, operation: Operation[Any]) -> dict[str, int]:
        """Return the provider's values for an operation's `settings`. They are read only once."""
        if not operation.settings:
            return {}
        if operation.name not in self.settings:
            if operation.name not in self.operations:
                raise ProviderError(f"provider {self.name!r} does not support {operation.name}")
            self.settings[operation.name] = {
                name: _setting(getattr(self.target, name, default), f"the {name} of {self.name!r}")
                for name, default in operation.settings.items()
            }
        return self.settings[operation.name]

    def recorded_settings(self) -> dict[str, dict[str, int]]:
        """Return the settings to record. An invalid one raises only with a single capability.

        With several capabilities, the attribute may mean something else, so only using it fails.
        """
        for name in self.operations:
            try:
                self.settings_for(OPERATIONS[name])
            except WorldForgeError:
                if len(self.capabilities) == 1:
                    raise
        return dict(self.settings)

    def queues_answers_to(self, operation: str) -> bool:
        """Tell whether only the first call after a reset is sure to run the model."""
        return OPERATIONS[operation].may_be_queued and self.queues_actions

    @property
    def queues_actions(self) -> bool:
        """Whether the provider keeps its own action queue, and so must be called at every step."""
        return self.instance.has_flag("queues_actions")

    @property
    def has_memory(self) -> bool:
        """Whether the provider has a `reset`, and so may remember an episode's earlier calls."""
        return self.instance.has_reset

    @property
    def shares_state(self) -> bool:
        """Whether instances in other processes would share this one's state, as in a server."""
        return self.instance.has_flag("shares_state")

    def spec_as_json(self) -> JSONDict:
        """Return the fields of the profile that do not have their default."""
        profile = self.profile()
        values, defaults = profile.to_dict(), attrs.asdict(ProviderProfileSpec())
        return {key: values[key] for key in defaults if getattr(profile, key) != defaults[key]}

    def runtime_manifest(self) -> JSONDict:
        with plugin_code():
            return plain_object(self._call_if_present("runtime_manifest", {}), "runtime_manifest()")

    def benchmark_inputs(self) -> "BenchmarkInputs | None":
        """Return the default inputs that the provider offers, if it does."""
        from worldforge_host.providers.benchmark_inputs import BenchmarkInputs

        check = checks.optional(checks.instance(BenchmarkInputs))
        with plugin_code():
            return check(self._call_if_present("benchmark_inputs", None), "benchmark_inputs()")

    def _call_if_present(self, method: str, default: object) -> object:
        call = getattr(self.target, method, None)
        return self.instance.load(call, f"{method}()") if call else default

    def check_reset(self) -> None:
        """Raise if `reset` has an unusable signature. Call this before running episodes."""
        _ = self.instance.reset

    def warm_up(self) -> None:
        """Warm up the instance. After a timeout, calls fail at once: a rebuild would hang too."""
        try:
            self.instance.warm_up()
        except LoadTimeoutError:
            self.rebuild = None
            raise

    def live_instance(self) -> Instance:
        """Return the instance, or a new one if that has timed out or crashed."""
        if self.instance.is_retired:
            with self._lock:
                started = time.perf_counter()
                try:
                    self._replace_instance()
                finally:
                    self.reloading_ms += (time.perf_counter() - started) * 1000
        return self.instance

    def _replace_instance(self) -> None:
        if not self.instance.is_retired:  # Another thread has replaced it meanwhile.
            return
        try:
            successor = self.rebuild().instance if self.rebuild else self.instance
        except PluginError as error:
            raise ProviderError(f"its instance was lost, and a new one failed: {error}") from error
        if successor.target is self.target:
            raise ProviderError("an earlier call timed out, and the instance is retired")
        if self.instance.is_warmed:
            successor.warm_up()
        self.instance.close()
        self.instance = successor


def _is_given(value: object) -> bool:
    """Tell whether a keyword has a value. In a batch, it is a list with an entry for each row."""
    return any(map(_is_given, value)) if type(value) is list else value is not None
