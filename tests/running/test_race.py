import random
import shutil

import pytest

from support import contest
from support.commands import cut_short, wf
from support.contest import flags
from support.logs import query
from worldforge_host import EvaluationScenario, EvaluationSuite, evaluate
from worldforge_host.running.race import BettingTest

JSON = ("--format", "json")
RACE = (*flags(weak=0.2, strong=0.8), "--until-decided", "--episodes", 200, *JSON)


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(contest.__file__, "c.py")


def race(rates, draw):
    test = BettingTest()
    for pairs in range(1, 201):
        luck = draw()
        first, second = luck < rates[0], (luck if draw() < 0.7 else draw()) < rates[1]
        test.add(second - first)
        if test.leader is not None:
            return test.leader, pairs
    return None, 200


def test_equal_providers_seldom_win_and_unequal_ones_soon_do():
    draw = random.Random(0).random
    assert sum(race((0.5, 0.5), draw)[0] is not None for _ in range(300)) <= 15
    winners, pairs = zip(*(race((0.5, 0.7), draw) for _ in range(300)), strict=True)
    assert winners.count(1) >= 290
    assert sum(pairs) / 300 <= 70


@pytest.mark.slow
def test_every_route_stops_at_the_same_episode():
    whole = wf(*RACE, "--require", "success >= 0").json
    assert whole["race"] == {"winner": "strong", "metric": "success", "episodes": whole["episodes"]}
    assert len(whole["results"]) == 2 * whole["episodes"] < 60
    assert (whole["complete"], whole["requirements"][0]["lacking"]) == (True, 0)
    assert whole["comparisons"][0]["interval"] is None
    assert whole["comparisons"][0]["p_value"] is None
    assert "- strong is better than weak" in wf("replay", "latest").text
    assert wf("rescore", "latest", *JSON).json["results"] == whole["results"]
    on_workers = wf(*RACE, "--workers", 2).json
    cut_short(*RACE, last_seq=17)
    for again in (on_workers, wf("resume", "latest", *JSON).json):
        assert (again["race"], again["results"]) == (whole["race"], whole["results"])


def test_tied_race_uses_all_episodes_and_has_no_winner():
    command = (*flags(a=0.5, b=0.51), "--option", "tasks.count=2", "--until-decided", *JSON)
    report = wf(*command, "--seeds", "3-9").json
    assert (report["race"]["winner"], len(report["results"])) == (None, 28)
    assert report["comparisons"][0]["status"] == "inconclusive"


def test_an_error_loses_its_pair():
    report = wf(*RACE, "--option", "strong.crashes_above=0", expect=3).json
    assert report["race"]["winner"] == "weak"


def test_providers_that_did_different_work_win_no_race():
    def play(context):
        context.mark_start(context.seed, conditions={"stride": context.provider})
        return context.outcome(metrics={"success": context.provider == "b"})

    suite = EvaluationSuite("S", [EvaluationScenario("s", "", [], play)], metrics=[contest.SUCCESS])
    both = {"a": "mock", "b": "mock"}
    report = evaluate(suite=suite, provider=both, episodes=12, until_decided=True).to_dict()
    assert report["comparisons"][0]["status"] == "not_comparable"
    assert report["race"]["winner"] is None


def test_a_race_needs_two_providers_and_a_bounded_metric():
    assert "two providers" in wf(*flags(a=0.5), "--until-decided", expect=2).errors
    assert "'loss' is not one" in wf(*RACE, "--metric", "loss", expect=2).errors
    assert "'loss' is not one" in wf(*RACE, "--option", "tasks.has_success=no", expect=2).errors
    assert query("SELECT count(*) FROM scenario_outcomes") == [(1,)]
