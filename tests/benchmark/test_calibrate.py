import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from support.commands import REPOSITORY, new_run, wf
from support.logs import LOG, payloads
from support.old_runs import benchmark_report, saved, timing
from worldforge_host import BenchmarkResult, load_benchmark_budgets
from worldforge_host.benchmark.budgets import check_budgets
from worldforge_host.benchmark.calibration import CalibrationSettings, calibrate
from worldforge_host.evidence.compared_runs import compared_run
from worldforge_host.evidence.sources import RunSources

TIMED = REPOSITORY / "tests/support/timed.py"


def reports(*results):
    return [saved(f"{n}.json", benchmark_report(each)) for n, each in enumerate(results)]


def calibrated(files, current=None, headroom=0.25):
    with RunSources(None) as sources:
        found = [compared_run(sources.find(file)) for file in files]
        return calibrate(
            found,
            CalibrationSettings(current and str(current), headroom, "class", "why"),
        )


def test_one_run_gives_its_figures_with_headroom_and_a_warning():
    done = wf("calibrate", "--report", *reports(timing(2.0)), "--output", "out")
    assert "too few baselines" in done.errors
    assert json.loads(Path("out/candidate-budgets.json").read_text())["budgets"] == [
        {
            "provider": "arm",
            "operation": "embed",
            "min_success_rate": 1.0,
            "max_error_count": 0,
            "max_retry_count": 0,
            "max_average_latency_ms": 2.5,
            "max_p95_latency_ms": 2.5,
            "min_throughput_per_second": 400.0,
        }
    ]
    assert Path("out/budget-calibration.md").read_text() == done.text


@pytest.mark.slow
def test_candidate_budget_passes_its_baselines_and_names_their_host():
    runs = [new_run("benchmark") for _ in range(4)]
    printed = wf("benchmark", "--preset", "mock-smoke", "--format", "json")
    assert "too few" not in wf("calibrate", *runs, new_run("benchmark")).errors
    (folder,) = (LOG.parent / "benchmark-calibration").iterdir()
    wf("gate", runs[0], "--budget-file", folder / "candidate-budgets.json")
    Path("printed.json").write_bytes(printed.raw)
    flags = ("--report", "printed.json", "--current-budget", "parser-overhead", "--output", "out")
    wf("calibrate", *flags, env={"WORLDFORGE_MACHINE_CLASS": "ci"})
    calibration = json.loads(Path("out/budget-calibration.json").read_text())
    context = calibration["baseline_context"][0]
    host = payloads("run.started")[0]["host"]
    assert (context["platform"], context["machine_class"]) == (host["platform"], "ci")
    assert 200 in [each["old_threshold"] for each in calibration["diffs"]]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.floats(1e-5, 1e3), min_size=1, max_size=4), st.sampled_from([0, 0.25]))
def test_every_baseline_passes_whatever_their_order(latencies, headroom):
    results = [timing(ms, calls=3, errors=["a"] * (n % 2)) for n, ms in enumerate(latencies)]
    files = reports(*results)
    one, other = (calibrated(order, headroom=headroom) for order in (files, files[::-1] + files))
    assert (one["diffs"], one["source_reports"]) == (other["diffs"], other["source_reports"])
    budgets = load_benchmark_budgets(one["candidate_budgets"])
    assert all(c.passed for c in check_budgets(budgets, [BenchmarkResult(**r) for r in results]))


def test_more_spread_gives_looser_limits():
    def limit(*latencies):
        candidate = calibrated(reports(*map(timing, latencies)))["candidate_budgets"]
        return candidate["budgets"][0]["max_p95_latency_ms"]

    assert limit(1.0, 2.0, 4.0) == pytest.approx(2 * 2**4 * 1.25)
    assert limit(3.99, 3.995, 4.0) == pytest.approx(4 * 1.25, rel=0.01)


@pytest.mark.slow
def test_baselines_of_a_provider_with_other_options_are_refused():
    def baseline(sleep_ms):
        flags = ("--provider", f"p={TIMED}:Embedding", "--option", f"p.sleep_ms={sleep_ms}")
        return wf("benchmark", *flags, "--format", "json").json

    fast, slow = (baseline(ms)["provenance"]["run_id"] for ms in (0, 2))
    assert "the options of 'p'" in wf("calibrate", fast, slow, expect=2).errors
    wf("calibrate", fast, saved("report.json", baseline(0)))


def test_allowing_errors_loosens_a_budget_of_timings_alone():
    current = saved("current.json", [{"max_p95_latency_ms": 9}])
    diffs = calibrated(reports(timing(2.0), timing(2.0, errors=["a"])), current)["diffs"]
    loosened = [(d["metric"], d["old_threshold"]) for d in diffs if d["loosened"]]
    assert loosened == [("max_error_count", 0)]


def test_every_loosening_is_marked():
    current = [
        {"max_p95_latency_ms": 1, "min_throughput_per_second": 1},
        {"provider": "arm", "operation": "embed", "max_p95_latency_ms": 9, "max_p99_latency_ms": 9},
        {"provider": "gone", "max_error_count": 0},
    ]
    files = reports(timing(2.0))
    diffs = calibrated(files, saved("current.json", current))["diffs"]
    assert [(d["provider"], d["metric"], d["old_threshold"]) for d in diffs if d["loosened"]] == [
        ("arm", "max_p95_latency_ms", 9),
        ("arm", "max_p99_latency_ms", 9),
        ("gone", "max_error_count", 0),
    ]
    page = wf("calibrate", *files, "--current-budget", "current.json").text
    assert all(
        words in page for words in ("LOOSENED", "DROPPED", "hide a regression", "covers more than")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("results", "flags", "complaint"),
    [
        ([timing(errors=["a"] * 20)], (), "every embed call to arm failed"),
        ([timing(), timing(concurrency=2)], (), "the concurrency is"),
        ([timing()], ("--headroom-ratio", "nan"), "from 0 to 10"),
        ([timing()], ("--current-budget", "prepared-host"), "has no budget"),
        ([timing()], ("--current-budget", "lost.json"), "lost.json: the file cannot be read"),
        ([], (), "name the baselines"),
    ],
)
def test_a_bad_baseline_or_flag_is_refused(results, flags, complaint):
    assert complaint in wf("calibrate", *reports(*results), *flags, expect=2).errors


@pytest.mark.slow
def test_overwrite_spares_other_files_and_the_current_budget():
    command = ("calibrate", *reports(timing()), "--output", "out")
    notes = saved("out/notes.json", "mine")
    assert "--overwrite" in wf(*command, expect=2).errors
    for _ in range(2):
        wf(*command, "--overwrite")
    current = Path("out/candidate-budgets.json")
    before = current.read_bytes()
    errors = wf(*command, "--overwrite", "--current-budget", current, expect=2).errors
    assert "would change" in errors
    assert (current.read_bytes(), notes.read_text()) == (before, '"mine"')
