"""How well a model's draws (S, ...) describe its error. No figure favours a larger or smaller S."""

import math

import numpy as np

from worldforge_suite_standard.world_models.trees import Array

# The nominal coverages of the central intervals, in percent.
LEVELS = tuple(range(10, 100, 10))
# The range of S draws covers (S - 1) / (S + 1), so fewer than these cannot span 90 %.
_FEWEST_FOR_RANKS = 19
_ROUNDING_ULPS = 8


def crps(draws: Array, true: Array) -> Array:
    """Return the fair CRPS of each number. The plain estimator would penalise a small S."""
    count, errors = len(draws), np.sort(np.subtract(draws, true, dtype=float), axis=0)
    # The sum of all distances between sorted draws, without forming the pairs.
    distances = np.tensordot(2 * np.arange(count) - (count - 1), errors, 1)
    return np.asarray(np.maximum(np.abs(errors).mean(0) - distances / (count * (count - 1)), 0))


def coverage(draws: Array, true: Array) -> tuple[Array, int]:
    """Return how many true numbers (K, ...) lie in each level's interval, and of how many.

    Numbers that every draw gets right, such as a still background, do not count. They test no
    interval, and would hide the numbers that do.
    """
    errors = np.subtract(draws, true, dtype=float)
    errors = errors[:, np.abs(errors).max(axis=0) > _rounding(true)]
    inside = _inside_ranks if len(draws) >= _FEWEST_FOR_RANKS else _inside_student
    return np.array(inside(errors)), errors.shape[1]


def _rounding(true: Array) -> Array | float:
    if true.dtype.kind != "f":
        return 0.0
    return np.asarray(_ROUNDING_ULPS * np.spacing(np.abs(true).max(axis=0)))


def _inside_ranks(errors: Array) -> list[float]:
    """A calibrated model's truth takes each of the S + 1 ranks equally often.

    A rank that straddles an interval's end counts in part, which makes this exact for any
    distribution, even one with ties.
    """
    ranks = len(errors) + 1
    low, high = 100 * (errors < 0).sum(0) / ranks, 100 * ((errors <= 0).sum(0) + 1) / ranks
    ends = ((50 - level / 2, 50 + level / 2) for level in LEVELS)
    return [float(((high.clip(*end) - low.clip(*end)) / (high - low)).sum()) for end in ends]


def _inside_student(errors: Array) -> list[float]:
    """Student's prediction interval, which is exact for Gaussian draws."""
    from scipy.special import stdtrit

    count, miss = len(errors), np.abs(errors.mean(axis=0))
    scale = errors.std(axis=0, ddof=1) * math.sqrt(1 + 1 / count)
    return [
        float((miss <= stdtrit(count - 1, 0.5 + level / 200) * scale).sum()) for level in LEVELS
    ]
