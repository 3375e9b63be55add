"""Resampling that gives the same bits on every machine.

Draws come from SHAKE-128, and not from a generator that NumPy may change. Sums are made by adding
whole rows one after another, as the order in which `sum` or `dot` adds depends on the processor.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# With 1,999, the 50th from either end is the 2.5 % point.
_RESAMPLES = 1999
_TAIL = 50


def studentised_quantiles(groups: Sequence[Sequence[float]]) -> tuple[float, float]:
    """Return the 2.5 and 97.5 % points of the mean's t statistic. Each group's mean must be 0."""
    total = variance = np.zeros(_RESAMPLES)
    for drawn in _resampled(groups):
        size, subtotal = len(drawn), _sum_rows(drawn)
        squares = np.maximum(_sum_rows(drawn * drawn) - subtotal * subtotal / size, 0)
        total, variance = total + subtotal, variance + squares * (size / (size - 1))
    # A resample of one value, repeated, has no spread.
    return percentile_interval(total / np.sqrt(np.maximum(variance, 1e-200)))


def trimmed_mean_interval(groups: Sequence[Sequence[float]], cut: int) -> tuple[float, float]:
    """Return the 2.5 and 97.5 % points of the mean without `cut` values at either end."""
    drawn = np.sort(np.concatenate(_resampled(groups)), axis=0)
    kept = drawn[cut : len(drawn) - cut]
    return percentile_interval(_sum_rows(kept) / len(kept))


def resampled_means(rows: Floats, stream: int = 0) -> Floats:
    """Return the mean of each row in each resample of the columns. Equal streams draw alike."""
    size = rows.shape[1]
    shares = rows / size
    draws = (_draw(b"column %d %d" % (stream, place), size, _RESAMPLES) for place in range(size))
    return _sum_rows(shares[:, chosen] for chosen in draws)


def _resampled(groups: Sequence[Sequence[float]]) -> list[Floats]:
    """Return an array for each group, in which a column is one resample of it."""
    draws = _draws(tuple(map(len, groups)))
    return [np.array(group)[chosen] for group, chosen in zip(groups, draws, strict=True)]


@lru_cache(maxsize=4)
def _draws(sizes: tuple[int, ...]) -> list[NDArray[np.int64]]:
    return [
        _draw(b"bootstrap %d" % number, size, size * _RESAMPLES).reshape(size, _RESAMPLES)
        for number, size in enumerate(sizes)
    ]


def _draw(key: bytes, size: int, count: int) -> NDArray[np.int64]:
    uniform = np.frombuffer(hashlib.shake_128(key).digest(4 * count), "<u4").astype(np.int64)
    return uniform * size >> 32


def _sum_rows(rows: Iterable[Floats]) -> Floats:
    return reduce(np.add, rows)


def percentile_interval(values: Floats) -> tuple[float, float]:
    ordered = np.sort(values)
    return float(ordered[_TAIL - 1]), float(ordered[-_TAIL])
