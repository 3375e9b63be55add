"""`BaseProvider`: a provider that declares its capabilities and can report events of its own."""

import os
import time
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import attrs

from worldforge_host.core import checks
from worldforge_host.core.actions import Action
from worldforge_host.core.errors import ProviderError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.observers import EventHandler, ProviderEvent
from worldforge_host.plugins.catalog import package_versions
from worldforge_host.providers.profiles import (
    ProviderCapabilities,
    ProviderHealth,
    ProviderProfile,
    ProviderProfileSpec,
)
from worldforge_host.providers.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)

if TYPE_CHECKING:
    from worldforge_host.providers.benchmark_inputs import BenchmarkInputs


class BaseProvider:
    """Base class for providers. Override the methods of the capabilities that you declare.

    Keep the constructor light: `wf plugins` calls it. Load models on first use or in `warmup`.
    `required_packages` maps the modules that you import at that point to their distributions.
    `configuration_hint` says what to set when an overridden `configured()` is false.
    """

    env_var: str | None = None
    required_packages: ClassVar[Mapping[str, str]] = {}
    configuration_hint: str | None = None

    def __init__(
        self,
        name: str,
        *,
        capabilities: ProviderCapabilities | None = None,
        profile: ProviderProfileSpec | None = None,
        event_handler: EventHandler | None = None,
    ) -> None:
        self.name = checks.text(name, "a provider's name")
        self.capabilities = checks.instance(ProviderCapabilities)(
            capabilities or ProviderCapabilities(), "capabilities"
        )
        self.event_handler = event_handler
        spec = checks.instance(ProviderProfileSpec)(profile or ProviderProfileSpec(), "profile")
        # Subclasses read, and assign to, the profile's fields on the provider.
        self.description = spec.description
        self.package = spec.package
        self.implementation_status = spec.implementation_status
        self.deterministic = spec.deterministic
        self.is_local = spec.is_local
        self.supported_modalities = list(spec.supported_modalities)
        self.artifact_types = list(spec.artifact_types)
        self.notes = list(spec.notes)
        self.default_model = spec.default_model
        self.supported_models = list(spec.supported_models)
        self.required_env_vars = list(spec.required_env_vars or filter(None, [self.env_var]))
        self.requires_credentials = spec.requires_credentials

    def predict(self, world_state: JSONDict, action: Action, steps: int) -> PredictionPayload:
        """Return the world's state `steps` after an action. The capability is `predict`."""
        self._unsupported("predict")

    def embed(self, *, text: str) -> EmbeddingResult:
        """Return a vector for a text. The capability is `embed`."""
        self._unsupported("embed")

    def score_actions(self, *, info: JSONDict, action_candidates: Any) -> ActionScoreResult:
        """Score each candidate action sequence. The capability is `score`."""
        self._unsupported("score_actions")

    def select_actions(self, *, info: JSONDict) -> ActionPolicyResult:
        """Choose the next actions for the observation in `info`. The capability is `policy`."""
        self._unsupported("select_actions")

    def profile(self) -> ProviderProfile:
        """Return what the provider says about itself, with its name and capabilities."""
        fields = {name: getattr(self, name) for name in attrs.fields_dict(ProviderProfileSpec)}
        return ProviderProfile(name=self.name, capabilities=self.capabilities, **fields)

    def runtime_manifest(self) -> JSONDict:
        """Return the weights or revision, device and library versions, for runs to record."""
        versions = package_versions(self.required_packages.values())
        return {"versions": versions} if versions else {}

    def benchmark_inputs(self) -> "BenchmarkInputs | None":
        """Return inputs that fit the model. A benchmark uses them for fields the user omits."""
        return None

    def configured(self) -> bool:
        """Tell whether the provider has its settings: by default, its environment variables."""
        return not missing_variables(self)

    def health(self) -> ProviderHealth:
        """Say whether the provider is ready and, if not, what it needs. This loads no model."""
        started = time.perf_counter()
        configured = self.configured()
        details = "configured" if configured else configuration_needed(self)
        return self._health(started, details, healthy=configured)

    def warmup(self) -> object:
        """Load whatever is slow to load. A benchmark calls this once, before any timing."""
        return None

    def _health(self, started: float, details: str, *, healthy: bool) -> ProviderHealth:
        return ProviderHealth(self.name, healthy, (time.perf_counter() - started) * 1000, details)

    def _emit_event(self, event: ProviderEvent) -> None:
        """Report a retry or the like. The host records each call itself, so that needs no event."""
        if self.event_handler is not None:
            self.event_handler(event)

    def _emit_operation_event(
        self,
        operation: str,
        *,
        phase: str,
        duration_ms: float,
        message: str = "",
        metadata: JSONDict | None = None,
    ) -> None:
        event = ProviderEvent(
            self.name,
            operation,
            phase,
            duration_ms=duration_ms,
            message=message,
            metadata=metadata or {},
        )
        self._emit_event(event)

    def _unsupported(self, method: str) -> NoReturn:
        raise ProviderError(f"provider {self.name!r} does not implement {method}()")


def missing_variables(provider: BaseProvider) -> list[str]:
    required = [provider.env_var] if provider.env_var else provider.required_env_vars
    return [name for name in required if not os.environ.get(name, "").strip()]


def configuration_needed(provider: BaseProvider) -> str:
    needed = provider.configuration_hint or ", ".join(missing_variables(provider))
    return f"needs {needed}" if needed else "its configured() is false"


def installation_needed(provider: BaseProvider) -> str | None:
    missing = [name for module, name in provider.required_packages.items() if not find_spec(module)]
    return f"needs `pip install {' '.join(missing)}`" if missing else None
