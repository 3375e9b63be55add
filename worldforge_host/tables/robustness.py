"""What a table over perturbations says: each drop from the clean run, and who changes places."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from worldforge_host.compare.episodes import Value, grouped
from worldforge_host.compare.verdicts import Judgement, corrected, judge
from worldforge_host.core.ordering import as_number
from worldforge_host.log.perturbations import clean_level
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, NOT_COMPARABLE, REGRESSED
from worldforge_host.reports.phrases import figure, pairs, span
from worldforge_host.tables.entries import NAME, PROVIDER, label_of
from worldforge_host.tables.table import GroupRow, MetricTable


class Drop(NamedTuple):
    """A perturbed row against its clean one. `amount` is positive if it is worse."""

    row: GroupRow
    level: str
    judged: Judgement

    @property
    def label(self) -> str:
        """The level, with the steps that a measured delay came to."""
        entry = self.row.entries[-1]
        measured = entry.header.perturbation and entry.header.perturbation.steps
        steps = measured.get(entry.provider) if measured else None
        return self.level + ("" if steps is None else f" ({steps} step{'s' * (steps != 1)})")

    @property
    def amount(self) -> float | None:
        return None if self.judged.difference is None else 0.0 - self.judged.gain

    @property
    def interval(self) -> list[float] | None:
        sign = -1 if self.judged.metric.higher_is_better else 1
        return self.judged.interval and sorted(0.0 + sign * end for end in self.judged.interval)


class Curve(NamedTuple):
    """One provider under one factor. The drops go from the mildest level to the harshest."""

    keys: dict[str, str]
    factor: str
    clean: GroupRow
    drops: list[Drop]

    @property
    def name(self) -> str:
        return label_of(self.keys) or self.clean.entries[-1].provider


def curves_of(table: MetricTable) -> list[Curve]:
    """Return a curve for each provider and factor, with Holm's correction across its levels."""
    if table.metric.higher_is_better is None or table.settings.statistic != "mean":
        return []
    others, curves = [key for key in table.columns if key not in table.factors], []
    for factor in table.factors:
        for series in table.split(others):
            by_factor = grouped(series.rows, lambda row: row.factor)
            if None in by_factor and factor in by_factor:
                clean, levels = by_factor[None][0], by_factor[factor]
                levels.sort(key=lambda row: _harshness(factor, row.keys[factor]))
                judged = corrected([_judged(table, clean, row) for row in levels])
                drops = list(map(Drop, levels, (row.keys[factor] for row in levels), judged))
                curves.append(Curve({key: clean.keys[key] for key in others}, factor, clean, drops))
    return curves


def sentences(table: MetricTable, curves: Sequence[Curve]) -> Iterator[str]:
    for own in grouped(curves, lambda curve: curve.factor).values():
        yield from map(_where_worse, own)
        # Only rivals change places: those that differ in nothing but their provider or name.
        rivals = grouped(own, lambda one: pairs(one.keys | {PROVIDER: "", NAME: ""}))
        matches = [pair for group in rivals.values() for pair in combinations(group, 2)]
        changes = [change for pair in matches if (change := _change_of_places(table, *pair))]
        is_whole = all(drop.amount is not None for curve in own for drop in curve.drops)
        if matches and is_whole and not changes:
            changes = [f"No two providers change places under {own[0].factor}."]
        yield from changes


def _harshness(factor: str, level: str) -> tuple[bool, float]:
    number, clean = as_number(level), as_number(clean_level(factor)) or 0
    return number is None, 0 if number is None else abs(number - clean)


def _judged(table: MetricTable, old: GroupRow, new: GroupRow) -> Judgement:
    def samples(row: GroupRow) -> list[Value]:
        # The user's own wrapper may change the first observation too.
        perturbation = new.entries[0].header.perturbation
        if not (perturbation and perturbation.function and old.factor is None):
            return row.samples
        return [value._replace(row=value.row._replace(start=None)) for value in row.samples]

    if not all(entry.run.is_complete for entry in (*old.entries, *new.entries)):
        return Judgement(table.metric, NOT_COMPARABLE, remark="not all episodes have finished")
    judged = judge(samples(old), samples(new), table.metric, unpaired=table.is_unpaired)
    if judged.status == INCONCLUSIVE and judged.difference is None:
        return judged.overruled(NOT_COMPARABLE, "episodes lack a value")
    return judged


def _where_worse(curve: Curve) -> str:
    def at(drops: Sequence[Drop]) -> str:
        return f"{curve.factor}={', '.join(drop.label for drop in drops)}"

    unjudged = [drop for drop in curve.drops if drop.judged.status == NOT_COMPARABLE]
    judged = [drop for drop in curve.drops if drop.judged.status != NOT_COMPARABLE]
    why = unjudged and f"has no verdict at {at(unjudged)}, as {unjudged[0].judged.remark}"
    if not (worse := [drop for drop in judged if drop.judged.status == REGRESSED]):
        found = judged and f"is not surely worse than clean at {at(judged)}"
    elif any(as_number(drop.level) is None for drop in curve.drops):  # They have no order.
        found = f"is surely worse than clean at {at(worse)}"
    else:
        first = worse[0]
        found = f"is first surely worse than clean at {at([first])}"
        found += f", by {figure(first.amount)}" if first.amount is not None else ""
        found += f" (95 % interval {span(first.interval)})" if first.interval else ""
        found += f", {first.judged.remark}" if first.judged.remark else ""
    return f"{curve.name} {', and '.join(str(part) for part in (found, why) if part)}."


def _change_of_places(table: MetricTable, one: Curve, other: Curve) -> str | None:
    at_first = _judged(table, one.clean, other.clean)
    if at_first.status == NOT_COMPARABLE:
        return f"{one.name} cannot be ranked against {other.name}, as {at_first.remark}."
    if not at_first.gain:
        return None
    ahead, behind = (other, one) if at_first.gain > 0 else (one, other)
    rows = {drop.level: drop.row for drop in ahead.drops}
    levels = [drop for drop in behind.drops if drop.level in rows]
    judged = corrected([_judged(table, rows[drop.level], drop.row) for drop in levels])
    leads = {drop.level: one for drop, one in zip(levels, judged, strict=True) if one.gain > 0}
    if not leads:
        return None

    first, sure = next(iter(leads)), [level for level in leads if leads[level].status == IMPROVED]
    how = "but not surely"
    if sure:
        how = "surely" if first in sure else f"and is surely ahead at {sure[0]}"
    doubt = "" if at_first.status in (IMPROVED, REGRESSED) else " Their clean order is not sure."
    return f"{behind.name} overtakes {ahead.name} at {one.factor}={first}, {how}.{doubt}"
