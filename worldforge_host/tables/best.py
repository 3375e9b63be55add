"""`--best KEY`: each training run's best checkpoint, without the luck that made it the best."""

import math
from collections.abc import Iterator, Sequence

from worldforge_host.compare.episodes import EpisodeRow, grouped
from worldforge_host.compare.means import mean_of
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.origins import MetricRecord
from worldforge_host.tables.entries import RowEntry, by_keys, factor_of, rows_in, values_in


def cross_fitted(entries: Sequence[RowEntry], key: str, metric: MetricRecord) -> Iterator[RowEntry]:
    """Choose on one half of the episodes, and yield the other half of the chosen. Then swap.

    All candidates are halved alike, as a start that is easy for one is easy for the others.
    Under perturbations the clean run chooses, so that a drop is that of one checkpoint.
    """
    if metric.higher_is_better is None:
        raise WorldForgeError(f"--best needs a metric with a direction, and {metric.name} has none")
    if key in map(factor_of, entries):
        raise WorldForgeError(f"{key} is a perturbation, which has no best level")
    # A run that was cut short has no figure to be chosen by.
    whole = [entry for entry in entries if entry.run.is_complete] or entries
    candidates = list(by_keys(whole, [key]).values())
    levels = [len({str(entry.header.perturbation) for entry in own}) for own in candidates]
    candidates = [
        own for own, count in zip(candidates, levels, strict=True) if count == max(levels)
    ]
    clean = [[entry for entry in own if not factor_of(entry)] or own for own in candidates]
    units = sorted(set(map(_unit, rows_in(whole))))
    tasks = grouped(units, lambda unit: unit[0]).values()
    if min(map(len, tasks)) < 2:
        raise WorldForgeError("--best needs two episodes of each task, to choose on one of them")

    halves = [{unit for task in tasks for unit in task[side::2]} for side in (0, 1)]
    for choosing, scoring in (halves, halves[::-1]):
        gains = [_gain(_part(candidate, choosing), metric) for candidate in clean]
        yield from _part(candidates[gains.index(max(gains))], scoring)


def _unit(row: EpisodeRow) -> tuple[str, str, int]:
    return row.scenario, row.unit or "", 0 if row.unit else row.trial[1]


def _part(entries: Sequence[RowEntry], units: set[tuple[str, str, int]]) -> list[RowEntry]:
    parts = (
        entry._replace(values=[value for value in entry.values if _unit(value.row) in units])
        for entry in entries
    )
    return [part for part in parts if part.values]


def _gain(entries: Sequence[RowEntry], metric: MetricRecord) -> float:
    found = mean_of(values_in(entries), metric, with_interval=False).value
    return -math.inf if found is None else found if metric.higher_is_better else -found
