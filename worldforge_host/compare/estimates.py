"""A metric's mean or interquartile mean (IQM), with a 95 % interval that stays inside its range.

Only arithmetic that IEEE 754 fixes to the last bit is used, so any machine gives the same result.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from worldforge_host.compare.statistics import NORMAL_QUANTILE, mean, student_t, wilson_interval

Statistic = Literal["mean", "iqm"]
Groups = Sequence[Sequence[float]]

# Fewer values than this say nothing of their skew.
_LEAST_FREEDOM_RESAMPLED = 7
# Above this, formulas give what resampling would.
_MOST_RESAMPLED = 500
# One outlier makes a studentised bootstrap as wide as it likes. This is in Student's widths.
_MOST_WIDENING = 3
# Values that differ by less than this share of their size are equal but for rounding.
_ROUNDING = 1e-12
_METHODS = {"mean": "Student's t with a bootstrap for skew", "iqm": "Tukey-McLaughlin"}


class Estimate(NamedTuple):
    """A figure from `size` values. `method` names how its interval was made, if it has one."""

    value: float
    interval: list[float] | None
    size: int
    method: str | None = None


def stratified_estimate(
    groups: Iterable[Sequence[float]],
    statistic: Statistic = "mean",
    *,
    low: float | None = None,
    high: float | None = None,
) -> Estimate:
    """Estimate over fixed groups, such as tasks, so that only what varies within them is noise.

    Each value counts once, and their order does not matter. The mean of values that are all `low`
    or `high` is a rate, and has Wilson's interval.
    """
    strata = sorted(sorted(map(float, group)) for group in groups if len(group))
    values = sorted(value for group in strata for value in group)
    size = len(values)
    middle = mean(values) if statistic == "mean" else interquartile_mean(values)
    if statistic == "mean" and low is not None and high is not None and {*values} <= {low, high}:
        shares = wilson_interval(values.count(high), size)
        return Estimate(
            middle, [low * (1 - share) + high * share for share in shares], size, "Wilson"
        )
    if size < 2:
        return Estimate(middle, None, size)
    if min(map(len, strata)) < 2:
        strata = [values]
    # Dividing by a power of two is exact, and keeps squares from overflowing or vanishing.
    scale = math.ldexp(1, math.frexp(max(-values[0], values[-1]))[1] - 1)
    scaled = [[value / scale for value in group] for group in strata]
    below, above = _mean_half_widths(scaled) if statistic == "mean" else _iqm_half_widths(scaled)
    if below + above <= _ROUNDING:
        if statistic == "mean" and low is not None and high is not None:
            return Estimate(
                middle, equal_values_interval(middle, size, low, high), size, "binomial"
            )
        return Estimate(middle, None, size)

    least = -sys.float_info.max if low is None else float(low)
    most = sys.float_info.max if high is None else float(high)
    interval = [max(least, middle - below * scale), min(most, middle + above * scale)]
    return Estimate(middle, interval, size, _METHODS[statistic])


def equal_values_interval(value: float, size: int, low: float, high: float) -> list[float]:
    """Return a binomial interval for the mean of a sample whose values are all equal.

    It allows for the share of other values that `size` draws miss 2.5 % of the time. Those could
    lie at either bound, so the interval holds for any distribution.
    """
    share = round(1 - 0.025 ** (1 / size), 12)  # `**` may differ in the last bit between machines.
    return [value * (1 - share) + bound * share for bound in (low, high)]


def interquartile_mean(values: Iterable[float]) -> float:
    """Return the mean without the lowest and the highest quarter, each rounded down."""
    ordered = sorted(values)
    cut = len(ordered) // 4
    return mean(ordered[cut : len(ordered) - cut])


def _mean_half_widths(groups: Groups) -> tuple[float, float]:
    """Student's interval, widened on the side to which a studentised bootstrap finds it skewed."""
    centred = list(map(_centred, groups))
    size, (spread, freedom) = sum(map(len, groups)), _standard_error_of_sum(centred)
    if not spread:
        return 0.0, 0.0
    quantile = student_t(freedom)
    lowest = highest = 0.0
    if size > _MOST_RESAMPLED:
        # The first term of the t statistic's Cornish-Fisher expansion.
        standard = [value / spread for group in centred for value in group]
        skew = math.fsum(value * value * value for value in standard)
        shift = skew * (2 * quantile * quantile + 1) / 6
        lowest, highest = -quantile - shift, quantile - shift
    elif size - len(groups) >= _LEAST_FREEDOM_RESAMPLED:
        from worldforge_host.compare.bootstrap import studentised_quantiles

        lowest, highest = studentised_quantiles(centred)
    below, above = (
        min(max(quantile, end), _MOST_WIDENING * quantile) for end in (highest, -lowest)
    )
    return below * spread / size, above * spread / size


def _iqm_half_widths(groups: Groups) -> tuple[float, float]:
    """Tukey and McLaughlin's interval, widened to hold a percentile bootstrap's."""
    values = sorted(value for group in groups for value in group)
    size, cut = len(values), len(values) // 4
    least, most, kept = values[cut], values[-1 - cut], size - 2 * cut
    winsorised = [_centred([min(max(value, least), most) for value in group]) for group in groups]
    spread, freedom = _standard_error_of_sum(winsorised)
    half_width = student_t(max(1, min(freedom, kept - 1))) * spread / kept
    if size > _MOST_RESAMPLED:
        return half_width, half_width
    from worldforge_host.compare.bootstrap import trimmed_mean_interval

    middle, (lowest, highest) = interquartile_mean(values), trimmed_mean_interval(groups, cut)
    # Resampling small groups understates their spread.
    rest = size - len(groups)
    widening = math.sqrt(size / rest) * student_t(rest) / NORMAL_QUANTILE
    below, above = (middle - lowest) * widening, (highest - middle) * widening
    return max(half_width, below), max(half_width, above)


def _centred(values: Sequence[float]) -> list[float]:
    middle = values[0] if values[0] == values[-1] else mean(values)
    return [value - middle for value in values]


def _standard_error_of_sum(centred: Groups) -> tuple[float, int]:
    """Return the standard error of the values' sum, and Satterthwaite's degrees of freedom."""
    parts = [
        (
            math.fsum(value * value for value in group) * len(group) / (len(group) - 1),
            len(group) - 1,
        )
        for group in centred
    ]
    if not (variance := math.fsum(part for part, _ in parts)):
        return 0.0, 1
    shares = [(part / variance, freedom) for part, freedom in parts]
    freedom = 1 / math.fsum(share * share / freedom for share, freedom in shares)
    return math.sqrt(variance), round(freedom)
