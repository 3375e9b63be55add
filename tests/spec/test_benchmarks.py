"""The calls and commands of the specification of benchmarks. They must keep working.

contrib/rerun/tests covers `RerunArtifactLogger.log_benchmark_report`, which needs Rerun.
"""

import json

import pytest

from support.spec import (
    Checkout,
    assert_has_keys,
    assert_provenance,
    assert_run_directory,
    csv_rows,
    file_digest,
    read_json,
)
from worldforge import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    BenchmarkInputs,
    ProviderBenchmarkHarness,
)
from worldforge.benchmark_presets import BenchmarkPreset
from worldforge.testing.runtime_profiles import provider_profile_skip_reason

PREDICT = "benchmark --provider mock --operation predict"
EMBED = "benchmark --provider mock --operation embed"
BUDGET_FILE, INPUT_FILE = "examples/benchmark-budget.json", "examples/benchmark-inputs.json"
MODEL_INPUTS = {
    "score_info": {"pixels": [[[[0.5]]]], "goal": [[[0.2, 0.5, 0.1]]], "action": [[[0.0] * 3]]},
    "score_action_candidates": [[[[0.1, 0.5, 0.1]], [[0.2, 0.5, 0.1]]]],
    "policy_info": {
        "observation": {"state": {"cube": [0.1, 0.5, 0.1]}, "language": "push the cube"},
        "mode": "select_action",
    },
}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def predict_run(checkout):
    return checkout.save_run(f"{PREDICT} --iterations 5")


@pytest.fixture(scope="module")
def release_run(checkout):
    return checkout.save_run("benchmark --preset release-evidence --format json")


def successes(results):
    return {result["operation"]: result["success_count"] for result in results}


def test_harness_measures_each_operation(forge):
    harness = ProviderBenchmarkHarness(forge=forge)
    report = harness.run(["mock"], operations=["predict", "embed"], iterations=5, concurrency=2)
    document = json.loads(report.to_json())
    assert successes(document["results"]) == {"predict": 5, "embed": 5}
    assert_provenance(document, "benchmark", "benchmark")
    for part in ("| mock | predict |", "| mock | embed |", "Claim boundary", "Metric semantics"):
        assert part in report.to_markdown()


def test_harness_sends_given_inputs_to_score_and_policy_providers(forge):
    received = {}

    class Scorer:
        name, profile = "leworldmodel", None

        def score_actions(self, *, info, action_candidates):
            received.update(score_info=info, score_action_candidates=action_candidates)
            return ActionScoreResult(self.name, [0.1, 0.0], best_index=1)

    class Policy:
        name, profile = "lerobot", None

        def select_actions(self, *, info):
            received.update(policy_info=info)
            return ActionPolicyResult(self.name, [Action.move_to(0.2, 0.5, 0.1)])

    forge.register(Scorer())
    forge.register(Policy())
    report = ProviderBenchmarkHarness(forge=forge).run(
        ["leworldmodel", "lerobot"], iterations=3, inputs=BenchmarkInputs(**MODEL_INPUTS)
    )
    assert successes(report.to_dict()["results"]) == {"score": 3, "policy": 3}
    assert received == MODEL_INPUTS


@pytest.mark.parametrize(
    ("command", "operations"),
    [
        ("benchmark --provider mock --iterations 5", ["predict", "embed"]),
        (f"{EMBED} --format markdown", ["embed"]),
        (f"{PREDICT} --iterations 5", ["predict"]),
        ("benchmark --preset mock-smoke", ["predict", "embed"]),
    ],
)
def test_command_prints_markdown_and_saves_json(checkout, command, operations):
    before = set(checkout.workspace.glob("reports/*"))
    text = checkout.output(command)
    (saved,) = set(checkout.workspace.glob("reports/benchmark-*.json")) - before
    assert successes(read_json(saved)["results"]) == dict.fromkeys(operations, 5)
    assert all(f"| mock | {operation} | 5/5 |" in text for operation in operations)


def test_json_report_has_counts_latencies_and_provenance(checkout):
    report = checkout.json(PREDICT)
    (result,) = report["results"]
    assert (result["error_count"], result["retry_count"]) == (0, 0)
    assert min(result["total_time_ms"], result["throughput_per_second"]) > 0
    low, mean, p50, p95, high = (
        result[f"{name}_latency_ms"] for name in ("min", "average", "p50", "p95", "max")
    )
    assert low <= mean <= high
    assert 0 < low <= p50 <= p95 <= high
    assert_provenance(report, "benchmark", "benchmark")
    provenance, (events,) = report["provenance"], result["operation_metrics"]["events"]
    assert provenance["event_count"] == events["request_count"] == result["success_count"]
    assert provenance["command"] == f"worldforge {PREDICT} --format json".split()
    assert provenance["capabilities"] == ["predict"]


def test_example_input_file_is_recorded_with_its_digest(checkout):
    metadata = checkout.json(f"{EMBED} --input-file {INPUT_FILE}")["run_metadata"]
    assert f"sha256:{metadata['input_file']['sha256']}" == file_digest(checkout.folder / INPUT_FILE)


@pytest.mark.parametrize("has_metadata", [True, False])
def test_input_file_holds_fields_directly_or_under_inputs(checkout, has_metadata):
    move = {"target": {"x": 0.1, "y": 0.5, "z": 0.2}, "speed": 1.0}
    inputs = MODEL_INPUTS | {
        "prediction_action": {"type": "move_to", "parameters": move},
        "prediction_steps": 3,
    }
    if has_metadata:
        inputs["embedding_text"] = "a cube"
    content = {"metadata": {"run": "nightly"}, "inputs": inputs} if has_metadata else inputs
    (checkout.folder / "inputs.json").write_text(json.dumps(content))
    report = checkout.json("benchmark --provider mock --input-file inputs.json")
    defaults = {"embedding_text": BenchmarkInputs().embedding_text}
    assert report["run_metadata"]["inputs"] == defaults | inputs


def test_run_workspace_keeps_reports_and_the_budget_verdict(predict_run, release_run):
    assert_run_directory(predict_run)
    assert read_json(release_run / "results/summary.json")["budget_passed"] is True


def test_met_budget_prints_benchmark_and_gate(checkout):
    printed = checkout.json(f"{PREDICT} --iterations 5 --budget-file {BUDGET_FILE}")
    assert printed["gate"]["passed"] is True
    report, path = printed["benchmark"], checkout.folder / BUDGET_FILE
    assert report["provenance"]["budget_file"] == {
        "path": BUDGET_FILE,
        "sha256": file_digest(path),
        "metadata": read_json(path)["metadata"],
    }
    assert f"sha256:{report['run_metadata']['budget_file']['sha256']}" == file_digest(path)


def test_violated_budget_prints_violations_and_exits_1(checkout):
    met = {"min_success_rate": 1.0, "max_error_count": 0, "max_retry_count": 0}
    impossible = {
        "max_average_latency_ms": 0.0,
        "max_p95_latency_ms": 0.0,
        "min_throughput_per_second": 1e12,
    }
    budgets = [{"provider": "mock", "operation": "predict"} | met, impossible]
    budgets.append({"operation": "embed"} | met)
    (checkout.folder / "strict.json").write_text(json.dumps({"budgets": budgets}))
    command = f"{PREDICT} --budget-file strict.json"
    rows = csv_rows(checkout.output(f"{command} --format csv", exit_code=1))
    assert_has_keys(rows[0], "provider operation metric observed threshold budget_selector")
    assert {row["metric"] for row in rows} == {
        "average_latency_ms",
        "p95_latency_ms",
        "throughput_per_second",
        "matching_results",
    }
    text = checkout.output(command, exit_code=1)
    assert "# Benchmark Report" in text
    assert "# Benchmark Gate Report" in text


def test_calibration_writes_a_candidate_and_keeps_the_current_budget(checkout, release_run):
    preset = checkout.json("benchmark --show-preset release-evidence")
    current, budget = checkout.folder / "current.json", json.dumps(preset["budget_payload"])
    current.write_text(budget)
    (report,) = checkout.workspace.glob(f"reports/benchmark-*-{release_run.name}.json")
    output = checkout.workspace / "benchmark-calibration/candidate"
    checkout.output(
        f"calibrate --report {report} --current-budget {current} --output {output} "
        "--machine-class laptop"
    )
    assert current.read_text() == budget
    calibration = read_json(output / "budget-calibration.json")
    for context in calibration["baseline_context"]:
        assert_has_keys(context, "python_version command provider operation input_fixture_digest")
        assert (context["machine_class"], context["sample_count"]) == ("laptop", 10)
        assert context["source_report_digest"] == file_digest(report)
    assert len(calibration["baseline_context"]) == 2
    assert calibration["diffs"]
    for row in calibration["diffs"]:
        assert_has_keys(row, "provider operation old_threshold candidate_threshold")
        assert_has_keys(row, "observed_baseline rationale")
    assert file_digest(report) in (output / "budget-calibration.md").read_text()
    # The candidate must load. A busy machine may well miss its limits.
    done = checkout.run(f"{PREDICT} --format json --budget-file {output}/candidate-budgets.json")
    assert json.loads(done.stdout)["gate"]["budget_count"] == 2


def test_core_performance_times_five_operations(checkout):
    output = ".worldforge/core-performance/core-performance.json"
    done = checkout.run(
        f"core-performance --workspace-dir .worldforge/core-performance --output {output}"
    )
    report = read_json(checkout.folder / output)
    assert [row["name"] for row in report["results"]] == [
        "world_persistence",
        "benchmark_fixture_loading",
        "provider_catalog_diagnostics",
        "evidence_bundle_creation",
        "report_rendering",
    ]
    assert all((checkout.folder / row["artifact_path"]).exists() for row in report["results"])
    # Tests do not measure speed, so the verdict only has to agree with the figures.
    passed = all(row["duration_ms"] <= row["budget_ms"] for row in report["results"])
    assert (report["passed"], done.returncode) == (passed, 0 if passed else 1)


def test_presets_are_listed_and_shown(checkout):
    table = checkout.output("benchmark --list-presets").replace(" ", "").splitlines()
    rows = {cells[1]: (*cells[3:6], cells[-2]) for cells in (row.split("|") for row in table[2:])}
    robots = "leworldmodel+lerobot+gr00t"
    assert rows == {
        "mock-smoke": ("mock", "predict+embed", "5", "fail-on-violation"),
        "parser-overhead": ("mock", "predict+embed", "20", "fail-on-violation"),
        "prepared-host": (robots, "score+policy", "3", "skip-when-env-missing"),
        "release-evidence": ("mock", "predict+embed", "10", "fail-on-violation"),
    }
    shown = checkout.output("benchmark --show-preset release-evidence")
    assert "budget-release-evidence.json" in shown


def test_preset_overrides_the_workload_flags(checkout):
    printed = checkout.json(
        "benchmark --preset parser-overhead --provider mujoco --operation embed --iterations 1 "
        f"--concurrency 3 --input-file {INPUT_FILE} --budget-file {BUDGET_FILE}"
    )
    metadata = printed["benchmark"]["run_metadata"]
    assert successes(printed["benchmark"]["results"]) == {"predict": 20, "embed": 20}
    assert (metadata["providers"], metadata["concurrency"]) == (["mock"], 1)
    assert metadata["input_file"]["path"] != INPUT_FILE
    assert metadata["budget_file"]["path"] != BUDGET_FILE


def test_preset_without_a_configured_runtime_is_skipped_and_exits_0(checkout, monkeypatch):
    printed = checkout.json("benchmark --preset prepared-host")
    assert printed["status"] == "skipped"
    assert {skip["reason_code"] for skip in printed["skipped"]} == {"missing_environment"}
    assert provider_profile_skip_reason("lerobot") in printed["reason"]
    monkeypatch.setenv("LEROBOT_POLICY_PATH", "checkpoint")
    assert provider_profile_skip_reason("lerobot") is None


def test_preset_is_frozen():
    preset = BenchmarkPreset(
        name="own",
        title="Own",
        summary="One call.",
        category="release",
        providers=("mock",),
        operations=("embed",),
        iterations=1,
    )
    with pytest.raises(AttributeError):
        preset.iterations = 2
