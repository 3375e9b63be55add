"""Whether one provider is better than another, from episodes that share their starts.

Equal providers are called regressed in 5 % of comparisons at most, however many scenarios there
are: 2.5 % go to the interval of the mean, 0.5 % to a sign test, and 2 % to all scenarios together.
"""

import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from worldforge_host.compare.estimates import stratified_estimate
from worldforge_host.compare.statistics import NORMAL_QUANTILE, mean, rare_count
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, REGRESSED, UNCHANGED

# The baseline's value, and the candidate's.
Pairs = Sequence[tuple[float, float]]

DEFAULT_MARGIN_SHARE = 0.05
_SIGN_TEST_CHANCE = 0.005
_SCENARIOS_CHANCE = 0.02
# Fewer pairs that differ all point one way too often, however narrow their interval is.
_LEAST_DIFFERING = 5
# Twice the episodes at which the interval would just decide give a verdict four times in five.
_FOR_POWER = 2
_MOST_ADVISED = 1_000_000


class Difference(NamedTuple):
    """`difference` is the candidate's mean minus the baseline's, and `interval` is its own.

    `better` and `worse` count pairs. `more_pairs` estimates how many more a verdict would take.
    """

    status: str
    baseline_mean: float
    candidate_mean: float
    difference: float
    interval: list[float] | None
    margin: float
    pairs: int
    better: int
    worse: int
    worse_scenarios: list[str]
    more_pairs: int | None = None


def judge_difference(
    by_scenario: Mapping[str, Pairs], metric: MetricRecord, margin: float | None = None
) -> Difference:
    """Judge one pair at least. Without a margin, it is a share of the baseline's mean."""
    pairs = [pair for group in by_scenario.values() for pair in group]
    old, new = map(mean, zip(*pairs, strict=True))
    margin = DEFAULT_MARGIN_SHARE * abs(old) if margin is None else margin
    difference, interval = _mean_difference([g for g in by_scenario.values() if g], metric)
    found = Difference(
        INCONCLUSIVE,
        old,
        new,
        difference,
        interval,
        margin,
        len(pairs),
        *_tally(pairs, metric),
        _worse_scenarios(by_scenario, metric, margin) if len(by_scenario) > 1 else [],
    )
    if (status := _status(found, metric)) != INCONCLUSIVE:
        return found._replace(status=status)
    return found._replace(more_pairs=_more_pairs(found))


def beyond_chance(tallies: Mapping[str, tuple[int, int]]) -> list[str]:
    """Name the scenarios whose second count exceeds the first by sign tests that share one chance.

    As Tarone showed, a scenario with too few pairs ever to pass its test needs no share.
    """
    tosses = [sum(tally) for tally in tallies.values()]
    shares = next(
        shares
        for shares in itertools.count(1)
        if sum(math.ldexp(1, -count) <= _SCENARIOS_CHANCE / shares for count in tosses) <= shares
    )
    return [
        name
        for name, tally in tallies.items()
        if tally[0] <= rare_count(sum(tally), _SCENARIOS_CHANCE / shares)
    ]


def _status(found: Difference, metric: MetricRecord) -> str:
    if found.worse_scenarios:
        return REGRESSED
    if found.interval is None or found.pairs < _LEAST_DIFFERING:
        return INCONCLUSIVE
    low, high = found.interval
    if -found.margin < low and high < found.margin:
        return UNCHANGED
    is_gain, differing = _gain(found.difference, metric) > 0, found.better + found.worse
    # One huge error can stretch the interval over 0, though every single pair is worse.
    against = found.worse if is_gain else found.better
    is_consistent = found.difference and against <= rare_count(differing, _SIGN_TEST_CHANCE)
    if is_consistent or (differing >= _LEAST_DIFFERING and not low <= 0 <= high):
        return IMPROVED if is_gain else REGRESSED
    return INCONCLUSIVE


def _mean_difference(
    groups: Sequence[Pairs], metric: MetricRecord
) -> tuple[float, list[float] | None]:
    differences = [[_minus(new, old) for old, new in group] for group in groups]
    if metric.low is None or metric.high is None:
        return stratified_estimate(differences)[:2]
    width = _minus(metric.high, metric.low)
    if {value for group in groups for pair in group for value in pair} <= {metric.low, metric.high}:
        values = [value for group in differences for value in group]
        shares = _rates_interval(values.count(width), values.count(-width), len(values))
        return mean(values), [share * width for share in shares]
    # Its range is left out, as differences that lie at both of its ends are still no rate.
    difference, ends, _ = stratified_estimate(differences)
    return difference, ends and [max(-width, ends[0]), min(width, ends[1])]


def _rates_interval(gained: int, lost: int, pairs: int) -> list[float]:
    """Bonett and Price's interval for paired rates, which adds one pair each way."""
    up, down = (gained + 1) / (pairs + 2), (lost + 1) / (pairs + 2)
    middle = up - down
    reach = NORMAL_QUANTILE * math.sqrt((up + down - middle * middle) / (pairs + 2))
    return [max(-1.0, middle - reach), min(1.0, middle + reach)]


def _worse_scenarios(
    by_scenario: Mapping[str, Pairs], metric: MetricRecord, margin: float
) -> list[str]:
    """Find a task that collapses while the mean holds."""
    tallies = {name: _tally(pairs, metric) for name, pairs in by_scenario.items()}
    return [
        name
        for name in beyond_chance(tallies)
        if _gain(mean([_minus(new, old) for old, new in by_scenario[name]]), metric) < -margin
    ]


def _more_pairs(found: Difference) -> int | None:
    """Assume that the difference is what it seems, and that intervals narrow as 1 / sqrt(n)."""
    least = max(1, _LEAST_DIFFERING - found.better - found.worse)
    if found.interval is None:
        return least
    size, reach = abs(found.difference), found.interval[1] / 2 - found.interval[0] / 2
    if not (room := max(size, found.margin - size)):
        return None
    needed = _FOR_POWER * found.pairs * (reach / room) * (reach / room)
    return max(least, math.ceil(needed) - found.pairs) if needed <= _MOST_ADVISED else None


def _tally(pairs: Pairs, metric: MetricRecord) -> tuple[int, int]:
    higher, lower = sum(new > old for old, new in pairs), sum(new < old for old, new in pairs)
    return (higher, lower) if metric.higher_is_better else (lower, higher)


def _gain(difference: float, metric: MetricRecord) -> float:
    return difference if metric.higher_is_better else -difference


def _minus(one: float, other: float) -> float:
    return max(-sys.float_info.max, min(float(one) - float(other), sys.float_info.max))
