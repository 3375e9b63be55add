"""What a provider says about itself."""

from typing import Annotated, Any

import attrs

from worldforge_host.model import checks
from worldforge_host.model.checks import checked, optional
from worldforge_host.model.json_values import JSONDict

OPERATIONS = ("predict", "embed", "score", "policy")
RETIRED_OPERATIONS = ("generate", "transfer", "reason")


@attrs.frozen(field_transformer=checked)
class ProviderCapabilities:
    """`generate`, `reason`, `plan` and `transfer` are accepted for 0.5's sake and never called."""

    predict: Annotated[bool, checks.flag] = False
    generate: Annotated[bool, checks.flag] = False
    reason: Annotated[bool, checks.flag] = False
    embed: Annotated[bool, checks.flag] = False
    plan: Annotated[bool, checks.flag] = False
    transfer: Annotated[bool, checks.flag] = False
    score: Annotated[bool, checks.flag] = False
    policy: Annotated[bool, checks.flag] = False

    def supports(self, capability: str) -> bool:
        return self.to_dict()[capability_name(capability, "capability")]

    def enabled_names(self) -> list[str]:
        return [name for name, enabled in self.to_dict().items() if enabled]

    def to_dict(self) -> dict[str, bool]:
        return attrs.asdict(self)


def operation_name(value: Any, name: str) -> str:
    if value not in OPERATIONS:
        checks.refuse(name, f"one of {', '.join(OPERATIONS)}", value)
    return str(value)


def capability_name(value: Any, name: str) -> str:
    if checks.text(value, name) not in attrs.fields_dict(ProviderCapabilities):
        checks.refuse(name, f"one of {', '.join(OPERATIONS)}", value)
    return str(value)


@attrs.frozen(field_transformer=checked)
class ProviderProfileSpec:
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

    def to_dict(self) -> JSONDict:
        values = attrs.asdict(self)
        return {key: list(item) if type(item) is tuple else item for key, item in values.items()}


@attrs.frozen
class ProviderHealth:
    name: str
    healthy: bool
    latency_ms: float
    details: str = ""

    def to_dict(self) -> JSONDict:
        return attrs.asdict(self)
