"""WorldForge Host: evaluate world models and robot policies on an auditable event log.

The names here are the whole public API, for scripts and plugins alike. The modules below this
package are not part of it.
"""

from event_store import BrokenChainError, LogError
from worldforge_host.api.evaluation_report import EvaluationFailureGallery, EvaluationReport
from worldforge_host.api.replays import replay
from worldforge_host.api.suites import EvaluationSuite
from worldforge_host.discovery.hookspecs import hookimpl
from worldforge_host.evaluation.scenarios import EvaluationContext, EvaluationScenario
from worldforge_host.inputs.datasets import (
    DatasetManifest,
    load_dataset_manifest,
    parse_dataset_manifest,
)
from worldforge_host.model.actions import Action
from worldforge_host.model.errors import (
    ProviderBudgetExceededError,
    ProviderError,
    WorldForgeError,
    WorldStateError,
)
from worldforge_host.model.geometry import BBox, Pose, Position, Rotation
from worldforge_host.model.goals import StructuredGoal
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.outcomes import (
    EvaluationResult,
    EvaluationScenarioOutcome,
    ProviderSummary,
)
from worldforge_host.model.profiles import ProviderCapabilities, ProviderHealth, ProviderProfileSpec
from worldforge_host.model.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)
from worldforge_host.model.scene import SceneObject, ScenePhysics
from worldforge_host.model.version import __version__
from worldforge_host.projections.gallery import EvaluationFailureCase
from worldforge_host.providers.base import BaseProvider
from worldforge_host.providers.protocols import Cost, Embedder, Policy, Predictor, RunnableModel
from worldforge_host.recording.events import ProviderEvent
from worldforge_host.worlds.forge import WorldForge
from worldforge_host.worlds.plans import Plan
from worldforge_host.worlds.world import PlanExecution, Prediction, World

__all__ = [
    "Action",
    "ActionPolicyResult",
    "ActionScoreResult",
    "BBox",
    "BaseProvider",
    "BrokenChainError",
    "Cost",
    "DatasetManifest",
    "Embedder",
    "EmbeddingResult",
    "EvaluationContext",
    "EvaluationFailureCase",
    "EvaluationFailureGallery",
    "EvaluationReport",
    "EvaluationResult",
    "EvaluationScenario",
    "EvaluationScenarioOutcome",
    "EvaluationSuite",
    "JSONDict",
    "LogError",
    "Plan",
    "PlanExecution",
    "Policy",
    "Pose",
    "Position",
    "Prediction",
    "PredictionPayload",
    "Predictor",
    "ProviderBudgetExceededError",
    "ProviderCapabilities",
    "ProviderError",
    "ProviderEvent",
    "ProviderHealth",
    "ProviderProfileSpec",
    "ProviderSummary",
    "Rotation",
    "RunnableModel",
    "SceneObject",
    "ScenePhysics",
    "StructuredGoal",
    "World",
    "WorldForge",
    "WorldForgeError",
    "WorldStateError",
    "__version__",
    "hookimpl",
    "load_dataset_manifest",
    "parse_dataset_manifest",
    "replay",
]
