"""What the specification of benchmarks says of `runs compare`. It must keep working."""

import pytest

from support.spec import Checkout, assert_has_keys, csv_rows

PREDICT = "benchmark --provider mock --operation predict --iterations 5"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def baseline(checkout):
    return checkout.save_run(PREDICT)


@pytest.fixture(scope="module")
def candidate(checkout):
    return checkout.save_run(PREDICT.replace("mock", "mujoco"))


@pytest.fixture(scope="module")
def compare(baseline, candidate):
    return f"runs compare {baseline} {candidate}"


def test_markdown_opens_with_claim_boundary_and_shared_context(checkout, compare):
    text = checkout.output(f"{compare} --format markdown")
    assert text.index("Claim boundary") < text.index("Suite version") < text.index("| mock |")


def test_csv_has_a_row_for_each_provider(checkout, compare):
    output = ".worldforge/runs/benchmark-comparison.csv"
    checkout.output(f"{compare} --format csv --output {output}")
    rows = csv_rows((checkout.folder / output).read_text())
    assert [row["provider"] for row in rows] == ["mock", "mujoco"]
    assert_has_keys(rows[1], "delta_average_latency_ms event_count budget_passed")
    assert_has_keys(rows[1], "artifact_refs_json provenance_refs_json")


def test_run_may_be_given_by_its_manifest_or_report(checkout, baseline, candidate):
    compared = checkout.json(
        f"runs compare {baseline}/run_manifest.json {candidate}/reports/report.json"
    )
    first, second = compared["rows"]
    assert (first["run_id"], second["run_id"]) == (baseline.name, candidate.name)
    assert second["delta_average_latency_ms"] == pytest.approx(
        second["average_latency_ms"] - first["average_latency_ms"]
    )
    assert_has_keys(compared["runs"][0], "event_count budget_passed missing_evidence skip_reason")
    assert_has_keys(compared["runs"][0], "artifact_refs provenance_refs")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval --suite physics --provider mock", "eval"),
        (PREDICT.replace("predict", "embed"), "embed"),
        (f"{PREDICT} --input-file examples/benchmark-inputs.json", "fixture"),
    ],
)
def test_runs_with_another_context_are_refused(checkout, baseline, command, message):
    done = checkout.run(f"runs compare {baseline} {checkout.save_run(command)}")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_runs_with_different_budgets_are_refused(checkout):
    (checkout.folder / "budget.json").write_text('{"budgets": [{"max_error_count": 0}]}')
    files = ("budget.json", "examples/benchmark-budget.json")
    old, new = (checkout.save_run(f"{PREDICT} --budget-file {file}") for file in files)
    done = checkout.run(f"runs compare {old} {new}")
    assert (done.returncode, done.stdout) == (2, "")
    assert "budget" in done.stderr


def test_runs_of_another_suite_version_are_refused(checkout):
    (checkout.folder / "versions.py").write_text(
        "from worldforge.evaluation import EvaluationScenario, EvaluationSuite\n"
        "passes = EvaluationScenario.from_callable(name='passes', description='It passes.',\n"
        "    evaluator=lambda context: context.outcome(score=1.0, passed=True))\n"
        "old, new = (EvaluationSuite.custom(suite_id='own', name='Own', suite_version=version,\n"
        "    claim_boundary='None.', scenarios=[passes]) for version in ('own:1', 'own:2'))\n"
    )
    old, new = (checkout.save_run(f"eval --suite versions.py:{name}") for name in ("old", "new"))
    done = checkout.run(f"runs compare {old} {new}")
    assert (done.returncode, done.stdout) == (2, "")
    assert "own:2" in done.stderr


def test_regression_report_is_written_as_html(checkout, compare, candidate):
    output = ".worldforge/runs/regression-comparison.html"
    checkout.output(f"{compare} --mode regression --format html --output {output}")
    page = (checkout.folder / output).read_text()
    assert "<html" in page
    assert candidate.name in page


@pytest.mark.parametrize("output_format", ["markdown", "csv"])
def test_regression_report_has_text_formats(checkout, compare, output_format):
    text = checkout.output(f"{compare} --mode regression --format {output_format}")
    assert "p95" in text


@pytest.mark.parametrize(
    "command", [PREDICT, "eval --suite physics --provider mock", "demo custom-evaluation-suite"]
)
def test_regression_mode_takes_each_kind_of_run(tmp_path, command):
    checkout = Checkout(tmp_path)
    for name in ("old", "new"):
        flag = "--workspace-dir" if command.startswith("demo") else "--run-workspace"
        checkout.output(f"{command} {flag} {name}")
    (old,), (new,) = (tmp_path.glob(f"{name}/**/run_manifest.json") for name in ("old", "new"))
    compared = checkout.json(f"runs compare {old} {new} --mode regression")
    assert compared["baseline_run_id"] == old.parent.name
    assert compared["candidate_run_id"] == new.parent.name
    assert_has_keys(compared, "metric_deltas budget_status_changes provenance_changes")
    assert_has_keys(compared["failure_changes"], "new_failures removed_failures")
    assert_has_keys(compared["artifact_changes"], "added removed excluded_unsafe_count")
