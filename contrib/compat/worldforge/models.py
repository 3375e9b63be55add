"""Values and errors."""

from worldforge_host import (
    Action as Action,
    ActionPolicyResult as ActionPolicyResult,
    ActionScoreResult as ActionScoreResult,
    BBox as BBox,
    EmbeddingResult as EmbeddingResult,
    JSONDict as JSONDict,
    Pose as Pose,
    Position as Position,
    ProviderCapabilities as ProviderCapabilities,
    ProviderEvent as ProviderEvent,
    ProviderHealth as ProviderHealth,
    Rotation as Rotation,
    SceneObject as SceneObject,
    StructuredGoal as StructuredGoal,
    WorldForgeError as WorldForgeError,
    WorldStateError as WorldStateError,
)
