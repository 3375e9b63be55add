"""The public surface. A released name never goes away, so adding one is a decision."""

import importlib
import re
from ast import literal_eval

import pytest

import worldforge
import worldforge_host
import worldforge_host.reading
import worldforge_host.testing
from support.commands import REPOSITORY

MODELS = """Action ActionPolicyResult ActionScoreResult BBox EmbeddingResult Pose Position Rotation
    ProviderCapabilities ProviderEvent ProviderHealth SceneObject StructuredGoal WorldForgeError
    WorldStateError"""
BASE = "BaseProvider PredictionPayload ProviderError ProviderProfileSpec"
ALSO_AT_THE_TOP = {
    "benchmark": """BenchmarkBudget BenchmarkGateReport BenchmarkGateViolation BenchmarkInputs
        BenchmarkReport BenchmarkResult ProviderBenchmarkHarness load_benchmark_budgets
        load_benchmark_inputs run_benchmark""",
    "capabilities": "Cost Embedder Policy Predictor RunnableModel",
    "dataset_manifests": "DatasetManifest load_dataset_manifest parse_dataset_manifest",
    "evaluation": """EvaluationContext EvaluationFailureCase EvaluationFailureGallery
        EvaluationReport EvaluationResult EvaluationScenario EvaluationScenarioOutcome
        EvaluationSuite ProviderSummary""",
}
TOP = "Plan PlanExecution Prediction ProviderBudgetExceededError World WorldForge __version__"
NAMES_OF_0_5 = {
    "worldforge": " ".join([TOP, MODELS, *ALSO_AT_THE_TOP.values()]),
    "worldforge.models": f"{MODELS} JSONDict",
    "worldforge.providers": f"{BASE} ProviderBudgetExceededError ProviderEvent",
    "worldforge.providers.base": BASE,
    "worldforge.benchmark_presets": """BenchmarkPreset get_preset list_preset_names list_presets
        load_preset_budgets load_preset_inputs""",
    "worldforge.testing.runtime_profiles": "provider_profile_skip_reason",
    **{f"worldforge.{module}": names for module, names in ALSO_AT_THE_TOP.items()},
}
ALIASES = """EvalReport EvalResult EvalScenario EvalSuite PhysicsEval PhysicsEvaluationSuite
    PlanningEval PlanningEvaluationSuite"""
PROFILES = "CAPABILITY_NAMES ProviderInfo ProviderLifecycleResult ProviderProfile"
ENTRY_POINTS = "ENTRY_POINT_DISABLE_ENV_VAR ENTRY_POINT_GROUP EntryPointDiscoveryReport"
CONTRACT = """ProviderContractReport assert_provider_contract sample_contract_action
    sample_contract_policy_info sample_contract_world_state"""
ONLY_IN_0_5 = {
    "worldforge": f"""{ALIASES} {PROFILES} {ENTRY_POINTS} DATASET_MANIFEST_SCHEMA_VERSION
        PROVENANCE_SCHEMA_VERSION ProvenanceEnvelope list_eval_suites run_eval""",
    "worldforge.benchmark": "BENCHMARKABLE_OPERATIONS",
    "worldforge.dataset_manifests": "DATASET_MANIFEST_SCHEMA_VERSION",
    "worldforge.evaluation": ALIASES,
    "worldforge.evaluation.suites": f"{ALIASES} {ALSO_AT_THE_TOP['evaluation']}",
    "worldforge.framework": """Plan PlanExecution Prediction SCHEMA_VERSION World WorldForge
        list_eval_suites run_eval""",
    "worldforge.models": PROFILES,
    "worldforge.provenance": "PROVENANCE_SCHEMA_VERSION ProvenanceEnvelope digest_payload",
    "worldforge.providers": f"{ENTRY_POINTS} MockProvider RemoteProvider",
    "worldforge.providers.base": "RemoteProvider",
    "worldforge.providers.mock": "MockProvider",
    "worldforge.testing": f"{CONTRACT} provider_profile_skip_reason",
    "worldforge.testing.providers": CONTRACT,
}
NEW_NAMES = """evaluate DemoReport DriftReport RolloutResult RolloutSpec
    BrokenChainError Checkpoint checked_array LogError ScenePhysics hookimpl replay
    load_reference Metric seconds_left InputMapping MappingOptions ModelInput
    EnvironmentFailedError EpisodeResult describe_space prepare_rendering run_episode step_limit"""
PLUGIN_NAMES = {
    "worldforge_dask": "register_executors",
    "worldforge_provider_gr00t": "Gr00tProvider",
    "worldforge_provider_lerobot": "LeRobotProvider",
    "worldforge_provider_leworldmodel": "LeWorldModelProvider",
    "worldforge_provider_mujoco": "MujocoProvider",
    "worldforge_provider_onnx": "OnnxProvider",
    "worldforge_rerun": "RerunArtifactLogger RerunRecordingConfig RerunSession",
    "worldforge_suite_dynamics": "dynamics_suite",
    "worldforge_suite_metaworld": "Expert MT10Suite MT50Suite",
    "worldforge_suite_standard": "ControlSuite CopyModel ImitationSuite MpcSuite "
    "PredictionSuite RandomPolicy",
    "worldforge_viewer": "register_commands",
    "worldforge_suite_pusht": "Planner RandomProvider control_suite ranking_suite",
}


@pytest.mark.parametrize("module", NAMES_OF_0_5)
def test_each_name_of_0_5_is_the_hosts(module):
    imported = importlib.import_module(module)
    for name in NAMES_OF_0_5[module].split():
        assert getattr(imported, name) is getattr(worldforge_host, name)


def test_the_host_publishes_these_names_and_no_others():
    assert set(worldforge_host.__all__) == set(
        " ".join([NEW_NAMES, *NAMES_OF_0_5.values()]).split()
    )


@pytest.mark.parametrize("module", ONLY_IN_0_5)
def test_the_names_that_only_0_5_has_stay(module):
    assert set(ONLY_IN_0_5[module].split()) <= set(importlib.import_module(module).__all__)


def test_the_mock_is_where_0_5_has_it():
    assert worldforge.providers.MockProvider("twin").embed(text="a").provider == "twin"


def test_the_rerun_names_say_what_to_install():
    with pytest.raises(worldforge.WorldForgeError, match="worldforge-rerun"):
        from worldforge import RerunSession  # noqa: F401


def test_the_testing_module_publishes_these_names_and_no_others():
    assert worldforge_host.testing.__all__ == ["CheckResult", "assert_conforms", "check_provider"]


def test_the_reading_module_publishes_these_names_and_no_others():
    names = """Call Comparison Episode Finding LargeArray Log Pair Recording Run RunEntry Signature
        Table TableRow UnknownRunError Verdict figure"""
    assert worldforge_host.reading.__all__ == names.split()


@pytest.mark.parametrize("package", PLUGIN_NAMES)
def test_a_plugin_publishes_these_names_and_no_others(package):
    (source,) = REPOSITORY.glob(f"*/*/{package}/__init__.py")  # Not all are installed here.
    (listed,) = re.findall(r"^__all__ = (\[.*?\])", source.read_text(), re.M | re.S)
    assert literal_eval(listed) == PLUGIN_NAMES[package].split()


def test_plugins_import_only_the_public_names():
    sources = [*REPOSITORY.glob("plugins/*/worldforge*/**/*.py")]
    # `worldforge` is no plugin: it ships in the host's wheel.
    sources += REPOSITORY.glob("contrib/*/worldforge_*/**/*.py")
    internal = re.compile(r"(from|import) (worldforge_host\.|event_store)")
    assert len(sources) > 50
    assert [file for file in sources if internal.search(file.read_text("utf-8"))] == []
