"""A judgement in words and in JSON, and what else a reader should know beside it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from worldforge_host.compare.episodes import EpisodeRow, grouped
from worldforge_host.compare.means import Mean
from worldforge_host.compare.statistics import mean
from worldforge_host.compare.verdicts import Judgement
from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
    UNCHANGED,
)
from worldforge_host.reports.phrases import figure, span

_RELATIONS = {
    IMPROVED: "is better than",
    REGRESSED: "is worse than",
    UNCHANGED: "is level with",
    INCONCLUSIVE: "is not surely better or worse than",
    NOT_COMPARABLE: "cannot be compared with",
}
_MOST_NAMED = 3
_LEAST_DIFFERING = 5
# Twice the episodes at which the interval would just decide give a verdict four times in five.
_FOR_POWER = 2
_MOST_ADVISED = 100_000


def conclusion(provider: str, baseline: str, judged: Judgement) -> str:
    return f"{provider} {_RELATIONS[judged.status]} {baseline}"


def reason(judged: Judgement) -> str:
    """Return the evidence for a verdict, as a phrase."""
    if judged.status == NOT_COMPARABLE or not (judged.pairs or judged.units):
        return judged.remark

    means = f"{judged.metric.name} {shown(judged.candidate)} against {shown(judged.baseline)}"
    if judged.difference is not None:
        means += f", a difference of {figure(judged.difference)}"
    parts = [f"{means} (95 % interval {span(judged.interval)})" if judged.interval else means]
    if judged.pairs:
        counted = "pairs" if judged.units == len(judged.pairs) else "independent units"
        tally = f"better in {judged.better:,} and worse in {judged.worse:,}"
        parts.append(f"{tally} of {judged.units:,} {counted}")
    if judged.p_value is not None:
        parts.append(f"p = {figure(float(f'{judged.p_value:.3g}'))}")
    if judged.worse_scenarios:
        parts.append(f"worse by a sign test in {_some(judged.worse_scenarios)}")
    return "; ".join(filter(None, [*parts, judged.remark, *_advice(judged)]))


def shown(found: Mean) -> str:
    """Format a mean. Where failures leave none, give their count and the mean of the rest."""
    if not found.failed:
        return figure(found.value)
    if found.value is not None:
        return f"{figure(found.value)} ({found.failed:,} failed, counted as the worst value)"
    rest = f"; {figure(found.of_the_rest)} over the other {found.episodes:,}"
    return f"n/a ({found.failed:,} failed{rest if found.episodes else ''})"


def to_dict(provider: str, baseline: str, judged: Judgement) -> JSONDict:
    own = ("status", "difference", "interval", "margin", "better", "worse")
    return {
        "provider": provider,
        "baseline": baseline,
        "metric": judged.metric.name,
        **{name: getattr(judged, name) for name in own},
        "reason": reason(judged),
        "baseline_mean": judged.baseline.value,
        "candidate_mean": judged.candidate.value,
        "interval_method": judged.method,
        "p_value": judged.p_value and float(f"{judged.p_value:.3g}"),
        "pairs": len(judged.pairs),
        "unit_count": judged.units,
        "worse_scenarios": list(judged.worse_scenarios),
        "error_count": judged.candidate.failed,
        "baseline_error_count": judged.baseline.failed,
        "more_episodes": None if judged.has_named_units else _more_units(judged),
    }


def lead(name: str, against: Mapping[Any, Judgement]) -> tuple[bool, str]:
    """Say whether the side with the best mean is surely the best, and how far it is from that."""
    if obstacles := [one.remark for one in against.values() if one.status == NOT_COMPARABLE]:
        return False, f"None is called best, as {obstacles[0]}."
    if close := sum(one.status != IMPROVED for one in against.values()):
        others = f"{close:,} of the {len(against):,} others" if len(against) > 1 else "the other"
        return False, f"{name} leads, but is not surely better than {others}."
    return True, f"{name} is surely better than every other."


def methods(means: Sequence[Mean], differences: Sequence[str | None] = ()) -> str:
    """Name how intervals were made, and over what."""
    of_means = " or ".join(sorted({found.method for found in means if found.method}))
    of_differences = " or ".join(sorted(set(filter(None, differences))))
    sentences = [f"Intervals of means: {of_means}."] * bool(of_means)
    sentences += [f"Of differences: {of_differences}."] * bool(of_differences)
    if len(differences) > 1:
        sentences.append(f"Verdicts have Holm's correction for {len(differences)} comparisons.")
    if units := [found.units for found in means if found.units < found.episodes]:
        sentences.append(
            f"They are over {max(units):,} independent units, such as recorded episodes."
        )
    if any(found.value is not None and not found.interval for found in means):
        sentences.append("Values that show no spread give no interval.")
    return " ".join(sentences)


def imagined_notice(rows: Iterable[EpisodeRow]) -> str:
    models = sorted({row.imagined_by for row in rows if row.imagined_by})
    notice = f"These figures are not real, but imagined by the world model {' and '.join(models)}."
    return notice if models else ""


def caveats(rows: Sequence[EpisodeRow]) -> Iterator[str]:
    """Yield what the episodes have measured that could change the reading of a result."""
    lost, outside, diverged = list[str](), list[str](), list[str]()
    for provider, own in grouped(rows, lambda row: row.provider).items():
        once, last = (
            [row.metrics.get(name) or 0 for row in own] for name in ("success_once", "success")
        )
        if any(reached > kept for reached, kept in zip(once, last, strict=True) if reached):
            lost.append(f"{provider} {figure(mean(once))} against {figure(mean(last))}")
        for name, found in (("actions_out_of_bounds", outside), ("diverged", diverged)):
            if count := sum(bool(row.metrics.get(name)) for row in own):
                found.append(f"{provider} in {count:,} of {len(own):,} episodes")

    if imagined := imagined_notice(rows):
        yield imagined
    if lost:
        yield f"Some successes were lost again, so success_once exceeds success: {_some(lost)}."
    if outside:
        yield f"Actions were out of bounds: {_some(outside)}."
    if diverged:
        yield f"Rollouts diverged: {_some(diverged)}."


def _advice(judged: Judgement) -> Iterator[str]:
    """Say how the difference stands to the margin, and what it would take to decide."""
    margin = f"the margin of {figure(judged.margin)}"
    if judged.units_lacking:
        yield f"rare failures could still add up to a drop past {margin}"
        yield _more_episodes(judged)
    elif judged.remark or judged.status not in (UNCHANGED, INCONCLUSIVE):
        return
    elif judged.status == UNCHANGED:
        yield f"within {margin}"
    elif judged.rules_out_drop:
        yield f"a drop past {margin} is ruled out"
    else:
        if judged.margin:
            yield f"a drop past {margin} is not ruled out"
        if judged.pairs and judged.better + judged.worse < _LEAST_DIFFERING and judged.difference:
            yield f"a verdict needs {_LEAST_DIFFERING} that differ"
        yield _more_episodes(judged)


def _more_episodes(judged: Judgement) -> str:
    if (more := _more_units(judged)) is None:
        return "the means are too close to say how many more episodes would decide"
    if judged.has_named_units:  # A higher --episodes cannot go beyond what a data set holds.
        return f"about {more:,} more units, such as recorded episodes, would decide"
    each = " of each scenario" if _scenario_count(judged) > 1 else ""
    return f"about {more:,} more episode{'s' * (more > 1)}{each} would decide"


def _more_units(judged: Judgement) -> int | None:
    """Estimate the further units per scenario that a verdict needs, at the observed difference."""
    if judged.units_lacking:
        return math.ceil(judged.units_lacking / _scenario_count(judged))
    if judged.status != INCONCLUSIVE or judged.difference is None:
        return None

    needed = judged.units + max(1.0, _LEAST_DIFFERING - judged.better - judged.worse)
    if judged.interval:
        half_width = judged.interval[1] / 2 - judged.interval[0] / 2
        room = max(abs(judged.gain), judged.margin + judged.gain)
        ratio = half_width / room if room else math.inf
        needed = max(needed, _FOR_POWER * judged.units * ratio * ratio)
    if needed > _MOST_ADVISED:
        return None
    return math.ceil((needed - judged.units) / _scenario_count(judged))


def _scenario_count(judged: Judgement) -> int:
    return len({new.row.scenario for _, new in judged.pairs}) or 1


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
