"""A real mean from a few real episodes and many imagined ones, by PPI++.

The estimate is the model's mean, times a tuned weight, plus the mean of what that misses on the
starts that both have played. A poor model gets a small weight, and cannot bias the estimate.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.compare.estimates import Estimate, stratified_estimate
from worldforge_host.compare.statistics import mean, student_t
from worldforge_host.log.origins import MetricRecord

LEAST_PAIRS = 10
# In standard errors. Chance all but never puts two samples of one source so far apart.
_FARTHEST_BY_CHANCE = 5
# The squares of larger imagined values could overflow, so the model is taken to have given none.
_LARGEST = 1e100


class Combined(NamedTuple):
    """`saved` is the share of real episodes that the model spares, for so narrow an interval."""

    value: float
    interval: list[float] | None
    weight: float
    saved: float


def combine(
    real: Sequence[float], paired: Sequence[float], extra: Sequence[float], metric: MetricRecord
) -> Combined | str:
    """Return the estimate, or the reason why there is none.

    `paired` are the imagined values on the starts of `real`, and `extra` those on other starts.
    Either is NaN where the model failed.
    """
    if len(extra) < 2:
        return "the model has too few starts beyond the real ones"
    if len(real) < LEAST_PAIRS:
        return f"it takes {LEAST_PAIRS} starts that are both real and imagined"

    paired, extra = _imputed(paired, extra)
    noise = math.sqrt(_variance([*paired, *extra]) * (1 / len(paired) + 1 / len(extra)))
    if abs(mean(paired) - mean(extra)) > _FARTHEST_BY_CHANCE * noise > 0:
        return "the model finds the real starts unlike its others, so they are not from one source"

    alone = stratified_estimate([real], low=metric.low, high=metric.high)
    pairs = list(zip(real, paired, strict=True))
    # A small sample of successes often holds no disagreement, so a rate gets one of each kind.
    bounds = [bound for bound in (metric.low, metric.high) if bound is not None]
    pseudo_pairs = list(zip(bounds, bounds[::-1], strict=True)) if alone.method == "Wilson" else []
    weight = _weight([*pairs, *pseudo_pairs], extra)
    if not weight or alone.interval is None:
        return Combined(alone.value, alone.interval, 0.0, 0.0)

    residuals = [own - weight * imagined for own, imagined in [*pairs, *pseudo_pairs]]
    if pseudo_pairs:
        centre, below, above = mean(residuals), *[_half_width(residuals)] * 2
    else:
        centre, below, above = _skewed_residual(residuals, weight * math.sqrt(_variance(paired)))
    model = stratified_estimate([[weight * imagined for imagined in extra]])
    model_below, model_above = _half_widths(model)
    value = model.value + mean(residuals[: len(real)])
    low = min(value, model.value + centre - math.hypot(below, model_below))
    high = max(value, model.value + centre + math.hypot(above, model_above))

    # The estimate can stray past a bound. The interval then keeps its width on the inner side.
    inside = _clipped(value, metric)
    ends = min(low, low + inside - value), max(high, high + inside - value)
    low, high = (_clipped(end, metric) for end in ends)
    ratio = (high - low) / (alone.interval[1] - alone.interval[0])
    return Combined(inside, [low, high], weight, max(0.0, 1 - ratio * ratio))


def _imputed(paired: Sequence[float], extra: Sequence[float]) -> tuple[list[float], list[float]]:
    """Fill both sets with one constant. Leaving failures out would bias the estimate."""
    given = [value for value in (*paired, *extra) if abs(value) < _LARGEST]
    filler = mean(given) if given else 0.0
    first, second = ([v if abs(v) < _LARGEST else filler for v in side] for side in (paired, extra))
    return first, second


def _weight(pairs: Sequence[tuple[float, float]], extra: Sequence[float]) -> float:
    """Return the lambda from 0 to 1 that makes the estimate's variance least."""
    real, paired = zip(*pairs, strict=True)
    if min(real) == max(real) or min(paired) == max(paired):
        return 0.0
    spread = _variance(paired) + _variance(extra) * len(pairs) / len(extra)
    return min(1.0, max(0.0, _covariance(real, paired) / spread)) if spread else 0.0


def _skewed_residual(residuals: Sequence[float], miss: float) -> tuple[float, float, float]:
    """Return the mean and its half-widths, with room for a rare `miss` each way."""
    size, found = len(residuals), stratified_estimate([residuals])
    unseen = student_t(size - 1) * math.sqrt(2) * miss / size
    # The weight was fitted to the same pairs, which makes their residuals look too small.
    widening = math.sqrt((size - 1) / (size - 3))
    below, above = (math.hypot(half * widening, unseen) for half in _half_widths(found))
    return found.value, below, above


def _half_width(values: Sequence[float]) -> float:
    return student_t(len(values) - 2) * math.sqrt(_variance(values) / len(values))


def _half_widths(found: Estimate) -> tuple[float, float]:
    low, high = found.interval or (found.value, found.value)
    return found.value - low, high - found.value


def _clipped(value: float, metric: MetricRecord) -> float:
    value = value if metric.low is None else max(value, float(metric.low))
    return value if metric.high is None else min(value, float(metric.high))


def _covariance(first: Sequence[float], second: Sequence[float]) -> float:
    one, other = mean(first), mean(second)
    products = ((a - one) * (b - other) for a, b in zip(first, second, strict=True))
    return math.fsum(products) / (len(first) - 1)


def _variance(values: Sequence[float]) -> float:
    return _covariance(values, values)
