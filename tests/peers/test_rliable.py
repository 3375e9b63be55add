"""rliable needs an older pandas than ours, so this runs in an environment of its own."""

import numpy as np
import pytest
from rliable.library import get_interval_estimates
from rliable.metrics import aggregate_iqm, aggregate_mean

from support.rliable_figures import RLIABLE, scores


@pytest.mark.parametrize("shape", RLIABLE)
def test_the_recorded_figures_are_rliables(shape):
    np.random.seed(0)
    values, ends = get_interval_estimates(
        {"": np.array(scores(*shape)).T},
        lambda table: np.array([aggregate_mean(table), aggregate_iqm(table)]),
        reps=5000,
    )
    found = np.vstack([values[""], ends[""]]).T
    assert found == pytest.approx(np.array(list(RLIABLE[shape].values())), abs=0.004)
