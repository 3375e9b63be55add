"""How well imagined means rank policies, for many resamples at once.

An array has a row for each policy and a column for each resample. Higher is better in all of them.
"""

import numpy as np
from numpy.typing import NDArray

from worldforge_host.compare.bootstrap import Floats

# Means that differ by less than this share of their size are equal but for rounding.
_ROUNDING = 1e-12


def is_above(one: Floats | float, other: Floats | float) -> NDArray[np.bool_]:
    above: NDArray[np.bool_] = one - other > _ROUNDING * np.maximum(np.abs(one), np.abs(other))
    return above


def mmrv(real: Floats, least: Floats, most: Floats) -> Floats:
    """Return the mean maximum rank violation, for imagined means between `least` and `most`.

    A pair is in violation unless the model surely orders it as reality does, so a tie never helps.
    """
    total = np.zeros(real.shape[1])
    for own, low, high in zip(real, least, most, strict=True):
        is_wrong = is_above(own, real) & ~is_above(low, most)
        is_wrong |= is_above(real, own) & ~is_above(least, high)
        total += (abs(real - own) * is_wrong).max(axis=0)
    return total / len(real)


def regret(real: Floats, least: Floats, most: Floats) -> Floats:
    """Return what is lost with the worst of the policies that the model may rank first."""
    may_lead, best = ~is_above(least.max(axis=0), most), real.max(axis=0)
    loss: Floats = ((best - real) * (may_lead & is_above(best, real))).max(axis=0)
    return loss


def pearson(real: Floats, imagined: Floats) -> Floats:
    """Return NaN where either side gives all policies the same mean."""
    across, up = _standardised(real), _standardised(imagined)
    correlation: Floats = np.clip(sum(across * up), -1, 1)
    return correlation


def spearman(real: Floats, imagined: Floats) -> Floats:
    return pearson(_ranks(real), _ranks(imagined))


def _standardised(means: Floats) -> Floats:
    low, high = means.min(axis=0), means.max(axis=0)
    shares = (means - low) / np.where(is_above(high, low), high - low, np.nan)
    centred = shares - sum(shares) / len(shares)
    scaled: Floats = centred / np.sqrt(sum(centred * centred))
    return scaled


def _ranks(means: Floats) -> Floats:
    """Count the policies below, less those above. Tied policies share a rank."""
    counts = [is_above(own, means).sum(axis=0) - is_above(means, own).sum(axis=0) for own in means]
    return np.array(counts, dtype=float)
