import math
import random

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from support.rliable_figures import RLIABLE, scores
from worldforge_host.compare.estimates import stratified_estimate


def estimate(values, *statistic, **bounds):
    return stratified_estimate([values], *statistic, **bounds)


def skewed(size):
    draw = random.Random(size).random
    return [draw() * draw() * draw() for _ in range(size)]


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
@pytest.mark.parametrize("shape", RLIABLE)
def test_stratified_estimates_are_rliables_but_for_its_narrowness(shape, statistic):
    value, low, high = RLIABLE[shape][statistic]
    ours = stratified_estimate(scores(*shape), statistic)
    assert ours.value == pytest.approx(value)
    # Resampling n seeds understates their variance by (n - 1) / n, which rliable leaves so.
    reach = (high - low) / 2 * math.sqrt(shape[0] / (shape[0] - 1))
    assert ours.interval == pytest.approx([low, high], abs=0.25 * reach)
    assert 0.98 <= (ours.interval[1] - ours.interval[0]) / (2 * reach) <= 1.1


@pytest.mark.parametrize(("successes", "size"), [(0, 1), (0, 20), (7, 20), (50, 50)])
def test_a_rate_has_scipys_wilson_interval_in_any_unit(successes, size):
    expected = np.array(stats.binomtest(successes, size).proportion_ci(method="wilson"))
    values = [100] * successes + [0] * (size - successes)
    assert estimate(values, low=0, high=100).interval == pytest.approx(100 * expected)


@pytest.mark.parametrize("size", [2, 3, 5, 7])
def test_a_few_values_have_students_interval(size):
    expected = stats.ttest_1samp(skewed(size), 0).confidence_interval()
    assert estimate(skewed(size)).interval == pytest.approx(list(expected), abs=1e-3)


@pytest.mark.parametrize("size", [30, 500, 501])
def test_a_skewed_mean_has_a_studentised_bootstraps_long_side_and_students_short_one(size):
    values = np.array(skewed(size))
    drawn = np.random.default_rng(0).choice(values, (10_000, size))
    lowest = np.quantile(stats.ttest_1samp(drawn, values.mean(), axis=1).statistic, 0.025)
    ends = (np.array(estimate(skewed(size)).interval) - values.mean()) / stats.sem(values)
    assert ends == pytest.approx([stats.t.ppf(0.025, size - 1), -lowest], rel=0.08)
    assert ends[1] > -ends[0]


@pytest.mark.parametrize("size", [200, 2000])
def test_the_iqm_and_its_interval_are_scipys(size):
    values = skewed(size)
    ours, (low, high) = estimate(values, "iqm"), stats.mstats.trimmed_mean_ci(values, (0.25, 0.25))
    assert ours.value == pytest.approx(stats.trim_mean(values, 0.25))
    assert ours.interval == pytest.approx([low, high], abs=0.1 * (high - low))


@given(
    st.lists(st.lists(st.floats(0, allow_infinity=False), min_size=1), min_size=1, max_size=4),
    st.sampled_from(["mean", "iqm"]),
)
def test_an_interval_is_finite_inside_the_range_and_blind_to_order(groups, statistic):
    found = stratified_estimate(groups, statistic, low=0)
    low, high = found.interval or [found.value] * 2
    assert 0 <= low <= found.value <= high < math.inf
    assert found == stratified_estimate([group[::-1] for group in groups[::-1]], statistic, low=0)


def test_every_machine_gives_the_same_bits():
    assert estimate(skewed(30)).interval == [0.11404634544020606, 0.23055052051068914]
    assert stratified_estimate(scores(5, 26), "iqm").interval == [
        0.7117604736966461,
        0.8233280857453987,
    ]


def test_equal_values_have_an_interval_only_between_bounds():
    assert estimate([500.0] * 10).interval is None
    assert estimate([0.1 + 0.2, 0.3] * 5, low=0).interval is None
    missed = stats.binomtest(0, 10).proportion_ci(method="exact").high
    expected = [0.5 - missed / 2, 0.5 + missed / 2]
    assert estimate([0.5] * 10, low=0, high=1).interval == pytest.approx(expected)
