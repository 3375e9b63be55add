import random

import pytest
from hypothesis import given, strategies as st
from scipy import stats

from worldforge_host.compare.differences import beyond_chance, judge_difference
from worldforge_host.compare.findings import counterparts
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.plots import Mark, delta_plot

RETURN, RATE = MetricRecord("return"), MetricRecord("success", low=0, high=1)
LOSS = MetricRecord("loss", False, low=0)


def status(pairs, metric, margin=None):
    return judge_difference({"s": pairs}, metric, margin).status


def test_a_few_pairs_have_scipys_paired_interval():
    old, new = [1.0, 5.0, 2.0, 8.0, 3.0, 4.0], [2.5, 5.5, 4.0, 8.2, 3.9, 4.1]
    found = judge_difference({"s": list(zip(old, new, strict=True))}, RETURN)
    expected = stats.ttest_rel(new, old).confidence_interval()
    assert (found.status, found.interval) == ("improved", pytest.approx(list(expected), abs=1e-3))


@pytest.mark.parametrize(
    ("pairs", "metric", "margin", "expected"),
    [
        ([(x, 80 * x) for x in [1e9, *range(1, 20)]], LOSS, None, "regressed"),
        ([(x, 80 * x) for x in range(1, 20)], RETURN, None, "improved"),
        ([(100 + x, 99 + x) for x in range(20)], RETURN, None, "unchanged"),
        ([(100 + x, 99 + x) for x in range(20)], RETURN, 0.5, "regressed"),
        ([(100, 0)] * 4, RETURN, None, "inconclusive"),
        ([(1, 0)] * 5, RATE, None, "regressed"),
        ([(1, 1)] * 20, RATE, None, "inconclusive"),
        ([(1, 1)] * 200, RATE, None, "unchanged"),
    ],
)
def test_a_verdict_follows_direction_margin_and_evidence(pairs, metric, margin, expected):
    assert status(pairs, metric, margin) == expected


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1))
def test_any_values_get_a_verdict_and_a_plot(pairs):
    found = judge_difference({"s": pairs}, RETURN)
    assert found.status != ("improved" if found.difference <= 0 else "regressed")
    plot = delta_plot([Mark("", found.difference, None, *found.interval or ())])
    assert all(230 <= x <= 640 for x in plot.rows[0][3:])


@pytest.mark.parametrize(("better", "worse"), [(0, 5), (0, 6), (2, 10), (3, 11), (40, 62)])
def test_one_scenario_takes_scipys_sign_test(better, worse):
    chance = stats.binomtest(better, better + worse, alternative="less").pvalue
    assert bool(beyond_chance({"s": (better, worse)})) == (chance <= 0.02)


def test_a_task_that_collapses_is_found_though_the_mean_rises():
    tasks = {f"t{n}": [(0, 1), *[(1, 1)] * 9] for n in range(49)} | {"lost": [(1, 0)] * 10}
    found = judge_difference(tasks, RATE)
    assert (found.status, found.worse_scenarios) == ("regressed", ["lost"])
    assert found.interval[0] > 0


@pytest.mark.parametrize("scenarios", [1, 50])
def test_false_verdicts_do_not_grow_with_the_scenarios(scenarios):
    draw = random.Random(0).random

    def task():
        return [(float(draw() < 0.5), float(draw() < 0.5)) for _ in range(20)]

    found = [
        judge_difference({str(n): task() for n in range(scenarios)}, RATE).status
        for _ in range(300)
    ]
    assert max(found.count("regressed"), found.count("improved")) <= 0.05 * len(found)


def test_as_many_more_pairs_as_advised_mostly_decide():
    draw = random.Random(0).gauss
    noise = [draw(0, 1) for _ in range(20)]
    found = judge_difference({"s": [(0, x - sum(noise) / 20 + 0.3) for x in noise]}, RETURN)
    assert found.status == "inconclusive"
    size = 20 + found.more_pairs
    later = [status([(0, draw(0.3, 1)) for _ in range(size)], RETURN) for _ in range(100)]
    assert 60 <= later.count("improved") <= 97


@pytest.mark.parametrize(
    ("old", "new", "given", "expected"),
    [
        ("chance v1", "chance v2", {}, ["chance", "v1"]),
        ("v1", "v1 v2", {}, ["v1", "v1"]),
        ("a b", "c d", {}, [None, None]),
        ("a b", "c d", {"c": "b"}, ["b", "a"]),
        ("a b", "a b c", {}, ["a", "b", None]),
    ],
)
def test_a_provider_is_compared_with_the_one_that_it_replaces(old, new, given, expected):
    assert list(counterparts(old.split(), new.split(), given).values()) == expected
