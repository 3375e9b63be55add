"""The exported names. A released name is a promise, so adding one is a decision."""

import importlib
import re

import pytest

import worldforge_host
from support.commands import REPOSITORY

EXPORTED = {
    "worldforge_host": """Action ActionPolicyResult ActionScoreResult AgreementReport
        BBox BaseProvider agreement
        BenchmarkBudget BenchmarkGateReport BenchmarkGateViolation BenchmarkInputs
        BenchmarkPreset BenchmarkReport BenchmarkResult BrokenChainError Checkpoint Cost
        DatasetManifest DemoReport DriftReport Embedder EmbeddingResult
        EnvironmentFailedError EpisodeResult EvaluationContext EvaluationFailureCase
        EvaluationFailureGallery EvaluationReport EvaluationResult EvaluationScenario
        EvaluationScenarioOutcome EvaluationSuite InputMapping JSONDict LogError
        MappingOptions Metric ModelInput Plan PlanExecution Policy Pose Position
        Prediction PredictionPayload Predictor ProviderBenchmarkHarness
        ProviderBudgetExceededError ProviderCapabilities ProviderError ProviderEvent
        ProviderHealth ProviderProfileSpec ProviderSummary RolloutResult RolloutSpec
        Rotation SceneObject ScenePhysics StructuredGoal SweepReport World
        WorldForge WorldForgeError
        WorldStateError __version__ checked_array describe_space evaluate get_preset
        hookimpl list_presets load_benchmark_budgets load_benchmark_inputs
        load_dataset_manifest load_preset_budgets load_preset_inputs load_reference
        parse_dataset_manifest prepare_rendering provider_profile_skip_reason replay
        run_benchmark run_episode seconds_left step_limit""",
    "worldforge_host.reading": """Agreement Call Comparison Episode Finding LargeArray Log
        OmittedBlobError Pair Recording Run RunEntry Signature Steps Table TableRow
        UnknownRunError Verdict figure""",
    "worldforge_host.testing": "CheckResult assert_conforms check_provider",
}


@pytest.mark.parametrize("module", EXPORTED)
def test_the_host_exports_these_names_and_no_others(module):
    assert set(importlib.import_module(module).__all__) == set(EXPORTED[module].split())


@pytest.mark.parametrize("module", ["", ".evaluation", ".models", ".providers", ".providers.base"])
def test_the_modules_of_0_5_give_the_hosts_own_objects(module):
    names = vars(importlib.import_module(f"worldforge{module}"))
    shared = names.keys() & set(worldforge_host.__all__)
    assert shared
    assert all(names[name] is getattr(worldforge_host, name) for name in shared)


def test_plugins_import_only_the_public_names():
    sources = [*REPOSITORY.glob("[cp]*/*/worldforge*/**/*.py")]
    internal = re.compile(r"(from|import) (worldforge_host\.|event_store)")
    assert len(sources) > 50
    assert [file for file in sources if internal.search(file.read_text("utf-8"))] == []
