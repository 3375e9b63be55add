"""The calls and commands of the specification of evaluations. They must keep working."""

import json
import subprocess
import sys

import pytest

from support.spec import (
    DIGEST,
    EXAMPLES,
    Checkout,
    assert_has_keys,
    assert_provenance,
    assert_run_directory,
    csv_rows,
    file_digest,
    read_json,
)
from worldforge import EmbeddingResult, WorldForgeError
from worldforge.evaluation import (
    EvaluationContext,
    EvaluationResult,
    EvaluationScenario,
    EvaluationSuite,
)

PLANNING = "eval --suite planning --provider mock"
MANIFEST = "examples/dataset-manifests/mock-evaluation-fixtures.json"
CLAIM = "This suite only exercises the harness."


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def planning_run(checkout):
    return checkout.save_run(PLANNING)


@pytest.fixture(scope="module")
def citing_report(checkout):
    return checkout.json(f"{PLANNING} --dataset-manifest {MANIFEST}")


def custom_suite(evaluator):
    scenario = EvaluationScenario.from_callable(
        name="only", description="The only scenario.", evaluator=evaluator
    )
    return EvaluationSuite.custom(
        suite_id="own",
        name="Own",
        suite_version="own:1",
        claim_boundary=CLAIM,
        scenarios=[scenario],
    )


def test_builtin_suite_runs_from_python(forge):
    report = EvaluationSuite.from_builtin("planning").run_report(["mock"], forge=forge)
    assert report.results[0].passed is True
    assert {"object-relocation", "object-neighbor-placement", "object-swap"} <= {
        result.scenario for result in report.results
    }
    assert_provenance(json.loads(report.to_json()), "evaluation", "planning")


@pytest.mark.parametrize("name", ["physics", "planning"])
def test_builtin_suites_refuse_a_provider_without_predict(forge, name):
    class Embedder:
        name, profile = "embedder", None

        def embed(self, *, text):
            return EmbeddingResult(self.name, "length", [float(len(text))])

    forge.register(Embedder())
    with pytest.raises(WorldForgeError, match="predict"):
        EvaluationSuite.from_builtin(name).run_report(["embedder"], forge=forge)


def test_custom_suite_runs_by_its_registered_name(forge):
    def count_objects(context: EvaluationContext):
        count = context.world.object_count
        return context.outcome(score=1.0, passed=count == 0, metrics={"count": count})

    suite = custom_suite(count_objects)
    EvaluationSuite.register("spec-own", lambda: suite, replace=True)
    report = EvaluationSuite.from_registered("spec-own").run_report("mock", forge=forge)
    assert (report.results[0].passed, report.results[0].metrics) == (True, {"count": 0})
    assert report.provenance.suite_version == "own:1"
    assert json.loads(report.to_json())["provenance"]["claim_boundary"] == CLAIM
    assert json.loads(report.artifacts()["failure_gallery.json"])["cases"] == []


@pytest.mark.parametrize(
    "returned",
    [
        {"score": 0.5, "passed": True, "metrics": {"count": 2}},
        EvaluationResult("own", "Own", "only", "mock", 0.5, True, {"count": 2}),
    ],
)
def test_evaluator_may_return_a_dict_or_a_result(forge, returned):
    (result,) = custom_suite(lambda context: returned).run_report("mock", forge=forge).results
    assert (result.score, result.passed, result.metrics) == (0.5, True, {"count": 2})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("score", 1.5),
        ("passed", 1),
        ("metrics", {"tuple": (1, 2)}),
        ("metrics", {"instance": object()}),
        ("metrics", {"infinite": float("inf")}),
        ("metrics", {1: "key"}),
    ],
)
def test_invalid_outcome_raises(forge, field, value):
    fields = {"score": 1.0, "passed": True, "metrics": {}, field: value}
    with pytest.raises(WorldForgeError, match=field):
        custom_suite(lambda context: context.outcome(**fields)).run_report("mock", forge=forge)


def test_failure_gallery_describes_and_redacts_each_failure(forge):
    metrics = {
        "api_key": "hunter2hunter2",
        "link": "https://files.test/clip?X-Amz-Signature=abcdef123456",
        "tensor": [[0.125] * 64] * 64,
    }
    suite = custom_suite(lambda context: context.outcome(score=0.25, passed=False, metrics=metrics))
    report = suite.run_report("mock", forge=forge)
    artifacts = report.artifacts()
    (case,) = json.loads(artifacts["failure_gallery.json"])["cases"]
    assert case["fixture_id"] == "evaluation:own:only"
    assert (case["provider"], case["scenario"], case["score"]) == ("mock", "only", 0.25)
    assert all(case[key] for key in ("expected_contract_notes", "observed_result", "triage_steps"))
    assert case["metrics_preview"].keys() == metrics.keys()
    preview = json.dumps(case["metrics_preview"])
    assert len(preview) < 1000
    for private in ("hunter2", "abcdef123456"):
        assert private not in preview + artifacts["failure_gallery.md"]
    assert report.failure_gallery().to_markdown() == artifacts["failure_gallery.md"]
    assert json.loads(report.to_json())["failure_gallery"]["cases"] == [case]
    assert case["fixture_id"] in artifacts["failure_gallery.md"]
    assert case["fixture_id"] in report.to_markdown()


def test_example_suite_runs_as_a_script():
    script = EXAMPLES / "custom_evaluation_suite.py"
    assert "| mock |" in subprocess.check_output([sys.executable, script], text=True)


def test_demo_writes_every_format_with_one_failure(checkout):
    checkout.output(
        "demo custom-evaluation-suite --workspace-dir .worldforge/demo-showcases --overwrite"
    )
    files = {path.name: path for path in checkout.workspace.glob("demo-showcases/*/*-artifacts/*")}
    assert_has_keys(files, "report.json report.md report.csv report.html")
    assert_has_keys(files, "failure_gallery.json failure_gallery.md walkthrough-summary.json")
    assert len(read_json(files["failure_gallery.json"])["cases"]) == 1


def test_markdown_report_has_both_tables_and_provenance(checkout):
    text = checkout.output("eval --suite physics --provider mock")
    for part in ("average_score", "object-stability", "action-response"):
        assert f"| {part} |" in text
    assert "Claim boundary" in text
    assert "## Provenance" in text


def test_json_report_has_its_keys_and_provenance(checkout):
    report = checkout.json(PLANNING)
    assert_has_keys(report, "suite_id suite provider_summaries results")
    assert "failure_gallery" not in report
    assert_provenance(report, "evaluation", "planning")
    assert report["provenance"]["command"] == f"worldforge {PLANNING} --format json".split()
    assert report["provenance"]["capabilities"] == ["predict"]
    assert report["provenance"]["dataset_manifests"] == []


def test_digests_are_the_same_in_every_run(forge, planning_run):
    saved = read_json(planning_run / "reports/report.json")["provenance"]
    again = EvaluationSuite.from_builtin("planning").run_report("mock", forge=forge).provenance
    assert again.input_digest == saved["input_digest"]
    assert again.result_digest == saved["result_digest"]


def test_csv_has_a_row_for_each_provider_and_scenario(checkout):
    rows = csv_rows(
        checkout.output("eval --suite physics --provider mock --provider mujoco --format csv")
    )
    assert sorted((row["provider"], row["scenario"]) for row in rows) == [
        (provider, scenario)
        for provider in ("mock", "mujoco")
        for scenario in ("action-response", "object-stability")
    ]
    assert all(json.loads(row["metrics_json"]) for row in rows)
    assert "provenance" not in rows[0]


def test_run_workspace_keeps_manifest_reports_and_summary(planning_run):
    assert_run_directory(planning_run)


def test_report_cites_a_dataset_manifest_without_its_entries(citing_report):
    (cited,) = citing_report["provenance"]["dataset_manifests"]
    assert_has_keys(cited, "license privacy safety")
    assert (cited["id"], cited["path"]) == ("mock-evaluation-fixtures", MANIFEST)
    assert DIGEST.fullmatch(cited["sha256"])
    assert cited["entry_count"] == 1
    assert "entries" not in cited


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"sha256": "sha256:" + "0" * 64}, "sha256"),
        ({"path": "../outside.json"}, "path"),
        ({"kind": "remote-reference", "path": None, "uri": "https://files.test/a?sig=1"}, "uri"),
        ({"kind": "host-asset", "path": None}, "asset_id"),
    ],
)
def test_dataset_manifest_with_a_bad_entry_is_refused(checkout, entry, message):
    manifest = read_json(checkout.folder / MANIFEST)
    changed = manifest["entries"][0] | entry
    manifest["entries"] = [{key: value for key, value in changed.items() if value}]
    (checkout.folder / "bad.json").write_text(json.dumps(manifest))
    done = checkout.run(f"{PLANNING} --dataset-manifest bad.json")
    assert done.returncode == 2
    assert message in done.stderr


def test_issue_bundle_holds_one_run_and_prints_the_template(checkout, planning_run):
    printed = checkout.output(f"runs bundle {planning_run.name}")
    (issue,) = checkout.workspace.rglob("issue.md")
    assert printed.strip() == issue.read_text().strip()
    assert issue.with_name("evidence_manifest.json").is_file()
    assert issue.with_name("summary.md").is_file()
    assert f"worldforge {PLANNING}" in printed
    for part in ("expected signal", "observed failure", "safe to attach", "first triage step"):
        assert part in printed.lower()


def test_evidence_bundle_lists_each_file_with_its_digest(checkout, planning_run, citing_report):
    benchmark_run = checkout.save_run("benchmark --preset mock-smoke")
    checkout.output("evidence --workspace-dir .worldforge")
    (bundle,) = checkout.workspace.glob("evidence-bundles/*")
    manifest = read_json(bundle / "evidence_manifest.json")
    assert manifest["safe_to_attach"] is True
    assert manifest["fixture_digests"]
    files = {file["path"]: file for file in manifest["files"]}
    for path, file in files.items():
        assert (file["sha256"], file["safe_to_attach"]) == (file_digest(bundle / path), True)
    for run in (planning_run.name, benchmark_run.name):
        assert_has_keys(files, f"runs/{run}/run_manifest.json runs/{run}/reports/report.json")
        assert f"events/{run}.jsonl" in files
        assert run in (bundle / "summary.md").read_text()
    assert {"input_file", "budget_file"} <= {file["kind"] for file in files.values()}
    assert any(path.endswith("mock-evaluation-fixtures.json") for path in files)
    assert not any(path.endswith("starting-scene.json") for path in files)
