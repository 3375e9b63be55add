import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from worldforge_host.benchmark.measurements import latency_figures, median_interval
from worldforge_host.benchmark.plots import histogram, timeline
from worldforge_host.compare.statistics import binomial_critical_value

latencies = st.lists(st.floats(0, 1e7), min_size=1, max_size=300).map(np.array)


@given(latencies)
def test_percentiles_match_numpy_linear_interpolation(values):
    figures = latency_figures(values)
    ours = [figures[f"p{n}_latency_ms"] for n in (50, 95, 99)]
    assert ours == pytest.approx(np.percentile(values, [50, 95, 99]))


@pytest.mark.parametrize(
    ("count", "unsupported"),
    [(5, 3), (6, 2), (19, 2), (20, 1), (99, 1), (100, 0)],
)
def test_small_samples_are_flagged(count, unsupported):
    figures = latency_figures(np.arange(count, dtype=float))
    assert len(figures["too_few_samples"]) == unsupported
    assert (figures["p50_interval_low_ms"] is None) == (count < 6)


@pytest.mark.parametrize("tosses", [6, 17, 30, 2000, 2001, 3000])
def test_rare_count_matches_the_binomial_distribution(tosses):
    def at_most(heads):
        return sum(math.comb(tosses, each) for each in range(heads + 1)) / 2**tosses

    heads = binomial_critical_value(tosses, 0.025)
    assert at_most(heads) <= 0.025 < at_most(heads + 1)


def test_the_interval_holds_the_true_median_of_skewed_samples():
    samples = np.sort(np.random.default_rng(0).lognormal(size=(2000, 40)))
    held = sum(low <= 1 <= high for low, high in map(median_interval, samples))
    assert 0.95 <= held / 2000 <= 0.98


@given(latencies, st.integers(0, 5))
def test_plots_stay_inside_their_frames(values, failures):
    series = np.concatenate([values, [np.nan] * failures])
    bars, line = histogram(series), timeline(series)
    assert all(48 <= x <= 344 and 24 <= y <= 160 for x, y, _, _ in bars.bars)
    assert all(48 <= x <= 344 and 24 <= min(ys) <= max(ys) <= 160 for x, *ys in line.points)
    assert bool(line.failures) == bool(failures)
    assert bars.across.ticks()
    assert line.up.ticks()
