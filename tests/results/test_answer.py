import html
import re
import shlex
import shutil
from pathlib import Path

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


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        flags(weak=0.1, strong=0.3),
        ["eval", "--env", "arena.py:make", "--provider", "random"],
    ],
)
def test_the_command_of_a_merged_run_names_the_users_code(command):
    Path("arena.py").write_text("import gymnasium\nmake = lambda: gymnasium.make('CartPole-v1')")
    for number in range(2):
        wf(*command, "--episodes", 4, "--shard", f"{number}/2", "--workspace", f"shards/{number}")
    rerun = re.search(r"Rerun: `wf (.*)`", wf("runs", "merge", "shards/0", "shards/1").text)[1]
    whole = wf("replay", "latest", *JSON).json["results"]
    (again,) = wf(*shlex.split(rerun), *JSON).json["results"]
    assert (again["seed"], again["metrics"]) in [(one["seed"], one["metrics"]) for one in whole]


def test_many_episodes_scenarios_and_metrics_fit_one_screen():
    wide = ("--option", "tasks.count=50", "--option", "tasks.horizons=3", "--episodes", 10)
    lines = wf(*flags(a=0.5, b=0.6), *wide).text.splitlines()
    assert len(lines) <= 45
    assert any(line.startswith("| e@0, 1, 2 |") for line in lines)


def doubling(has_a_mistake):
    def play(context):
        if has_a_mistake(context.episode):
            raise KeyError("typo")
        return context.outcome(metrics={"hit": context.forge.act(context.provider, 1) / 2})

    scenario = EvaluationScenario("double", "", ["policy"], play)
    return EvaluationSuite("Doubling", [scenario], metrics=[Metric("hit", low=0, high=1)])


@pytest.mark.parametrize("broken", [2, 6])
def test_a_suites_own_error_is_not_charged_to_the_provider(broken):
    suite = doubling(lambda episode: episode < broken)
    report = evaluate(suite=suite, policy={"exact": lambda _: 2}, episodes=6)
    for text in (report.to_markdown(), html.unescape(report.to_html())):
        assert f"The suite's own code failed in {broken} of 6 episodes" in text
        assert "Worst of" not in text
        assert "Lowest-ranked" not in text
    means = [found["mean"] for found in report.provider_summaries[0].metrics.values()]
    assert means == [1] * (broken < 6)


def test_an_answer_that_makes_the_suite_raise_is_the_providers_failure():
    answers = iter([2, 2, 2, "two"])
    policies = {"sound": lambda _: 2, "wordy": lambda _: next(answers)}
    report = evaluate(suite=doubling(lambda _: False), policy=policies, episodes=4)
    assert [one.metrics["hit"]["mean"] for one in report.provider_summaries] == [1, 0.75]
    assert "Worst of wordy: double #3, TypeError" in report.to_markdown()


def test_crashing_on_hard_starts_gains_nothing():
    policies = {"sound": contest.Skilled(0.5), "crashing": contest.Skilled(0.5, crashes_above=0.5)}
    report = evaluate(suite=contest.tasks(), policy=policies)
    crashing, sound = (summary.metrics for summary in report.provider_summaries)
    assert crashing["success"]["mean"] == sound["success"]["mean"]
    assert crashing["loss"]["mean"] is None
    assert crashing["loss"]["missing"]["failed"] + crashing["loss"]["count"] == 20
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


def test_the_answer_line_has_the_figures_of_the_metric_that_it_judges():
    line = wf(*flags(weak=0.1, strong=0.9), "--metric", "loss").text.splitlines()[2]
    assert line.startswith("**strong is better than weak.** Mean loss: ")


def test_starts_that_no_seed_repeats_get_no_verdict_and_no_command_unless_unpaired():
    both = flags("random_starts", weak=0.1, strong=0.9)
    paired, unpaired = wf(*both).text, wf(*both, "--unpaired").text
    assert "**strong cannot be compared with weak.**" in paired
    assert "**strong is better than weak.**" in unpaired
    assert "Rerun:" not in paired + unpaired
    assert wf(*both, "--until-decided", *JSON).json["race"]["winner"] is None


def test_the_leader_of_several_comes_with_a_command_for_fresh_seeds():
    text = wf(*flags(weak=0.05, good=0.8, better=0.9), "--episodes", 30).text
    assert "better leads, but is not surely better than 1 of the 2 others" in text
    command = re.search(r"fresh seeds: `wf (.*)`", text)[1]
    before, again = wf("replay", "latest", *JSON).json, wf(*shlex.split(command), *JSON).json
    assert again["provenance"]["providers"] == ["good", "better"]
    assert not {one["seed"] for one in before["results"]} & {
        one["seed"] for one in again["results"]
    }


def measured(declared, **by_provider):
    """Return the Markdown report of providers whose metrics are functions of the episode."""

    def play(context):
        return context.outcome(metrics=by_provider[context.provider](context.episode))

    suite = EvaluationSuite("S", [EvaluationScenario("s", "", [], play)], metrics=declared)
    providers = dict.fromkeys(by_provider, "mock")
    return evaluate(suite=suite, provider=providers, episodes=12).to_markdown()


def test_the_answer_line_says_what_would_change_its_reading():
    lost = {"success": 0, "success_once": 1, "actions_out_of_bounds": 3}
    line = measured([contest.SUCCESS], a=lambda _: lost).splitlines()[2]
    assert "success_once exceeds success: a 1.00 against 0.00" in line
    assert "Actions were out of bounds: a in 12 of 12 episodes" in line

    declared = [Metric("action_match@1", low=0, high=1), Metric("mse@1", False, low=0)]
    errors = {"a": lambda n: {"action_match@1": 1, "mse@1": 16.0 * (n + 1)}}
    errors["b"] = lambda n: {"action_match@1": 1, "mse@1": n + 1.0}
    assert "By mse@1, however, b is better than a" in measured(declared, **errors).splitlines()[2]


def test_a_success_is_never_the_worst_episode():
    assert "Worst" not in measured([contest.SUCCESS], a=lambda _: {"success": 1})
    text = measured([contest.SUCCESS], a=lambda n: {"success": n != 7})
    assert re.findall(r"orst of a: (s #\d+)", text) == ["s #7"]


def test_a_policy_that_fails_in_every_episode_still_gets_a_page():
    report = evaluate(env="CartPole-v1", policy=lambda _: 1 / 0, episodes=2)
    assert "Lowest-ranked episodes" in report.to_html()
