"""The function that judges two sets of episodes, against SciPy and known truths."""

import random

import pytest
from hypothesis import given, strategies as st
from scipy import stats

from worldforge_host.compare import wording
from worldforge_host.compare.episodes import EpisodeRow, by_provider, values_of
from worldforge_host.compare.findings import counterparts
from worldforge_host.compare.means import mean_of
from worldforge_host.compare.statistics import holm, sign_p_value, student_p_value
from worldforge_host.compare.verdicts import judge, leader_of
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.plots import Mark, delta_plot

RETURN, RATE = MetricRecord("m"), MetricRecord("m", low=0, high=1)
LOSS = MetricRecord("m", False, low=0)
CRASH, ENVIRONMENT_FAULT = {"error": "boom"}, {"error": "boom", "error_source": "environment"}


def sides(tasks, metric, units=0):
    """`tasks` is a list, or lists by task, of each provider's number or of its row's fields."""
    rows = [
        EpisodeRow(
            str(provider), task, n, n, "measured", unit=str(n % units) if units else None
        )._replace(**value if isinstance(value, dict) else {"metrics": {"m": value}})
        for task, episodes in (tasks if isinstance(tasks, dict) else {"s": tasks}).items()
        for n, episode in enumerate(episodes)
        for provider, value in enumerate(episode)
    ]
    return list(by_provider(values_of(rows, metric)).values())


def judged(tasks, metric, units=0, **keywords):
    return judge(*sides(tasks, metric, units), metric, **keywords)


def test_a_few_pairs_have_scipys_paired_interval_and_p_value():
    old, new = [1.0, 5.0, 2.0, 8.0, 3.0, 4.0], [2.5, 5.5, 4.0, 8.2, 3.9, 4.1]
    found, expected = judged(list(zip(old, new, strict=True)), RETURN), stats.ttest_rel(new, old)
    assert found.status == "improved"
    assert found.interval == pytest.approx(list(expected.confidence_interval()), abs=1e-3)
    assert found.p_value == pytest.approx(expected.pvalue, rel=1e-2)


@given(st.floats(0, 8), st.integers(1, 400), st.integers(0, 60), st.integers(1, 60))
def test_p_values_are_scipys(t, freedom, wins, losses):
    assert student_p_value(t, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), abs=1e-12)
    assert sign_p_value(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_holms_correction_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize(
    ("pairs", "metric", "margin", "status", "passes"),
    [
        ([(x, 80 * x) for x in [1e9, *range(1, 20)]], LOSS, None, "regressed", False),
        ([(x, 80 * x) for x in range(1, 20)], RETURN, None, "improved", True),
        ([(100 + x, 99 + x) for x in range(20)], RETURN, None, "inconclusive", False),
        ([(100 + x, 99 + x) for x in range(29)], RETURN, None, "unchanged", True),
        ([(100 + x, 99 + x) for x in range(20)], RETURN, 0.5, "regressed", False),
        ([(100, 0)] * 4, RETURN, None, "inconclusive", False),
        ([(1, 0)] * 5, RATE, None, "regressed", False),
        ([(1, 1)] * 5 + [(1, 0)] * 4 + [(0, 0)], RATE, None, "inconclusive", False),
        ([(1, 1)] * 40 + [(0, 1)] * 4 + [(0, 0)] * 6, RATE, None, "inconclusive", True),
        ([(1, 1)] * 28, RATE, None, "inconclusive", False),
        (
            [({"metrics": {"m": 1, "t": t}},) * 2 for t in range(10)],
            RATE,
            None,
            "unchanged",
            False,
        ),
        ([(1, 1)] * 29, RATE, None, "unchanged", True),
        ([(1, 1)] * 148, RATE, 0.01, "inconclusive", False),
        ([(1, 1)] * 149, RATE, 0.01, "unchanged", True),
        ([(500, 500)] * 10, RETURN, None, "inconclusive", False),
        ([(x / 7, x / 7) for x in range(28)], RETURN, None, "unchanged", False),
        ([(x / 7, x / 7) for x in range(29)], RETURN, None, "unchanged", True),
        ([(x, x) for x in range(40)] + [(1, CRASH)], RETURN, None, "regressed", False),
        ([(x, x) for x in range(40)] + [(CRASH, CRASH)], RETURN, None, "inconclusive", False),
        (
            [(x, x) for x in range(40)] + [(1, ENVIRONMENT_FAULT)],
            RETURN,
            None,
            "inconclusive",
            False,
        ),
        ([(CRASH, 1)] * 20 + [(1, 0)] * 6, RATE, None, "regressed", False),
    ],
)
def test_a_gate_passes_only_on_evidence(pairs, metric, margin, status, passes):
    found = judged(pairs, metric, is_gate=True, margin=margin)
    assert (found.status, found.rules_out_drop) == (status, passes)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("episodes", [3, 7])
def test_a_few_sound_episodes_do_not_pass_a_policy_that_fails_from_every_tenth_start(
    noise, episodes
):
    chance = random.Random(0)

    def passes():
        old = [chance.uniform(90, 110) for _ in range(episodes)]
        pairs = [(x, 0 if chance.random() < 0.1 else chance.gauss(x, noise)) for x in old]
        return judged(pairs, RETURN, is_gate=True).rules_out_drop

    assert sum(passes() for _ in range(100)) <= 5


def test_a_gate_on_equal_episodes_passes_with_as_many_more_as_it_advises():
    def gate(count):
        return judged([(x, x) for x in range(count)], RETURN, is_gate=True)

    assert wording.reason(gate(10)).endswith("about 19 more episodes would decide")
    assert wording.to_dict("", "", gate(10))["more_episodes"] == 19
    assert gate(10 + 19).rules_out_drop


@pytest.mark.parametrize("unpaired", [False, True])
def test_a_data_set_needs_more_recordings_and_not_a_higher_number_of_episodes(unpaired):
    found = judged([(0, 1), (1, 0), (0, 1), (2, 3)], RETURN, units=4, unpaired=unpaired)
    assert "more units, such as recorded episodes, would decide" in wording.reason(found)
    assert wording.to_dict("", "", found)["more_episodes"] is None


def test_the_reason_names_the_test_where_the_interval_holds_zero():
    found = judged([(x, 80 * x) for x in [1e9, *range(1, 20)]], LOSS)
    assert found.interval[0] < 0 < found.interval[1]
    assert wording.reason(found).endswith("worse in 20 of 20 pairs; p = 0.0000381; by a sign test")

    contrary = judged([(0, -1)] * 18 + [(0, 9.5)] * 2, RETURN)
    assert contrary.status == "inconclusive"
    assert "a few large differences outweigh" in wording.reason(contrary)


def test_a_failure_gets_the_worst_bound_or_leaves_no_mean():
    episodes = [(0.5, 0.9)] * 2 + [(0.5, CRASH), (0.5, None), (0.5, {"metrics": {}})] * 6
    assert mean_of(sides(episodes, RATE)[1], RATE).value == pytest.approx(0.09)

    found = judged(episodes, RETURN)
    assert (found.status, found.difference) == ("regressed", None)
    assert wording.shown(found.candidate) == "n/a (18 failed; 0.900 over the other 2)"
    assert judged([(0, x) for x in range(1, 40)] + [(0, CRASH)], RETURN).status == "inconclusive"


def test_a_fault_of_the_environment_is_not_charged_to_the_provider():
    mean = mean_of(sides([(1,), (1,), (ENVIRONMENT_FAULT,)], RATE)[0], RATE)
    assert (mean.value, mean.failed, mean.left_out) == (1, 0, 1)


def test_windows_of_one_recording_are_one_unit():
    draw = random.Random(0).gauss
    offsets = [draw(0, 1) for _ in range(5)]
    differences = [offsets[n % 5] + draw(0, 0.1) for n in range(50)]
    found = judged([(0, difference) for difference in differences], RETURN, units=5)
    means = [sum(differences[n::5]) / 10 for n in range(5)]
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert (found.units, found.interval) == (5, pytest.approx(list(expected)))
    assert judged([(0, 1 + n / 99) for n in range(50)], RETURN, units=2).status == "inconclusive"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"start": "b"}, "their starts differ for 9 of 9 seeds"),
        ({"scenario": "other"}, "only one side has the task other"),
        ({"conditions": {"suite.context": 4}}, "Give both the same --option suite.context=VALUE"),
        ({"state": "unfinished"}, "not all episodes have finished"),
    ],
)
def test_sides_that_did_other_work_get_no_verdict(fields, cause):
    old = {"start": "a", "conditions": {"suite.context": 1}, "metrics": {"m": 0}}
    found = judged([(old, old | {"metrics": {"m": 1}} | fields)] * 9, RATE)
    assert found.status == "not_comparable"
    assert cause in wording.reason(found)


def test_two_samples_of_rates_have_newcombes_interval_with_a_continuity_correction():
    old, new = sides([(n < 48, n < 56) for n in range(80)], RATE)
    found = judge(old, new[:70], RATE, unpaired=True)
    # Newcombe's own example (1998): 56 of 70 against 48 of 80 gives 0.0524 to 0.3339.
    assert found.interval == pytest.approx([0.0524 - 1 / 140, 0.3339 + 1 / 140], abs=1e-4)


def test_a_task_that_collapses_is_found_though_the_mean_rises():
    tasks = {f"t{n}": [(0, 1), *[(1, 1)] * 9] for n in range(49)} | {"lost": [(1, 0)] * 10}
    found = judged(tasks, RATE, is_gate=True)
    assert (found.status, found.worse_scenarios) == ("regressed", ["lost"])
    assert found.interval[0] > 0


def test_false_regressions_do_not_grow_with_the_scenarios():
    draw = random.Random(0).random

    def tasks():
        return {str(n): [(draw() < 0.5, draw() < 0.5) for _ in range(10)] for n in range(20)}

    found = [judged(tasks(), RATE, is_gate=True).status for _ in range(200)]
    assert found.count("regressed") <= 0.05 * len(found)


def test_as_many_more_episodes_as_advised_mostly_decide():
    draw = random.Random(0).gauss
    noise = [draw(0, 1) for _ in range(20)]
    found = judged([(0, x - sum(noise) / 20 + 0.3) for x in noise], RETURN)
    assert found.status == "inconclusive"
    size = 20 + wording.to_dict("", "", found)["more_episodes"]
    later = [judged([(0, draw(0.3, 1)) for _ in range(size)], RETURN).status for _ in range(100)]
    assert 60 <= later.count("improved") <= 97


def test_the_best_of_many_equal_providers_is_not_surely_better_and_a_clear_winner_is():
    draw = random.Random(0).random
    equal = [[draw() < 0.5 for _ in range(60)] for _ in range(10)]
    _, against = leader_of(dict(enumerate(sides(equal, RATE))), RATE)
    assert wording.lead("X", against) == (
        False,
        "X leads, but is not surely better than 59 of the 59 others.",
    )

    leader, against = leader_of(dict(enumerate(sides([(0, 1, 0)] * 12, RATE))), RATE)
    assert (leader, wording.lead("X", against)[0]) == (1, True)


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
OUTCOMES = st.sampled_from([0.0, 0.25, 1.0, CRASH, ENVIRONMENT_FAULT]) | st.floats(0, 1)
EPISODES = st.lists(st.tuples(OUTCOMES, OUTCOMES), min_size=1, max_size=30)
METRICS = st.sampled_from([RETURN, RATE, LOSS])


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1))
def test_any_values_get_a_verdict_and_a_plot(pairs):
    found = judged(pairs, RETURN)
    assert found.status != ("improved" if found.difference <= 0 else "regressed")
    plot = delta_plot([Mark("", found.difference, None, *found.interval or ())])
    assert all(230 <= x <= 640 for x in plot.rows[0][3:])


@given(EPISODES, METRICS, st.integers(0, 7), st.booleans(), st.randoms())
def test_no_order_and_no_name_changes_a_verdict(episodes, metric, units, unpaired, chance):
    old, new = sides(episodes, metric, units)
    found = judge(old, new, metric, unpaired=unpaired)
    mirrored = {"improved": "regressed", "regressed": "improved"}.get(found.status, found.status)
    assert judge(new, old, metric, unpaired=unpaired).status == mirrored

    shuffled = [
        [
            value._replace(row=value.row._replace(provider=name))
            for value in chance.sample(side, len(side))
        ]
        for name, side in (("z", old), ("a", new))
    ]
    again = judge(*shuffled, metric, unpaired=unpaired)
    assert (again.status, again.interval) == (found.status, found.interval)
    assert found.interval is None or found.interval[0] < found.interval[1]


@given(st.lists(OUTCOMES, min_size=1, max_size=30), METRICS, st.booleans(), st.booleans())
def test_a_provider_never_beats_its_own_copy(outcomes, metric, unpaired, is_gate):
    found = judged([(one, one) for one in outcomes], metric, unpaired=unpaired, is_gate=is_gate)
    assert found.status in ("unchanged", "inconclusive")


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
