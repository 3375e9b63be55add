"""What a provider says about itself."""

from typing import Annotated, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, optional
from worldforge_host.core.json_values import JSONDict
from worldforge_host.providers.operations import OPERATIONS


@attrs.frozen(field_transformer=checked)
class ProviderCapabilities:
    """The capabilities that a provider declares.

    `generate`, `reason`, `plan` and `transfer` are accepted for compatibility with 0.5, and are
    never called.
    """

    predict: Annotated[bool, checks.flag] = False
    generate: Annotated[bool, checks.flag] = False
    reason: Annotated[bool, checks.flag] = False
    embed: Annotated[bool, checks.flag] = False
    plan: Annotated[bool, checks.flag] = False
    transfer: Annotated[bool, checks.flag] = False
    score: Annotated[bool, checks.flag] = False
    policy: Annotated[bool, checks.flag] = False
    rollout: Annotated[bool, checks.flag] = False

    def supports(self, capability: str) -> bool:
        """Tell whether a capability is declared. An unknown name is refused."""
        return self.to_dict()[capability_name(capability, "capability")]

    def enabled_names(self) -> list[str]:
        """Return the names of the declared capabilities."""
        return [name for name, enabled in self.to_dict().items() if enabled]

    def to_dict(self) -> dict[str, bool]:
        """Return every capability's name, with whether it is declared."""
        return attrs.asdict(self)


def capability_name(value: Any, name: str) -> str:
    if checks.text(value, name) not in attrs.fields_dict(ProviderCapabilities):
        offered = dict.fromkeys(operation.capability for operation in OPERATIONS.values())
        checks.refuse(name, f"one of {', '.join(offered)}", value)
    return str(value)


@attrs.frozen(field_transformer=checked)
class ProviderProfileSpec:
    """A provider's self-description. Conformance checks call it only if `is_local` or `live`."""

    description: Annotated[str, checks.any_text] = ""
    package: Annotated[str, checks.any_text] = "worldforge"
    implementation_status: Annotated[str, checks.any_text] = "experimental"
    deterministic: Annotated[bool, checks.flag] = False
    is_local: Annotated[bool, checks.flag] = False
    supported_modalities: Annotated[tuple[str, ...], checks.texts] = ()
    artifact_types: Annotated[tuple[str, ...], checks.texts] = ()
    notes: Annotated[tuple[str, ...], checks.texts] = ()
    default_model: Annotated[str | None, optional(checks.any_text)] = None
    supported_models: Annotated[tuple[str, ...], checks.texts] = ()
    required_env_vars: Annotated[tuple[str, ...], checks.texts] = ()
    requires_credentials: Annotated[bool | None, optional(checks.flag)] = None


@attrs.frozen(kw_only=True)
class ProviderProfile(ProviderProfileSpec):
    """A `ProviderProfileSpec` together with the provider's name and capabilities."""

    name: str
    capabilities: ProviderCapabilities

    @property
    def supported_tasks(self) -> list[str]:
        """The names of the declared capabilities."""
        return self.capabilities.enabled_names()

    def to_dict(self) -> JSONDict:
        """Return the fields as JSON values."""
        values = attrs.asdict(self) | {"supported_tasks": self.supported_tasks}
        return {key: list(item) if type(item) is tuple else item for key, item in values.items()}


@attrs.frozen
class ProviderHealth:
    """Whether a provider is ready, how long it took to find out, and what it lacks."""

    name: str
    healthy: bool
    latency_ms: float
    details: str = ""

    def to_dict(self) -> JSONDict:
        """Return the fields as JSON values."""
        return attrs.asdict(self)
