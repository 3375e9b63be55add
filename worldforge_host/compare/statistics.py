"""Wilson's interval, Student's distribution and the sign test."""

import itertools
import math
from collections.abc import Sequence

NORMAL_QUANTILE = _Z = 1.959963984540054
_T_FOR_FEW = {1: 12.706204736, 2: 4.302652730, 3: 3.182446305, 4: 2.776445105}
_MOST_COUNTED_EXACTLY = 2000


def wilson_interval(successes: int, trials: int) -> list[float]:
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    deviation = math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    half_width = _Z * deviation / (trials + _Z**2)
    low, high = middle - half_width, middle + half_width
    return [low if successes else 0.0, high if successes < trials else 1.0]


def mean(values: Sequence[float]) -> float:
    # Dividing by a power of two is exact, and keeps the sum finite.
    scale = 2.0**600 if max(map(abs, values)) > 1e100 else 1.0
    return math.fsum(value / scale for value in values) / len(values) * scale


def student_t(freedom: int) -> float:
    """Return the 97.5 % t quantile. Fisher's expansion is right to three decimals from 5 on."""
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return _T_FOR_FEW.get(freedom) or math.fsum(t / freedom**n for n, t in enumerate(terms))


def student_p_value(t: float, freedom: int) -> float:
    """Return the two-sided p-value, by the finite series for whole degrees of freedom."""
    freedom = min(freedom, 500)  # More would change the third digit at most.
    angle = math.atan(abs(t) / math.sqrt(freedom))
    is_odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    inside = math.sin(angle) * total
    return max(0.0, 1 - ((angle + inside) * 2 / math.pi if is_odd else inside))


def sign_p_value(wins: int, losses: int) -> float:
    """Return the two-sided p-value of the sign test."""
    tosses, fewer = wins + losses, min(wins, losses)
    if tosses > _MOST_COUNTED_EXACTLY:
        return min(1.0, math.erfc((tosses - 2 * fewer - 1) / math.sqrt(2 * tosses)))
    return min(1.0, sum(math.comb(tosses, heads) for heads in range(fewer + 1)) / (1 << tosses) * 2)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, so that all their tests together keep the error rate."""
    ordered = sorted(p_values)
    steps = [(len(ordered) - rank) * p for rank, p in enumerate(ordered)]
    adjusted = dict(zip(ordered, itertools.accumulate(steps, max), strict=True))
    return [min(1.0, adjusted[p]) for p in p_values]


def binomial_critical_value(tosses: int, chance: float) -> int:
    """Return the largest k with P(heads <= k) <= `chance` for a fair coin, or -1 if none."""
    if tosses > _MOST_COUNTED_EXACTLY:
        from statistics import NormalDist

        return math.floor((tosses - 1 + NormalDist().inv_cdf(chance) * math.sqrt(tosses)) / 2)
    heads, ways, total = 0, 1, 1
    while total / 2**tosses <= chance:
        heads += 1
        ways = ways * (tosses - heads + 1) // heads
        total += ways
    return heads - 1
