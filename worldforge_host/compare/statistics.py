"""95 % intervals for rates and means, and the sign test."""

import math
import sys
from collections.abc import Sequence

NORMAL_QUANTILE = _Z = 1.959963984540054
_T_FOR_FEW = {1: 12.706204736, 2: 4.302652730, 3: 3.182446305, 4: 2.776445105}
_MOST_COUNTED_EXACTLY = 2000
_LARGEST = sys.float_info.max


def wilson_interval(successes: int, trials: int) -> list[float]:
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return [middle - reach if successes else 0.0, middle + reach if successes < trials else 1.0]


def mean(values: Sequence[float]) -> float:
    scale = _scale(values)
    return math.fsum(value / scale for value in values) / len(values) * scale


def mean_interval(
    values: Sequence[float], least: float = -_LARGEST, most: float = _LARGEST
) -> list[float] | None:
    """Return Student's interval, within the values' possible range. One value gives none."""
    if len(values) < 2:
        return None
    middle, freedom = mean(values), len(values) - 1
    scale = _scale(values)
    squares = ((value / scale - middle / scale) ** 2 for value in values)
    spread = math.sqrt(math.fsum(squares) / freedom) * scale
    reach = student_t(freedom) * spread / math.sqrt(len(values))
    return [float(max(least, middle - reach)), float(min(most, middle + reach))]


def _scale(values: Sequence[float]) -> float:
    """Return a power of two that keeps sums and squares finite. Dividing by one is exact."""
    return 2.0**600 if max(map(abs, values)) > 1e100 else 1.0


def student_t(freedom: int) -> float:
    """Fisher's expansion around the normal quantile. From 5 on it is right to three decimals."""
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return _T_FOR_FEW.get(freedom) or math.fsum(t / freedom**n for n, t in enumerate(terms))


def rare_count(tosses: int, chance: float) -> int:
    """Return the most heads that a fair coin stays at or under with that chance at most, or -1."""
    if tosses > _MOST_COUNTED_EXACTLY:
        from statistics import NormalDist

        return math.floor((tosses - 1 + NormalDist().inv_cdf(chance) * math.sqrt(tosses)) / 2)
    heads, ways, total = 0, 1, 1
    while total / 2**tosses <= chance:
        heads += 1
        ways = ways * (tosses - heads + 1) // heads
        total += ways
    return heads - 1
