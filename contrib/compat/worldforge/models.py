"""Values and errors, where WorldForge 0.5 has them."""

import attrs

from worldforge._retired import attribute_errors
from worldforge_host import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    BBox,
    EmbeddingResult,
    JSONDict,
    Pose,
    Position,
    ProviderCapabilities,
    ProviderEvent,
    ProviderHealth,
    Rotation,
    SceneObject,
    StructuredGoal,
    WorldForgeError,
    WorldStateError,
)
from worldforge_host.providers.profiles import ProviderProfile

__all__ = [
    "CAPABILITY_NAMES",
    "Action",
    "ActionPolicyResult",
    "ActionScoreResult",
    "BBox",
    "EmbeddingResult",
    "JSONDict",
    "Pose",
    "Position",
    "ProviderCapabilities",
    "ProviderEvent",
    "ProviderHealth",
    "ProviderInfo",
    "ProviderLifecycleResult",
    "ProviderProfile",
    "Rotation",
    "SceneObject",
    "StructuredGoal",
    "WorldForgeError",
    "WorldStateError",
]
__getattr__ = attribute_errors(__name__)

CAPABILITY_NAMES = tuple(ProviderCapabilities().to_dict())
ProviderInfo = ProviderProfile


@attrs.define
class ProviderLifecycleResult:
    """What 0.5's `preflight`, `warmup` and `teardown` return. The host reads none of it."""

    provider: str
    hook: str
    status: str
    ready: bool
    latency_ms: float
    details: str = ""
    skip_reason: str = ""
    evidence: JSONDict = attrs.Factory(dict)

    def to_dict(self) -> JSONDict:
        """Return the fields as JSON values."""
        return attrs.asdict(self)
