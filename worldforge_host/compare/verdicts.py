"""The one function that judges one set of episodes against another.

Equal providers get a verdict in 5 % of comparisons. A gate also looks for one scenario that has
collapsed, which makes its false regressions 4.5 % at most, however many scenarios there are.
"""

import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from worldforge_host.compare.episodes import Value, worst_bound
from worldforge_host.compare.estimates import Estimate, equal_values_interval
from worldforge_host.compare.means import Mean, estimate_over_units, mean_of, units_of
from worldforge_host.compare.pairing import Pair, obstacle_to_comparing, pairs_of
from worldforge_host.compare.statistics import (
    NORMAL_QUANTILE,
    holm,
    mean,
    sign_p_value,
    student_p_value,
    student_t,
)
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
    UNCHANGED,
)

K = TypeVar("K")

SIGNIFICANCE = 0.05
DEFAULT_MARGIN_SHARE = 0.05
# The sign test only backs up the interval, so it gets this share of the significance level.
_SIGN_TEST_SHARE = 0.05
_SCENARIOS_SIGNIFICANCE = 0.02
# A gate looks out for failures from this share of the starts, which takes 29 units.
_RARE_FAILURES = 2 * DEFAULT_MARGIN_SHARE


class Judgement(NamedTuple):
    """`difference` is the candidate's mean minus the baseline's, and `interval` is its own.

    `better` and `worse` count the `units` of paired episodes. `remark` says what decided, where
    the figures do not show it. `p_value` is `None` where no test of a fixed number of episodes
    was made. `rules_out_drop` is true if the candidate passes a gate, and `units_lacking` is set
    if only the size of the sample keeps it from that. `has_named_units` is true if the suite has
    named the units, as it does for the recordings of a data set.
    """

    metric: MetricRecord
    status: str = INCONCLUSIVE
    baseline: Mean = Mean(None)
    candidate: Mean = Mean(None)
    difference: float | None = None
    interval: list[float] | None = None
    method: str | None = None
    margin: float = 0.0
    pairs: Sequence[Pair] = ()
    units: int = 0
    better: int = 0
    worse: int = 0
    worse_scenarios: Sequence[str] = ()
    p_value: float | None = None
    remark: str = ""
    rules_out_drop: bool = False
    units_lacking: int = 0
    has_named_units: bool = False

    @property
    def gain(self) -> float:
        """The difference, with the sign that makes more better."""
        return _gain(self.difference or 0.0, self.metric)

    def overruled(self, status: str, remark: str) -> "Judgement":
        passes = status == UNCHANGED
        return self._replace(status=status, remark=remark, rules_out_drop=passes, units_lacking=0)


def judge(
    old: Sequence[Value],
    new: Sequence[Value],
    metric: MetricRecord,
    *,
    unpaired: bool = False,
    is_gate: bool = False,
    margin: float | None = None,
) -> Judgement:
    """Judge `new` against `old`. Unless it `is_gate`, swapping them only swaps the verdict.

    A gate lets a difference within the `margin` pass, by default a share of the baseline's mean.
    """
    compare = partial(_compare, metric=metric, unpaired=unpaired, is_gate=is_gate, margin=margin)
    judged = compare(old, new)
    # A diverged rollout is the world model's fault, so it may neither win nor lose for a policy.
    loser = {IMPROVED: old, REGRESSED: new}.get(judged.status, ())
    if diverged := {value.row.trial for value in loser if value.row.has_diverged}:
        rest = ([one for one in side if one.row.trial not in diverged] for side in (old, new))
        if compare(*rest).status != judged.status:
            remark = f"the world model diverged in {len(diverged):,} episodes, which would decide"
            return judged.overruled(INCONCLUSIVE, remark)
    return judged


def _compare(
    old: Sequence[Value],
    new: Sequence[Value],
    metric: MetricRecord,
    unpaired: bool,
    is_gate: bool,
    margin: float | None,
) -> Judgement:
    pairs = [] if unpaired else pairs_of(old, new)
    if obstacle := obstacle_to_comparing(old, new, pairs):
        sides = mean_of(old, metric), mean_of(new, metric)
        return Judgement(metric, NOT_COMPARABLE, *sides, remark=obstacle)

    if pairs:
        old, new = zip(*pairs, strict=True)
    failures = [sum(value.is_failed for value in side) for side in (old, new)]
    excused = [sum(value.is_excused for value in side) for side in (old, new)]
    if is_gate:  # The baseline's failures must not make a candidate look good.
        old = [Value(value.row, None) if value.is_failed else value for value in old]
    if pairs:
        counted = [pair for pair in zip(old, new, strict=True) if all(map(_counts, pair))]
        judged = _judge_pairs(counted, metric)
    else:
        judged = _judge_samples(mean_of(old, metric), mean_of(new, metric), metric)
    judged = judged._replace(has_named_units=any(value.row.unit for value in new))

    if not is_gate:
        return judged
    judged = _as_gate(judged, margin)
    if failures[1] * len(old) > failures[0] * len(new):
        remark = f"{failures[1]:,} episodes failed to give a value, against {failures[0]:,}"
        return judged.overruled(REGRESSED, remark)
    if judged.status == REGRESSED:
        return judged
    if failures[1] and worst_bound(metric) is None:
        return judged.overruled(INCONCLUSIVE, f"{failures[1]:,} episodes failed to give a value")
    if excused[1] > excused[0]:
        remark = f"failed in {excused[1]:,} episodes, against {excused[0]:,}"
        return judged.overruled(INCONCLUSIVE, f"the environment or the suite {remark}")
    return judged


def corrected(judgements: Sequence[Judgement], tests: int | None = None) -> list[Judgement]:
    """Correct for many comparisons: by Holm's method, or by Bonferroni's for so many `tests`."""
    p_values = [1.0 if judged.p_value is None else judged.p_value for judged in judgements]
    adjusted = [min(1.0, p * tests) for p in p_values] if tests else holm(p_values)
    remark = f"that could be chance among {tests or len(judgements):,} comparisons"

    def adjust(one: Judgement, p_value: float) -> Judgement:
        if one.p_value is None:
            return one
        is_chance = one.p_value <= SIGNIFICANCE < p_value
        return (one.overruled(INCONCLUSIVE, remark) if is_chance else one)._replace(p_value=p_value)

    return list(map(adjust, judgements, adjusted))


def leader_of(
    sides: Mapping[K, Sequence[Value]], metric: MetricRecord, *, unpaired: bool = False
) -> tuple[K, dict[K, Judgement]] | None:
    """Return the side with the best mean, and its judgement against each other side.

    The leader was chosen by the same episodes, so the correction is for every ordered pair.
    """
    means = {
        key: mean_of(values, metric, with_interval=False).value for key, values in sides.items()
    }
    gains = {key: _gain(value, metric) for key, value in means.items() if value is not None}
    if not gains:
        return None

    leader = max(gains, key=gains.__getitem__)
    rivals = [key for key in sides if key != leader]
    judgements = [judge(sides[key], sides[leader], metric, unpaired=unpaired) for key in rivals]
    tests = len(sides) * len(rivals) if rivals[1:] else 1
    return leader, dict(zip(rivals, corrected(judgements, tests), strict=True))


def _counts(value: Value) -> bool:
    return value.number is not None or value.is_failed


def _judge_pairs(pairs: Sequence[Pair], metric: MetricRecord) -> Judgement:
    if not pairs:
        return Judgement(metric, remark=f"no episode has {metric.name} on both sides")

    old, new = (mean_of(side, metric, with_interval=False) for side in zip(*pairs, strict=True))
    if old.value is None or new.value is None:
        return _judge_by_signs(Judgement(metric, INCONCLUSIVE, old, new, pairs=pairs))

    differences = [(after.row, _minus(after, before)) for before, after in pairs]
    units = [mean(unit) for own in units_of(differences).values() for unit in own]
    found = _mean_difference(pairs, estimate_over_units(differences, "mean", None, None), metric)
    figures = found.value, found.interval, found.method, 0.0, pairs, len(units)
    judged = Judgement(metric, INCONCLUSIVE, old, new, *figures, *_tally(units, metric))
    if all(_outcome(before) == _outcome(after) and not after.is_failed for before, after in pairs):
        return judged.overruled(UNCHANGED, "every episode came out the same")

    # No test is surer than the chance that all units which differ point one way.
    least = math.ldexp(1, -judged.better - judged.worse)
    p_value = max(least, _p_value(judged, len(units) - 1) if found.interval else 2 * least)
    agree, disagree = (judged.better, judged.worse)[:: 1 if judged.gain > 0 else -1]
    # One huge error can stretch the interval over 0, though every single pair is worse.
    by_signs = sign_p_value(agree, disagree) / _SIGN_TEST_SHARE
    if found.interval is None and found.size > 1:
        judged = judged._replace(remark="by a sign test" if p_value <= SIGNIFICANCE else "")
    elif by_signs <= SIGNIFICANCE < p_value:
        contrary = "a few large differences outweigh many small ones the other way"
        judged = judged._replace(remark="by a sign test" if agree > disagree else contrary)
    return _decided(judged, min(p_value, by_signs) if agree > disagree else p_value, judged.gain)


def _judge_by_signs(judged: Judgement) -> Judgement:
    """Without a mean, a failure loses its pair. A side that has failures cannot win."""

    def lead(before: Value, after: Value) -> float:
        if before.is_failed or after.is_failed:
            return before.is_failed - after.is_failed
        gain = _gain(_minus(after, before), judged.metric)
        return (gain > 0) - (gain < 0)

    leads = [(after.row, lead(before, after)) for before, after in judged.pairs]
    units = [sum(unit) for own in units_of(leads).values() for unit in own]
    better, worse = sum(unit > 0 for unit in units), sum(unit < 0 for unit in units)
    judged = judged._replace(units=len(units), better=better, worse=worse)
    ahead = judged.candidate if better > worse else judged.baseline
    p_value = 1.0 if ahead.failed else sign_p_value(better, worse)
    why = "by a sign test" if p_value <= SIGNIFICANCE else "a failure could have had any value"
    return _decided(judged._replace(remark=why), p_value, better - worse)


def _judge_samples(old: Mean, new: Mean, metric: MetricRecord) -> Judgement:
    """Newcombe's method joins the two means' own intervals into one for their difference."""
    judged = Judgement(metric, INCONCLUSIVE, old, new, units=min(old.units, new.units))
    if old.value is None or new.value is None:
        return judged._replace(remark="a side has no mean")

    difference = new.value - old.value
    widths = [
        [abs(end - side.value) for end in side.interval]
        for side in (old, new)
        if side.interval and side.value is not None
    ]
    if not widths or judged.units < 2:
        return judged._replace(difference=difference, remark="the episodes show no spread")

    # A side whose values are all equal has no interval, and is taken to vary like the other.
    (old_below, old_above), (new_below, new_above) = (
        widths if widths[1:] else [[max(widths[0])] * 2] * 2
    )
    below, above = math.hypot(new_below, old_above), math.hypot(new_above, old_below)
    # Hauck and Anderson's continuity correction keeps a test of two rates under 5 %.
    is_rate = old.method == new.method == "Wilson"
    step = ((metric.high or 0) - (metric.low or 0)) / (2 * judged.units) if is_rate else 0
    interval = [difference - below - step, difference + above + step]
    judged = judged._replace(difference=difference, interval=interval, method="Newcombe, unpaired")
    return _decided(judged, _p_value(judged, old.units + new.units - 2), judged.gain)


def _decided(judged: Judgement, p_value: float, gain: float) -> Judgement:
    status = INCONCLUSIVE if p_value > SIGNIFICANCE else IMPROVED if gain > 0 else REGRESSED
    return judged._replace(status=status, p_value=p_value)


def _p_value(judged: Judgement, freedom: int) -> float:
    """Return the p-value that the interval implies: under 5 % exactly if it excludes 0."""
    assert judged.interval is not None
    if not judged.difference or freedom < 1:
        return 1.0
    half_width = abs(judged.difference - judged.interval[judged.difference < 0])
    if not half_width:
        return 0.0
    return student_p_value(student_t(freedom) * judged.difference / half_width, freedom)


def _mean_difference(pairs: Sequence[Pair], found: Estimate, metric: MetricRecord) -> Estimate:
    """Improve on the plain interval of the differences where the metric has both bounds."""
    if metric.low is None or metric.high is None:
        return found

    width, numbers = metric.high - metric.low, [(old.number, new.number) for old, new in pairs]
    if found.size == len(pairs) and {*itertools.chain(*numbers)} <= {metric.low, metric.high}:
        # Bonett and Price's interval for paired rates adds one pair each way.
        up = (numbers.count((metric.low, metric.high)) + 1) / (len(pairs) + 2)
        down = (numbers.count((metric.high, metric.low)) + 1) / (len(pairs) + 2)
        half_width = NORMAL_QUANTILE * math.sqrt((up + down - (up - down) ** 2) / (len(pairs) + 2))
        ends = [(up - down - half_width) * width, (up - down + half_width) * width]
        method = "Bonett-Price"
    elif found.interval is None:
        ends, method = equal_values_interval(found.value, found.size, -width, width), "binomial"
    else:
        ends, method = found.interval, str(found.method)
    return found._replace(interval=[max(-width, ends[0]), min(width, ends[1])], method=method)


def _as_gate(judged: Judgement, margin: float | None) -> Judgement:
    metric, before = judged.metric, judged.baseline.value
    if before is None or judged.difference is None:
        return judged

    margin = DEFAULT_MARGIN_SHARE * abs(before) if margin is None else margin
    judged = judged._replace(margin=margin, worse_scenarios=_collapsed_scenarios(judged, margin))
    if judged.worse_scenarios:
        return judged._replace(status=REGRESSED)

    is_same = judged.status == UNCHANGED
    if is_same or (judged.pairs and not judged.interval):  # All pairs differ by one amount.
        least = most = judged.gain
    elif judged.interval:
        least, most = sorted(_gain(end, metric) for end in judged.interval)
    else:
        return judged
    is_level = most <= margin
    if least < -margin or (judged.status == REGRESSED and not is_level):
        return judged
    if is_level and not is_same:  # The margin decides, and not the test that the remark names.
        judged = judged._replace(remark="")

    if (lacking := _units_to_reveal_failures(judged, before) - judged.units) > 0:
        # A few coarse values, such as 10 successes in 10, can be equal by chance.
        outcomes = [repr(_outcome(old)) for old, _ in judged.pairs]
        is_reproduced = is_same and _mostly_distinct(outcomes)
        status = INCONCLUSIVE if is_level and not is_reproduced else judged.status
        return judged._replace(status=status, rules_out_drop=False, units_lacking=lacking)
    if is_level:
        return judged.overruled(UNCHANGED, judged.remark)
    return judged._replace(rules_out_drop=True)


def _units_to_reveal_failures(judged: Judgement, before: float) -> int:
    """Return the sample size that meets a rare failure, if those add up to twice the margin.

    An interval knows only the spread that it has seen, so ten sound episodes look safe though
    every tenth start may fail. A failure gets the worst bound, or else loses the whole mean.
    """
    loss = abs(before - (worst_bound(judged.metric) or 0.0)) + judged.gain
    rate = (judged.gain + 2 * judged.margin) / loss if loss > 0 else 0.0
    # A coarse metric, such as success, can drop only by whole failures, however rare those are.
    is_coarse = judged.pairs and not _mostly_distinct([old.number for old, _ in judged.pairs])
    if not (is_coarse and judged.margin and rate > sys.float_info.epsilon):
        rate = max(_RARE_FAILURES, rate)
    return math.ceil(math.log(SIGNIFICANCE) / math.log1p(-min(0.5, rate)))  # 5 at least


def _mostly_distinct(values: Sequence[object]) -> bool:
    return len(set(values)) > max(2, len(values) / 2)


def _collapsed_scenarios(judged: Judgement, margin: float) -> list[str]:
    """Find scenarios that are worse past the margin, by sign tests with a Bonferroni correction.

    Following Tarone, a scenario with too few pairs ever to be significant is not counted.
    """
    scenarios = units_of([(after.row, _minus(after, before)) for before, after in judged.pairs])
    units = {name: list(map(mean, own)) for name, own in sorted(scenarios.items())}
    tallies = {name: _tally(own, judged.metric) for name, own in units.items() if len(units) > 1}
    least = [math.ldexp(1, -sum(tally)) for tally in tallies.values()]
    levels = (_SCENARIOS_SIGNIFICANCE / shares for shares in itertools.count(1))
    level = next(a for n, a in enumerate(levels, 1) if sum(p <= a for p in least) <= n)
    return [
        name
        for name, (better, worse) in tallies.items()
        if worse > better
        and sign_p_value(better, worse) / 2 <= level
        and _gain(mean(units[name]), judged.metric) < -margin
    ]


def _outcome(value: Value) -> object:
    row = value.row
    return value.number, row.score, row.passed, sorted(row.metrics.items())


def _tally(differences: Sequence[float], metric: MetricRecord) -> tuple[int, int]:
    gains = [_gain(difference, metric) for difference in differences]
    return sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)


def _gain(difference: float, metric: MetricRecord) -> float:
    return difference if metric.higher_is_better else -difference


def _minus(one: Value, other: Value) -> float:
    assert one.number is not None
    assert other.number is not None
    return max(-sys.float_info.max, min(one.number - other.number, sys.float_info.max))
