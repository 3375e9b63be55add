import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from worldforge_host.compare.estimates import stratified_estimate
from worldforge_host.log.origins import MetricRecord
from worldforge_host.sim_to_real.prediction_powered import combine

RETURN, SUCCESS = MetricRecord("return"), MetricRecord("success", low=0, high=1)


def combined(real, imagined, size=20, metric=RETURN):
    return combine(real[:size].tolist(), imagined[:size].tolist(), imagined[size:].tolist(), metric)


def test_the_estimate_and_interval_of_a_large_sample_are_the_textbooks():
    random, n, more = np.random.default_rng(0), 2000, 8000
    real = random.normal(size=n + more)
    imagined = real + random.normal(3, 0.5, n + more)
    y, f, g = real[:n], imagined[:n], imagined[n:]
    weight = np.cov(y, f)[0, 1] / ((1 + n / more) * f.var(ddof=1))
    reach = 1.96 * math.sqrt(weight**2 * g.var() / more + (y - weight * f).var() / n)
    found = combined(real, imagined, n)
    assert found.weight == pytest.approx(weight, rel=0.01)
    assert found.value == pytest.approx(weight * g.mean() + (y - weight * f).mean(), abs=1e-3)
    assert np.ptp(found.interval) == pytest.approx(2 * reach, rel=0.02)


@pytest.mark.parametrize("factor", [0, -1, math.nan, 1e300])
def test_a_model_that_knows_nothing_leaves_the_real_estimate(factor):
    real = np.random.default_rng(0).normal(size=200)
    alone = stratified_estimate([real[:20].tolist()])
    assert combined(real, factor * real) == (alone.value, alone.interval, 0, 0)


def test_a_model_that_diverges_in_the_bad_starts_does_not_bias_the_estimate():
    draws = np.random.default_rng(0).normal(size=(200, 220))
    found = [combined(real, np.where(real < -0.5, np.nan, real)) for real in draws]
    assert np.mean([one.value for one in found]) == pytest.approx(0, abs=0.05)
    assert np.mean([one.interval[0] <= 0 <= one.interval[1] for one in found]) >= 0.93


def test_real_starts_that_were_picked_for_being_hard_give_no_estimate():
    real = np.sort(np.random.default_rng(0).normal(size=500))
    assert "not from one source" in combined(real, real)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=12, max_size=40))
def test_a_rate_has_an_interval_of_some_width_inside_its_bounds(pairs):
    real, imagined = np.array(pairs, dtype=float).T
    found = combined(real, np.tile(imagined, 3), 10, SUCCESS)
    low, high = found.interval
    assert 0 <= low <= found.value <= high <= 1
    assert high - low > 0.05
