from .benchmark.budgets import (
    BenchmarkBudget as BenchmarkBudget,
    BenchmarkGateViolation as BenchmarkGateViolation,
    BenchmarkResult as BenchmarkResult,
)
from .benchmark.files import (
    load_benchmark_budgets as load_benchmark_budgets,
    load_benchmark_inputs as load_benchmark_inputs,
)
from .benchmark.gate import BenchmarkGateReport as BenchmarkGateReport
from .benchmark.harness import (
    ProviderBenchmarkHarness as ProviderBenchmarkHarness,
    run_benchmark as run_benchmark,
)
from .benchmark.preset_loading import (
    get_preset as get_preset,
    list_presets as list_presets,
    load_preset_budgets as load_preset_budgets,
    load_preset_inputs as load_preset_inputs,
)
from .benchmark.presets import (
    BenchmarkPreset as BenchmarkPreset,
    provider_profile_skip_reason as provider_profile_skip_reason,
)
from .benchmark.report import BenchmarkReport as BenchmarkReport
from .boxes.goals import StructuredGoal as StructuredGoal
from .boxes.objects import SceneObject as SceneObject, ScenePhysics as ScenePhysics
from .boxes.plans import Plan as Plan
from .boxes.world import PlanExecution as PlanExecution, Prediction as Prediction, World as World
from .core.actions import Action as Action
from .core.arrays import checked_array as checked_array
from .core.errors import (
    EnvironmentFailedError as EnvironmentFailedError,
    ProviderBudgetExceededError as ProviderBudgetExceededError,
    ProviderError as ProviderError,
    WorldForgeError as WorldForgeError,
    WorldStateError as WorldStateError,
)
from .core.geometry import BBox as BBox, Pose as Pose, Position as Position, Rotation as Rotation
from .core.json_values import JSONDict as JSONDict
from .core.version import __version__ as __version__
from .kinds import replay as replay
from .log import BrokenChainError as BrokenChainError, LogError as LogError
from .log.observers import ProviderEvent as ProviderEvent
from .plugins.entries import load_reference as load_reference
from .plugins.hookspecs import hookimpl as hookimpl
from .portable.time_limits import seconds_left as seconds_left
from .providers.base import BaseProvider as BaseProvider
from .providers.benchmark_inputs import BenchmarkInputs as BenchmarkInputs
from .providers.checkpoints import Checkpoint as Checkpoint
from .providers.forge import WorldForge as WorldForge
from .providers.mapping.input_mapping import InputMapping as InputMapping
from .providers.mapping.matching import ModelInput as ModelInput
from .providers.mapping.options import MappingOptions as MappingOptions
from .providers.profiles import (
    ProviderCapabilities as ProviderCapabilities,
    ProviderHealth as ProviderHealth,
    ProviderProfileSpec as ProviderProfileSpec,
)
from .providers.protocols import (
    Cost as Cost,
    Embedder as Embedder,
    Policy as Policy,
    Predictor as Predictor,
)
from .providers.results import (
    ActionPolicyResult as ActionPolicyResult,
    ActionScoreResult as ActionScoreResult,
    EmbeddingResult as EmbeddingResult,
    PredictionPayload as PredictionPayload,
)
from .providers.rollouts import RolloutResult as RolloutResult, RolloutSpec as RolloutSpec
from .results.demo_report import DemoReport as DemoReport
from .results.drift_report import DriftReport as DriftReport
from .results.gallery import (
    EvaluationFailureCase as EvaluationFailureCase,
    EvaluationFailureGallery as EvaluationFailureGallery,
)
from .results.report import EvaluationReport as EvaluationReport
from .results.summaries import ProviderSummary as ProviderSummary
from .running.evaluate import evaluate as evaluate
from .running.loop import (
    EpisodeResult as EpisodeResult,
    run_episode as run_episode,
)
from .running.simulators import step_limit as step_limit
from .running.spaces import describe_space as describe_space
from .running.sweep_report import SweepReport as SweepReport
from .sim_to_real.report import AgreementReport as AgreementReport, agreement as agreement
from .suites.manifests import (
    DatasetManifest as DatasetManifest,
    load_dataset_manifest as load_dataset_manifest,
    parse_dataset_manifest as parse_dataset_manifest,
)
from .suites.metrics import Metric as Metric
from .suites.outcomes import (
    EvaluationResult as EvaluationResult,
    EvaluationScenarioOutcome as EvaluationScenarioOutcome,
)
from .suites.scenarios import (
    EvaluationContext as EvaluationContext,
    EvaluationScenario as EvaluationScenario,
)
from .suites.suite import EvaluationSuite as EvaluationSuite
from .suites.videos import prepare_rendering as prepare_rendering
