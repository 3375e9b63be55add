import re
import shlex
import shutil

import pytest
from hypothesis import given, settings, strategies as st

from support import contest
from support.commands import wf
from support.contest import flags
from worldforge_host import EvaluationScenario, EvaluationSuite, Metric, evaluate

JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(contest.__file__, "c.py")


def test_the_report_leads_with_who_is_better_than_the_baseline():
    text = wf(*flags(weak=0.1, strong=0.9)).text
    assert text.splitlines()[2].startswith("**strong is better than weak.**")
    order = ["95 % interval", "IQM", "Rerun:", "## Provenance"]
    assert sorted(order, key=text.index) == order
    chosen = ("--baseline", "strong", "--metric", "loss")
    (judged,) = wf(*flags(weak=0.1, strong=0.9), *chosen, *JSON).json["comparisons"]
    assert [judged[key] for key in ("provider", "baseline", "metric", "status", "worse")] == [
        *("weak", "strong", "loss", "regressed", 20)
    ]
    assert "<h1>weak is worse than strong" in wf("replay", "latest", "--format", "html").text
    assert "providers: weak" in wf(*flags(weak=0.1), "--baseline", "x", expect=2).errors


def test_the_worst_episodes_command_runs_it_again():
    report = wf(*flags(only=0.3), "--option", "tasks.has_success=no", *JSON).json
    worst = max(report["results"], key=lambda result: result["metrics"]["loss"])
    command = re.search(r"Rerun: `wf (.*)`", wf("replay", "latest").text)[1]
    (again,) = wf(*shlex.split(command), *JSON).json["results"]
    assert (again["seed"], again["metrics"]) == (worst["seed"], worst["metrics"])


def test_many_episodes_scenarios_and_metrics_fit_one_screen():
    wide = ("--option", "tasks.count=50", "--option", "tasks.horizons=3", "--episodes", 10)
    lines = wf(*flags(a=0.5, b=0.6), *wide).text.splitlines()
    assert len(lines) <= 45
    assert any(line.startswith("| e@0, 1, 2 |") for line in lines)


def test_crashing_on_hard_starts_gains_nothing():
    policies = {"sound": contest.Skilled(0.5), "crashing": contest.Skilled(0.5, crashes_above=0.5)}
    report = evaluate(suite=contest.tasks(), policy=policies)
    crashing, sound = (summary.metrics for summary in report.provider_summaries)
    assert crashing["success"] == sound["success"]
    assert crashing["loss"]["mean"] > sound["loss"]["mean"]
    listed = wf("runs", "list").json[0]["result_summary"]["headline"]["means"]
    assert listed == dict.fromkeys(policies, sound["success"]["mean"])


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.floats(0, 0.5), st.floats(0.4, 1), st.booleans()), min_size=6, max_size=9
    ),
    st.booleans(),
)
def test_errors_never_raise_a_bounded_mean_nor_win_on_an_unbounded_one(episodes, is_bounded):
    def play(context):
        old, new, crashes = episodes[context.episode]
        value = old if context.provider == "old" else 1 / 0 if crashes else new
        return context.outcome(metrics={"m": value})

    metric = Metric("m", low=0 if is_bounded else None)
    suite = EvaluationSuite("S", [EvaluationScenario("s", "", [], play)], metrics=[metric])
    report = evaluate(suite=suite, provider={"old": "mock", "new": "mock"}, episodes=len(episodes))
    (judged,) = report.to_dict()["comparisons"]
    if is_bounded:
        assert judged["candidate_mean"] <= sum(new for _, new, _ in episodes) / len(episodes) + 1e-9
    elif judged["error_count"]:
        assert judged["status"] != "improved"


def test_undeclared_errors_and_shares_keep_their_range():
    def play(context):
        is_first = context.episode == 0
        metrics = {"squared": 50.0 if is_first else 0.1, "share": 0.9 if is_first else 0.0}
        return context.outcome(score=1, passed=True, metrics=metrics)

    suite = EvaluationSuite("S", [EvaluationScenario("s", "", [], play)])
    (summary,) = suite.run_report("mock", episodes=20).to_dict()["scenario_summaries"]
    assert summary["metrics"]["squared"]["interval"][0] == 0
    assert 0 == summary["metrics"]["share"]["interval"][0] < summary["metrics"]["share"]["mean"]
