import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from support.commands import fake, new_run, timed, wf
from support.logs import LOG, tamper
from support.old_runs import benchmark_report, evaluation_report, run_directory, saved, timing

pytestmark = pytest.mark.slow

EMBED = ("benchmark", "--operation", "embed")


def compare(*arguments, **options):
    return wf("runs", "compare", *arguments, "--format", "json", **options).json


def test_a_run_is_named_by_id_directory_manifest_or_report():
    first = new_run("eval", "--workspace", LOG.parent)
    second = new_run("eval", "--provider", fake("Frozen"), "--workspace", LOG.parent)
    folder = LOG.parent / "runs" / second
    names = [second[:-2], folder, folder / "run_manifest.json", folder / "reports/report.json"]
    report = compare(first, *names)
    assert [each["run_id"] for each in report["runs"]] == [first, *[second] * 4]
    baseline, *rows = report["rows"]
    assert rows == [rows[0]] * 4
    assert (
        rows[0]["delta_average_score"] == rows[0]["average_score"] - baseline["average_score"] < 0
    )
    assert report["comparison_context"]["providers"] == ["frozen", "mock"]
    stated = report["runs"][1]["safe_artifacts"]["html"]["size_bytes"]
    assert stated == (folder / "reports/report.html").stat().st_size


def test_csv_has_the_columns_of_0_5_unrounded():
    runs = [run_directory(benchmark_report(timing(ms)), n) for n, ms in enumerate((1 / 3, 0.25))]
    assert wf("runs", "compare", *runs, "--format", "csv", "--output", "a/b.csv").raw == b""
    header, _, row = csv.reader(io.StringIO(Path("a/b.csv").read_text()))
    assert ",".join(header) == (
        "run_id,created_at,command,provider,capability,operation,fixture_digest,suite_version,"
        "budget_ref,budget_passed,iterations,success_count,error_count,retry_count,"
        "average_latency_ms,delta_average_latency_ms,p95_latency_ms,throughput_per_second,"
        "event_count,artifact_refs_json,provenance_refs_json,missing_evidence_json,skip_reason"
    )
    assert float(row[header.index("delta_average_latency_ms")]) == 0.25 - 1 / 3
    assert not LOG.exists()


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (("eval",), "the kind is benchmark in runs/"),
        (("benchmark", "--operation", "predict"), "the capability is embed in"),
        ((*EMBED, "--concurrency", 2), "the concurrency is 1 in"),
        ((*EMBED, "--input-file", "inputs.json"), "the fixture digest is sha256:"),
        ((*EMBED, "--budget-file", "other.json"), "the budget content is sha256:"),
    ],
)
def test_runs_of_different_work_are_refused_with_both_values(other, complaint):
    saved("inputs.json", {"embedding_text": "b"})
    saved("other.json", [{"max_error_count": 1}])
    runs = (
        new_run(*EMBED, "--budget-file", saved("b.json", [{"max_error_count": 0}])),
        new_run(*other),
    )
    errors = wf("runs", "compare", *runs, expect=2).errors
    assert all(each in errors for each in (complaint, *runs))


def test_timings_of_0_5_are_not_compared_with_ours():
    runs = run_directory(benchmark_report()), new_run(*EMBED)
    assert "suite version is benchmark:1 in" in wf("runs", "compare", *runs, expect=2).errors


def test_equal_budgets_may_lie_in_two_places():
    saved("a/budget.json", [{"max_error_count": 0}])
    saved("b/limits.json", {"budgets": [{"max_error_count": 0.0}]})
    runs = [new_run(*EMBED, "--budget-file", each) for each in ("a/budget.json", "b/limits.json")]
    assert len(compare(*runs)["comparison_context"]["budget_refs"]) == 2


@pytest.mark.parametrize("mode", ["comparison", "regression"])
@pytest.mark.parametrize("form", ["json", "markdown", "csv", "html"])
def test_text_stays_text_and_no_unsafe_reference_is_rendered(mode, form, tmp_path):
    unsafe = {
        "a": "/etc/unsafe.json",
        "b": "../unsafe.md",
        "c": "unsafe.bin",
        "d": 7,
        "e": "link.md",
    }
    runs = [
        run_directory(evaluation_report("=<script>|", **{"<b>": score}), n, artifact_paths=unsafe)
        for n, score in enumerate((1.0, 0.0))
    ]
    for each in runs:
        (each / "link.md").symlink_to(tmp_path)
    text = wf(
        "runs", "compare", *(each.absolute() for each in runs), "--mode", mode, "--format", form
    ).text
    assert not any(each in text for each in ("unsafe.", "link.md", str(tmp_path), ",=<"))
    assert ("<script>" in text) == (form in ("json", "csv"))
    assert ("<svg" in text) == (form == "html")
    if form == "json":
        assert [each["excluded_unsafe_artifact_count"] for each in json.loads(text)["runs"]] == [
            5,
            5,
        ]


def test_an_edited_report_or_log_is_not_trusted():
    first, second = (new_run("eval", "--workspace", LOG.parent) for _ in range(2))
    file = LOG.parent / "runs" / second / "reports/report.json"
    file.write_text(file.read_text().replace('"pass_rate":1.0', '"pass_rate":0.5'))
    errors = wf("runs", "compare", first, file, expect=2).errors
    assert "at $.provider_summaries[0].pass_rate" in errors
    tamper("UPDATE events SET duration_ms = 1 WHERE seq = 3")
    assert "broken at event 3" in wf("runs", "compare", first, second, expect=1).errors


def test_check_fails_on_a_newly_failed_scenario_of_another_provider():
    good, bad = new_run("eval"), new_run("eval", "--provider", fake("Frozen"))
    assert compare(good, bad, "--mode", "regression")["regression_summary"]["status"] == "regressed"
    report = compare(good, bad, "--check", expect=1)
    assert report["failure_changes"]["new_failures"] == ["eval:frozen:action-response:failed"]
    assert compare(bad, good, "--check")["regression_summary"]["status"] == "improved"
    again = compare(good, new_run("eval"), "--check")["regression_summary"]
    assert (again["status"], again["artifact_drift_count"]) == ("unchanged", 0)


def test_a_new_budget_violation_is_a_regression():
    budget = saved("budget.json", [{"max_error_count": 0}])
    good = new_run(*EMBED, "--budget-file", budget)
    bad = new_run(*EMBED, "--provider", timed("Flaky"), "--budget-file", budget, expect=1)
    changes = compare(good, bad, "--check", expect=1)["budget_status_changes"]
    assert (changes["status"], changes["candidate_status"]) == ("budget-violation", "failed")


def test_an_incomplete_candidate_passes_no_check():
    whole, cut = new_run("eval"), new_run("eval")
    tamper(f"DELETE FROM events WHERE run_id = '{cut}' AND seq > 4")
    report = compare(whole, cut, "--check", expect=3)
    assert (report["regression_summary"]["status"], report["passed"]) == ("not_comparable", False)
    assert report["failure_changes"]["new_failures"][0].startswith("run:incomplete:")
    assert "incomplete" in wf("runs", "compare", whole, cut, expect=3).errors


def test_timing_within_the_tolerance_points_to_a_paired_run():
    runs = [saved(f"{ms}.json", benchmark_report(timing(ms))) for ms in (1.0, 1.8)]
    assert "--paired" in wf("runs", "compare", *runs, "--check").text
    wf("runs", "compare", *runs, "--check", "--tolerance", 1.5, expect=1)
    assert "1 or more" in wf("runs", "compare", *runs, "--tolerance", 0.1, expect=2).errors
    assert "two runs" in wf("runs", "compare", *runs, runs[0], "--check", expect=2).errors


def test_demo_runs_compare_also_without_their_log():
    wf("demo", "custom-evaluation-suite", "--workspace-dir", "demos")
    (folder,) = Path("demos/custom-evaluation-suite/runs").iterdir()
    copy = shutil.copytree(folder, "copy")
    summary = json.loads(Path(copy, "results/summary.json").read_text())
    saved("copy/results/summary.json", summary | {"safe_to_attach": False})
    assert [row["safe_to_attach"] for row in compare(folder, copy)["rows"]] == [True, False]
    assert "<svg" in wf("runs", "compare", folder, copy, "--format", "html").text
    assert compare(folder, copy, "--check", expect=1)["metric_deltas"][0]["delta"] == -1


def test_one_providers_violation_does_not_hide_anothers():
    budget = saved("budget.json", [{"max_average_latency_ms": 40}])
    both = ("--provider", f"a={timed('Embedding')}", "--provider", f"b={timed('Embedding')}")
    command = ("benchmark", *both, "--budget-file", budget, "--option", "a.sleep_ms=41")
    runs = [new_run(*command, "--option", f"b.sleep_ms={ms}", expect=1) for ms in (0, 41)]
    assert (
        compare(*runs, "--check", expect=1)["budget_status_changes"]["status"] == "budget-violation"
    )


def test_what_a_candidate_lacks_is_said():
    old = saved("old.json", benchmark_report(timing(), timing(provider="leg")))
    _, dropped = compare(old, saved("new.json", benchmark_report()), "--check")["verdicts"]
    assert (dropped["provider"], dropped["status"]) == ("leg", "inconclusive")
    dead = [
        saved(f"{n}.json", benchmark_report(timing(calls=n, errors=["a"] * n))) for n in (20, 30)
    ]
    assert "every embed call" in wf("runs", "compare", *dead, "--check", expect=3).errors


def test_evaluations_of_0_5_compare_across_providers():
    reports = [evaluation_report(name, a=1.0) for name in ("arm", "leg", "leg")]
    for number, report in enumerate(reports):
        report["provenance"]["input_digest"] = f"sha256:{number}"
    arm, leg, other = (saved(f"{number}.json", each) for number, each in enumerate(reports))
    compare(arm, leg)
    assert "fixture digest" in wf("runs", "compare", leg, other, expect=2).errors


def test_an_imported_directory_that_changed_is_refused_and_no_input_is_replaced():
    folder = run_directory(evaluation_report(a=0.0))
    output = ("--output", folder / "reports/report.json")
    assert "inputs" in wf("runs", "compare", folder, folder, *output, expect=2).errors
    wf("runs", "import", folder)
    run_directory(evaluation_report(a=1.0))
    assert "not the report" in wf("runs", "compare", folder.name, folder, expect=2).errors
