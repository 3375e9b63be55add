"""The public surface. A released name never goes away, so adding one is a decision."""

import importlib
import re
from ast import literal_eval

import pytest
from typer.main import get_command

import worldforge
import worldforge_host
import worldforge_host.testing
from support.commands import REPOSITORY
from worldforge_host.cli.main import build_app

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
NEW_NAMES = "BrokenChainError Checkpoint checked_array LogError ScenePhysics hookimpl replay"
PLUGIN_NAMES = {
    "worldforge_dask": "register_executors",
    "worldforge_provider_gr00t": "Gr00tProvider",
    "worldforge_provider_lerobot": "LeRobotProvider",
    "worldforge_provider_leworldmodel": "LeWorldModelProvider",
    "worldforge_provider_mujoco": "MujocoProvider",
    "worldforge_provider_onnx": "OnnxProvider",
    "worldforge_rerun": "RerunArtifactLogger RerunRecordingConfig RerunSession",
    "worldforge_suite_dynamics": "dynamics_suite",
    "worldforge_suite_pusht": "Planner RandomProvider control_suite ranking_suite",
}
FLAGS = {
    "wf": "version debug",
    "eval": """suite provider option format WORKSPACE dataset-manifest seed episodes workers
        executor scheduler record timeout check state-dir""",
    "benchmark": """provider operation iterations concurrency warmup input-file budget-file preset
        list-presets show-preset paired pairs seed check option timeout format WORKSPACE
        state-dir""",
    "gate": "budget-file format WORKSPACE",
    "calibrate": """report current-budget output headroom-ratio machine-class rationale overwrite
        WORKSPACE""",
    "replay": "format output WORKSPACE",
    "resume": "suite provider option workers executor scheduler check format WORKSPACE",
    "rescore": "suite option check format WORKSPACE",
    "drift": "provider option from atol rtol ignore check timeout format WORKSPACE",
    "evidence": "run-id output overwrite no-fixture-digests WORKSPACE",
    "verify": "bundle report WORKSPACE",
    "query": "format no-verify WORKSPACE",
    "events": "kind provider operation scenario episode phase seq blobs WORKSPACE",
    "backup": "WORKSPACE",
    "core-performance": "workspace workspace-dir output budget-file",
    "demo": "workspace workspace-dir format overwrite",
    "runs": "",
    "runs list": "WORKSPACE format",
    "runs show": "WORKSPACE format",
    "runs compare": "mode tolerance check format output WORKSPACE",
    "runs bundle": "output overwrite format WORKSPACE",
    "runs import": "WORKSPACE",
    "plugins": "format",
    "plugins new": "capability host output",
    "plugins check": "option live input-file timeout format WORKSPACE",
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


def test_the_mock_is_where_0_5_has_it():
    assert worldforge.providers.MockProvider("twin").embed(text="a").provider == "twin"


def test_the_rerun_names_say_what_to_install():
    with pytest.raises(worldforge.WorldForgeError, match="worldforge-rerun"):
        from worldforge import RerunSession  # noqa: F401


def test_the_testing_module_publishes_these_names_and_no_others():
    assert worldforge_host.testing.__all__ == ["CheckResult", "assert_conforms", "check_provider"]


@pytest.mark.parametrize("package", PLUGIN_NAMES)
def test_a_plugin_publishes_these_names_and_no_others(package):
    (source,) = REPOSITORY.glob(f"*/*/{package}/__init__.py")  # Not all are installed here.
    (listed,) = re.findall(r"^__all__ = (\[.*?\])", source.read_text(), re.M | re.S)
    assert literal_eval(listed) == PLUGIN_NAMES[package].split()


def test_plugins_import_only_the_public_names():
    sources = [*REPOSITORY.glob("plugins/*/worldforge*/**/*.py")]
    sources += REPOSITORY.glob("contrib/*/worldforge*/**/*.py")
    internal = re.compile(r"(from|import) (worldforge_host\.|event_store)")
    assert len(sources) > 50
    assert [each for each in sources if internal.search(each.read_text("utf-8"))] == []


def test_the_commands_have_these_flags_and_no_others():
    def flags_of(command, name):
        flags = {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        yield name, flags
        for member, subcommand in getattr(command, "commands", {}).items():
            yield from flags_of(subcommand, f"{name} {member}".removeprefix("wf "))

    workspace = "workspace workspace-dir run-workspace"
    assert dict(flags_of(get_command(build_app([])), "wf")) == {
        name: {f"--{flag}" for flag in flags.replace("WORKSPACE", workspace).split()}
        for name, flags in FLAGS.items()
    }
