"""Values and errors, where WorldForge 0.5 has them."""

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

__all__ = [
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
    "Rotation",
    "SceneObject",
    "StructuredGoal",
    "WorldForgeError",
    "WorldStateError",
]
