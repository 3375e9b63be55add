"""What a JSON report tells a reviewer is on the pages that the reviewer reads."""

import csv
import html
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.commands import REPOSITORY, new_run, wf
from support.fakes import suite_of
from support.logs import LOG
from worldforge_host import (
    BenchmarkBudget,
    EvaluationScenario,
    EvaluationSuite,
    ProviderBenchmarkHarness,
    replay,
)
from worldforge_host.benchmark.calibration import CalibrationSettings, calibrate, write_calibration
from worldforge_host.compare import regression_formats, side_by_side as comparison
from worldforge_host.compare.findings import Criteria
from worldforge_host.compare.regression import Regression
from worldforge_host.core.json_values import digest_bytes
from worldforge_host.evidence.bundles import pages_of, write_bundle
from worldforge_host.evidence.compared_runs import compared_run
from worldforge_host.evidence.sources import RunSources
from worldforge_host.reports.phrases import figure, value

FIXTURE = REPOSITORY / "tests/released/formats/2"
RUNS = json.loads((FIXTURE / "index.json").read_text())["runs"]
# A new key of a report is either put on its pages, or here.
FOR_PROGRAMS = re.compile(
    r"""
    # Names for code, and places in a run directory
    \.(kind|mode|reason_code|target|generated_by|source_workspace|failure_tolerance|tags)$
    | \.(safe_artifacts|artifact_refs|provenance_refs|operation_metrics)\b
    | ^\.(runs|source_reports)\.(path|report_path)$ | \.source_report$
    # The same again, in other words
    | ^\.runs\.(provider|operation)$ | \.(observed_result|too_few_samples|pass_rate)$
    | ^\.(rows|recorded_provider)\. | ^\.comparisons\.status$ | \.preset\.operations$
    # Inputs and raw values, which pages sum up or cut short
    | ^\.run_metadata\.(inputs|requested_operations) | \.metrics\. | \.modules\.digest$
    | \.provenance\.packages\. | \.imports$
    # Shown only where they count: for timings, for several episodes, on the gallery's own page
    | ^\.tolerance$ | \.pass_rate_interval$ | ^\.failure_gallery\.metric_semantics$
    """,
    re.VERBOSE,
)


def leaves(item, path=""):
    if isinstance(item, dict | list):
        for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
            yield from leaves(inner, f"{path}.{key}" if isinstance(item, dict) else path)
    else:
        yield path, item


def left_out(report, page):
    """Name the texts and measurements that a page lacks. A small count is on any page."""
    text = html.unescape(page).replace("\\", "")

    def is_shown(item):
        if isinstance(item, float):
            return any(
                form in text for form in (figure(item), value(item), f"{item:.2f}", f"{item:.3f}")
            )
        return not isinstance(item, str) or item in text

    return {
        path for path, item in leaves(report) if not (is_shown(item) or FOR_PROGRAMS.search(path))
    }


@pytest.fixture
def sources():
    LOG.parent.mkdir()
    shutil.copy(FIXTURE / LOG.name, LOG)
    with RunSources(None) as sources:
        yield sources


@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"demo"}))
def test_a_report(sources, name):
    report = replay(RUNS[name])
    whole = report.to_dict()
    assert left_out(whole, report.to_html()) == set()
    if "metrics" in whole:  # This Markdown has one screen, and names only the worst episodes.
        whole.pop("failure_gallery", None)
    assert left_out(whole, report.to_markdown()) == set()


@pytest.mark.parametrize("name", ["evaluation", "measured", "benchmark", "failures"])
def test_a_comparison(sources, name):
    runs = [compared_run(sources.find(RUNS[name])).judged_by(Criteria())] * 2
    subjects = {
        comparison: comparison.SideBySide(runs),
        regression_formats: Regression(*runs, 2, False),
    }
    for formats, subject in subjects.items():
        whole = formats.as_dict(subject)
        markdown, page = formats.as_markdown(subject), formats.as_html(subject)
        assert left_out(whole, markdown) | left_out(whole, page) == set()
        assert f"Events: {whole['runs'][0]['event_count']}\n" in markdown
        assert ("Budget: passed" in markdown) == (name == "benchmark")


def test_a_bundle(sources):
    runs = [sources.find(RUNS[name]) for name in ("evaluation", "skipped", "gate")]
    manifest = write_bundle(runs, sources.workspace, Path("bundle"), overwrite=False)
    pages = pages_of(manifest).values()
    manifest["runs"][-1]["observed_failure"] = f"The gate {RUNS['gate']} did not pass"
    assert [left_out(manifest, page) for page in pages] == [set(), set()]


def test_a_calibration_cites_a_report_that_can_be_had(sources):
    settings = CalibrationSettings("mock-smoke", 0.25, "ci", "why")
    calibration = calibrate([compared_run(sources.find(RUNS["benchmark"]))], settings)
    page = write_calibration(calibration, Path("out"), [], overwrite=False)
    assert left_out(calibration, page) == set()
    assert "| 1 | mock | predict | 3 |" in page
    file, command, digest = re.search(r"Report: (\S+) of wf (.*), (\S+)", page).groups()
    wf(*command.split())
    assert digest_bytes(Path("DIR", file).read_bytes()) == digest
    (cited,) = calibrate([compared_run(sources.find("DIR"))], settings)["source_reports"]
    assert cited["report_source"] == f"DIR/{file}"


def test_a_gallery_has_its_suites_own_claim(forge):
    scenario = EvaluationScenario("a", "b", evaluator=lambda c: c.outcome(score=0, passed=False))
    suite = EvaluationSuite.custom(
        suite_id="mine", name="Mine", scenarios=[scenario], suite_version="1", claim_boundary="Toy."
    )
    gallery = suite.run_report("mock", forge=forge).failure_gallery()
    assert gallery.to_dict()["suite_claim_boundary"] == "Toy."
    assert "Fixture: evaluation:mine:a\n" in gallery.to_markdown()
    assert left_out(gallery.to_dict(), gallery.to_markdown()) == set()


@pytest.mark.parametrize("name", ["evaluation", "killed", "lost-workers", "gate", "skipped"])
def test_junit_says_why_in_the_body_too(sources, name):
    cases = ElementTree.fromstring(replay(RUNS[name]).to_junit()).iter("testcase")
    bodies = [child.text for case in cases for child in case if child.get("message")]
    assert bodies
    assert all(bodies)


def test_a_tiny_number_is_not_shown_as_zero(forge):
    benchmark = ProviderBenchmarkHarness(forge).run("mock", operations=["embed"])
    gate = benchmark.evaluate_budgets([BenchmarkBudget(max_average_latency_ms=0.00004)])
    (row,) = csv.DictReader(gate.to_csv().splitlines())
    assert (row["threshold"], float(row["threshold_exact"])) == ("0.0000", 0.00004)
    assert float(row["observed_exact"]) == benchmark.results[0].average_latency_ms
    for page in (gate.to_markdown(), gate.to_html(), gate.to_junit()):
        assert "<= 4e-05" in html.unescape(page)
    suite = suite_of(a=lambda context: context.outcome(score=0.00004, passed=True))
    (row,) = csv.DictReader(suite.run_report("mock", forge=forge).to_csv().splitlines())
    assert (row["score"], float(row["score_exact"])) == ("0.0000", 0.00004)


def test_only_a_missed_limit_is_over_budget(forge):
    benchmark = ProviderBenchmarkHarness(forge).run("mock", operations=["embed"])
    unmatched = BenchmarkBudget("gone", max_error_count=0)
    page = benchmark.evaluate_budgets([unmatched]).to_html()
    assert "<h1>Budget matches nothing</h1>" in page
    assert "No result matches gone/*." in page
    missed = BenchmarkBudget(max_average_latency_ms=0)
    assert "<h1>Over budget</h1>" in benchmark.evaluate_budgets([unmatched, missed]).to_html()


@pytest.mark.slow
def test_a_page_among_the_run_directories_is_no_run():
    run_id = new_run("eval")
    wf("runs", "compare", run_id, run_id, "--output", LOG.parent / "runs/comparison.html")
    assert wf("runs", "list").errors == ""
