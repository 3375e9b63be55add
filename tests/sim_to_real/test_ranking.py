import math

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from scipy import stats

from worldforge_host.sim_to_real import ranking

SMALL = st.integers(-4, 4)
MEANS = st.lists(st.tuples(SMALL, SMALL), min_size=3, max_size=8)


def columns(rows):
    return np.array(rows, dtype=float).T[:, :, None]


def test_simplers_published_vector():
    real, imagined = np.array(
        [[0.907, 0.853, 0.920, 0.760, 0.133, 0.293], [0.787, 0.857, 0.710, 0.567, 0.027, 0.170]]
    )[:, :, None]
    assert ranking.mmrv(real, imagined, imagined)[0] == pytest.approx(0.0313, abs=5e-5)
    assert ranking.mmrv(imagined, real, real)[0] == pytest.approx(0.0618, abs=5e-5)
    assert ranking.pearson(real, imagined)[0] == pytest.approx(0.9754, abs=5e-5)
    assert ranking.regret(real, imagined, imagined)[0] == pytest.approx(0.920 - 0.853)


@given(MEANS)
def test_correlations_equal_scipys(means):
    real, imagined = columns(means)
    assume(np.ptp(real) and np.ptp(imagined))
    for ours, theirs in ((ranking.pearson, stats.pearsonr), (ranking.spearman, stats.spearmanr)):
        expected = theirs(real[:, 0], imagined[:, 0]).statistic
        assert ours(real, imagined)[0] == pytest.approx(expected, abs=1e-12)


def test_a_constant_model_is_as_bad_as_a_reversed_one_whatever_its_rounding():
    real, constant = columns([(1, 0.3), (2, 0.3), (4, 0.1 + 0.2)])
    assert ranking.mmrv(real, constant, constant) == ranking.mmrv(real, -real, -real) == 8 / 3
    assert ranking.regret(real, constant, constant) == 3
    assert math.isnan(ranking.pearson(real, constant)[0])
    assert math.isnan(ranking.spearman(real, constant)[0])


@given(st.lists(st.tuples(SMALL, SMALL, st.integers(0, 3), st.integers(0, 3)), min_size=3))
def test_a_range_of_means_never_does_better_than_a_mean_inside_it(rows):
    real, imagined, below, above = columns(rows)
    for figure in (ranking.mmrv, ranking.regret):
        assert figure(real, imagined - below, imagined + above) >= figure(real, imagined, imagined)
