import csv
import io
import math
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from support.commands import FAKES, cut_short, wf
from support.logs import query
from support.old_runs import saved
from worldforge_host import EvaluationScenario, EvaluationSuite, Metric, WorldForgeError

SUITE = ("eval", "--suite", "m.py:targets")
JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")


def error_of_half(seed):
    return sum(float(shown[0]) / 2 for shown in np.random.default_rng(seed).random((3, 1)))


def measured(values, metric, **settings):
    """Run a suite whose episodes report these values. `None` is an error."""

    def evaluate(context):
        return context.outcome(metrics={"m": values[context.episode] + 0})

    suite = EvaluationSuite("S", [EvaluationScenario("s", "", [], evaluate)], metrics=[metric])
    return suite.run_report("mock", episodes=len(values), **settings)


def test_a_measured_suite_does_not_claim_to_give_scores():
    scenario = EvaluationScenario("s", "", [], lambda context: {"metrics": {"miss": 1}})
    report = EvaluationSuite("S", [scenario], metrics=[Metric("miss")]).run_report("mock")
    assert "What the metrics mean: Each scenario's evaluator measures" in report.to_markdown()


@pytest.mark.slow
def test_declared_metrics_reach_every_format_and_the_views():
    report = wf(*SUITE, "--policy", "m.py:half", "--seeds", "5-7,100", *JSON).json
    seeds = [5, 6, 7, 100]
    errors = list(map(error_of_half, seeds))
    assert [result["seed"] for result in report["results"]] == seeds
    assert [result["metrics"]["error"] for result in report["results"]] == errors
    assert {(result["score"], result["passed"]) for result in report["results"]} == {(None, None)}
    assert report["headline"] == "hit"
    assert report["metrics"][1] == {
        "name": "error",
        "higher_is_better": False,
        "unit": "metres",
        "low": 0,
        "high": None,
    }
    assert report["provider_summaries"][0]["metrics"]["error"]["mean"] == pytest.approx(
        np.mean(errors)
    )
    assert report["provenance"]["plugins"][1]["packages"] == {"numpy": np.__version__}
    for form in ("markdown", "html", "junit"):
        assert (
            "lower is better, in metres, 0 or more" in wf("replay", "latest", "--format", form).text
        )
    rows = list(csv.DictReader(io.StringIO(wf("replay", "latest", "--format", "csv").text)))
    assert [(int(row["seed"]), float(row["error"])) for row in rows] == list(
        zip(seeds, errors, strict=True)
    )
    assert "metres" in rows[0]["declared_metrics_json"]
    assert query("SELECT DISTINCT score, passed, phase FROM scenario_outcomes") == [
        (None, None, "measured")
    ]
    sql = "SELECT seed, value, higher_is_better, unit FROM episode_metrics WHERE metric = 'error'"
    assert query(sql) == [
        (seed, error, 0, "metres") for seed, error in zip(seeds, errors, strict=True)
    ]


def test_the_headline_is_the_first_metric_that_is_reported():
    report = wf(*SUITE, "--policy", "m.py:act", "--option", "targets.reports_hits=no", *JSON).json
    assert report["headline"] == "error"
    assert wf("runs", "list").json[0]["result_summary"]["headline"]["means"] == {"act": 0}


@pytest.mark.slow
def test_a_requirement_must_hold_for_every_provider():
    both = (*SUITE, "--policy", "m.py:act", "--policy", "m.py:half")
    assert (
        "Requirements met" in wf(*both, "--require", "error <= 2", "--require", "hit\u22650").text
    )
    done = wf(*both, "--require", "error < 0.01", "--format", "junit", expect=1)
    assert "not met by 'half': error < 0.01, and the mean is" in done.errors
    assert ET.fromstring(done.raw).get("failures") == "1"
    sql = "SELECT provider, passed FROM requirement_verdicts WHERE operator = '<'"
    assert query(sql) == [("act", 1), ("half", 0)]
    assert wf("runs", "list").json[0]["status"] == "failed"
    wf("rescore", "latest", expect=1)
    wf("rescore", "latest", "--require", "error < 2")


@pytest.mark.slow
def test_a_resumed_run_is_judged_on_all_of_its_episodes():
    command = (*SUITE, "--policy", "m.py:half", "--seeds", "0-3", "--require", "error < 0.1", *JSON)
    whole = wf(*command, expect=1).json
    cut_short(*command, last_seq=12, expect=1)
    wf("replay", "latest", expect=3)
    resumed = wf("resume", "latest", *JSON, expect=1).json
    assert (resumed["results"], resumed["requirements"]) == (
        whole["results"],
        whole["requirements"],
    )


@pytest.mark.slow
def test_error_is_not_a_measurement_and_fails_an_unbounded_requirement():
    command = (*SUITE, "--policy", "m.py:crashes_on_odd_seeds", "--seeds", "0-3")
    report = wf(*command, "--require", "hit >= 0.5", *JSON, expect=3).json
    assert report["requirements"][0]["observed"] == 0.5
    assert report["provider_summaries"][0]["error_count"] == 2
    assert (
        "2 of 4 episodes have no error" in wf(*command, "--require", "error < 9", expect=1).errors
    )
    for form in ("markdown", "html", "junit", "csv"):
        assert "ZeroDivisionError" in wf("replay", "latest", "--format", form).text


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=5),
    st.sampled_from([">=", ">", "<=", "<", "=="]),
    st.floats(0, 1),
    st.booleans(),
)
def test_an_error_never_helps_a_requirement(episodes, operator, threshold, is_bounded):
    metric = Metric("m", low=0, high=1) if is_bounded else Metric("m")
    require = f"m {operator} {threshold!r}"
    with_errors = [None if crashes else value for value, crashes in episodes]
    if measured(with_errors, metric, require=require).requirements[0]["passed"]:
        whole = measured([value for value, _ in episodes], metric, require=require)
        assert whole.requirements[0]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--check"], "Use --require"),
        (["--require", "eror < 1"], "Its metrics are: hit, error"),
        (["--require", "error"], "METRIC OP NUMBER"),
        (["--require", "error < nan"], "METRIC OP NUMBER"),
        (["--require", "error => 1"], "METRIC OP NUMBER"),
        (["--seeds", "3-1"], "rising ranges"),
        (["--seeds", "1-3,2"], "more than once"),
        (["--seeds", "0-99999999999"], "limit"),
        (["--seeds", "1-3", "--episodes", "2"], "one episode for each"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(flags, message):
    assert message in wf(*SUITE, "--policy", "m.py:act", *flags, expect=2).errors
    assert not Path(".worldforge/events.sqlite3").exists()


def test_value_outside_its_range_is_an_evaluator_error():
    with pytest.raises(WorldForgeError, match="'m' must be 1 at most"):
        measured([1.5], Metric("m", high=1))


def test_a_huge_value_is_in_the_mean_and_intervals_keep_their_range():
    figures = measured([1e200] + [1.0] * 19, Metric("m", low=0)).provider_summaries[0].metrics["m"]
    assert (figures["count"], figures["mean"]) == (20, pytest.approx(5e198))
    assert 0 <= figures["interval"][0] < figures["interval"][1] < math.inf
    assert "| 5.0e28 |" in measured([1e30] + [1.0] * 19, Metric("m")).to_markdown()


@pytest.mark.slow
def test_a_suite_that_declares_nothing_takes_requirements_and_shows_its_seeds():
    plain = wf("eval", "--seed", 424242, *JSON).json
    assert "seed" not in plain["results"][0]
    (seed,) = plain["provenance"]["episode_seeds"][plain["results"][0]["scenario"]]
    assert query("SELECT seed FROM scenario_outcomes")[0] == (seed,)
    for form in ("json", "markdown", "html", "csv", "junit"):
        text = wf("replay", "latest", "--format", form).text
        assert ("424242" in text, str(seed) in text) == (True, True)
    wf("eval", "--require", "score >= 0.5", "--require", "passed == 1")
    wf("eval", "--require", "unreported > 0", expect=1)


def test_a_measured_report_can_be_imported():
    report = wf(*SUITE, "--policy", "m.py:half", *JSON).json
    wf("runs", "import", saved("r.json", report), "--workspace", "other")
    imported = wf("replay", "latest", "--workspace", "other", *JSON).json
    assert (imported["results"], imported["metrics"]) == (report["results"], report["metrics"])
