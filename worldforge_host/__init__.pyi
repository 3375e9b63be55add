from .api.benchmark_report import BenchmarkReport as BenchmarkReport
from .api.errors import BrokenChainError as BrokenChainError, LogError as LogError
from .api.evaluation_report import (
    EvaluationFailureGallery as EvaluationFailureGallery,
    EvaluationReport as EvaluationReport,
)
from .api.gate_report import BenchmarkGateReport as BenchmarkGateReport
from .api.harness import (
    ProviderBenchmarkHarness as ProviderBenchmarkHarness,
    run_benchmark as run_benchmark,
)
from .api.presets import (
    get_preset as get_preset,
    list_preset_names as list_preset_names,
    list_presets as list_presets,
    load_preset_budgets as load_preset_budgets,
    load_preset_inputs as load_preset_inputs,
)
from .api.replays import replay as replay
from .api.suites import EvaluationSuite as EvaluationSuite
from .discovery.hookspecs import hookimpl as hookimpl
from .evaluation.scenarios import (
    EvaluationContext as EvaluationContext,
    EvaluationScenario as EvaluationScenario,
)
from .inputs.benchmark_files import (
    load_benchmark_budgets as load_benchmark_budgets,
    load_benchmark_inputs as load_benchmark_inputs,
)
from .inputs.datasets import (
    DatasetManifest as DatasetManifest,
    load_dataset_manifest as load_dataset_manifest,
    parse_dataset_manifest as parse_dataset_manifest,
)
from .model.actions import Action as Action
from .model.arrays import checked_array as checked_array
from .model.benchmark_inputs import BenchmarkInputs as BenchmarkInputs
from .model.budgets import (
    BenchmarkBudget as BenchmarkBudget,
    BenchmarkGateViolation as BenchmarkGateViolation,
)
from .model.errors import (
    ProviderBudgetExceededError as ProviderBudgetExceededError,
    ProviderError as ProviderError,
    WorldForgeError as WorldForgeError,
    WorldStateError as WorldStateError,
)
from .model.geometry import BBox as BBox, Pose as Pose, Position as Position, Rotation as Rotation
from .model.goals import StructuredGoal as StructuredGoal
from .model.json_values import JSONDict as JSONDict
from .model.measurements import BenchmarkResult as BenchmarkResult
from .model.outcomes import (
    EvaluationResult as EvaluationResult,
    EvaluationScenarioOutcome as EvaluationScenarioOutcome,
    ProviderSummary as ProviderSummary,
)
from .model.presets import BenchmarkPreset as BenchmarkPreset
from .model.profiles import (
    ProviderCapabilities as ProviderCapabilities,
    ProviderHealth as ProviderHealth,
    ProviderProfileSpec as ProviderProfileSpec,
)
from .model.results import (
    ActionPolicyResult as ActionPolicyResult,
    ActionScoreResult as ActionScoreResult,
    EmbeddingResult as EmbeddingResult,
    PredictionPayload as PredictionPayload,
)
from .model.runtime_profiles import provider_profile_skip_reason as provider_profile_skip_reason
from .model.scene import SceneObject as SceneObject, ScenePhysics as ScenePhysics
from .model.version import __version__ as __version__
from .projections.gallery import EvaluationFailureCase as EvaluationFailureCase
from .providers.base import BaseProvider as BaseProvider
from .providers.checkpoints import Checkpoint as Checkpoint
from .providers.protocols import (
    Cost as Cost,
    Embedder as Embedder,
    Policy as Policy,
    Predictor as Predictor,
    RunnableModel as RunnableModel,
)
from .recording.events import ProviderEvent as ProviderEvent
from .worlds.forge import WorldForge as WorldForge
from .worlds.plans import Plan as Plan
from .worlds.world import PlanExecution as PlanExecution, Prediction as Prediction, World as World
