"""The main table of a paper: a row for each method, and a figure with its spread in each cell."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from worldforge_host.compare.episodes import Value, grouped
from worldforge_host.compare.means import Mean, mean_of, units_of
from worldforge_host.compare.statistics import mean
from worldforge_host.compare.verdicts import leader_of
from worldforge_host.core.ordering import natural_key
from worldforge_host.reports.outcome import IMPROVED, NOT_COMPARABLE
from worldforge_host.reports.phrases import pairs
from worldforge_host.tables import references
from worldforge_host.tables.entries import NAME, PROVIDER, TASK_KEYS
from worldforge_host.tables.table import GroupRow, MetricTable, is_on_one_scale

BOOTSTRAP = "a stratified bootstrap"


class Cell(NamedTuple):
    """`spread` is `None` where the values show none. An IQM has an `interval` in its place."""

    table: MetricTable
    row: GroupRow
    title: str
    spread: float | None = None
    interval: Sequence[float] | None = None
    is_bold: bool = False

    @property
    def method(self) -> tuple[str, ...]:
        """The keys that say which row of the paper's table it is in."""
        return tuple(
            text for key, text in self.row.keys.items() if key != self.table.settings.column
        )


class Paper(NamedTuple):
    """`overall` has a table for each column that is over all environments or tasks."""

    tables: Sequence[MetricTable]
    overall: Sequence[MetricTable]
    keys: list[str]
    cells: list[Cell]
    notes: list[str]
    gaps: list[str]


def paper_of(tables: Sequence[MetricTable]) -> Paper:
    first, cells, notes = tables[0], list[Cell](), [*tables[0].notes]
    column, overall = first.settings.column, []
    for table in tables:
        prefix = f"{table.label}, " if tables[1:] else ""
        rows = sorted(table.rows, key=lambda row: natural_key(row.keys.get(column or "", "")))
        titles = [prefix + _title(column, row) if column else table.label for row in rows]
        cells += _cells(table._replace(rows=rows), titles, notes)
        if pooled := _overall(table):
            overall.append(pooled)
            title = prefix + ("IQM" if pooled.settings.statistic == "iqm" else "mean")
            cells += _cells(pooled, [title] * len(pooled.rows), notes)
        elif table is first and column in TASK_KEYS and len(set(titles)) > 1:
            notes.append(
                f"{table.metric.name} has no one scale for a column over all. {references.ADVICE}"
            )
    gaps = list(dict.fromkeys(gap for table in (*tables, *overall) for gap in table.gaps))
    return Paper(
        tables, overall, [key for key in first.columns if key != column], cells, notes, gaps
    )


def _title(column: str, row: GroupRow) -> str:
    is_name = column in (PROVIDER, NAME, *TASK_KEYS)
    return row.keys[column] if is_name else pairs({column: row.keys[column]})


def _cells(table: MetricTable, titles: Sequence[str], notes: list[str]) -> Iterator[Cell]:
    bold = {id(row) for rivals in _rivals(table) for row in _best_of(rivals, table, notes)}
    for row, title in zip(table.rows, titles, strict=True):
        cell = Cell(table, row, title, is_bold=id(row) in bold)
        if row.mean.value is None:
            yield cell
        elif table.settings.statistic == "iqm":
            yield cell._replace(interval=_bootstrapped(row))
        else:
            yield cell._replace(spread=_spread(row, table))


def _rivals(table: MetricTable) -> Iterator[list[GroupRow]]:
    """Group the rows that compete: those with the same task, level and, usually, column."""
    same = [key for key in table.columns if key in (*TASK_KEYS, *table.factors)]
    column = table.settings.column
    methods = [key for key in table.columns if key not in (*same, column)]
    has_methods_as_rows = any(len({row.keys[key] for row in table.rows}) > 1 for key in methods)
    if (
        column in table.columns
        and column not in (PROVIDER, NAME)
        and (has_methods_as_rows or not same)
    ):
        same.append(column)
    yield from grouped(table.rows, lambda row: tuple(map(row.keys.get, same))).values()


def _best_of(rivals: Sequence[GroupRow], table: MetricTable, notes: list[str]) -> list[GroupRow]:
    """Return the best row, and those that are not surely worse."""
    rows, metric = [row for row in rivals if row.can_be_judged], table.metric
    if metric.higher_is_better is None or not (rows and rivals[1:]):
        return []
    if table.settings.statistic == "iqm":  # No test fits it, so a worse interval must lie apart.
        sign = 1 if metric.higher_is_better else -1
        ends = [
            sorted(sign * end for end in row.mean.interval or (-math.inf, math.inf)) for row in rows
        ]
        best = max(range(len(rows)), key=lambda place: sign * (rows[place].mean.value or 0))
        return [row for row, (_, high) in zip(rows, ends, strict=True) if high >= ends[best][0]]

    found = leader_of(
        dict(enumerate(row.samples for row in rows)), metric, unpaired=table.is_unpaired
    )
    against = found[1] if found else {}
    if obstacles := [one.remark for one in against.values() if one.status == NOT_COMPARABLE]:
        notes.append(f"nothing is bold beside {pairs(rows[0].keys)}, as {obstacles[0]}")
        return []
    return [
        row
        for place, row in enumerate(rows)
        if place not in against or against[place].status != IMPROVED
    ]


def _units(row: GroupRow) -> list[list[float]]:
    """Return the independent values of each task."""
    numbers = [(value.row, value.number) for value in row.samples if value.number is not None]
    return [list(map(mean, own)) for own in units_of(numbers).values()]


def _spread(row: GroupRow, table: MetricTable) -> float | None:
    if table.settings.spread in (None, "interval"):  # The wider side, as the two may differ.
        ends = row.mean.interval or ()
        return max((abs(end - (row.mean.value or 0)) for end in ends), default=None)
    values = [value for task in _units(row) for value in task]
    if len(values) < 2:
        return None
    return statistics.stdev(values) / (
        1 if table.settings.spread == "std" else math.sqrt(len(values))
    )


def _bootstrapped(row: GroupRow) -> Sequence[float] | None:
    """Return the percentile interval that papers know from rliable."""
    from worldforge_host.compare.bootstrap import trimmed_mean_interval

    tasks = sorted(map(sorted, _units(row)))
    cut = sum(map(len, tasks)) // 4
    return trimmed_mean_interval(tasks, cut) if min(map(len, tasks)) > 1 else None


def _overall(table: MetricTable) -> MetricTable | None:
    """Pool each method's columns, if those are tasks and their scores are on one scale."""
    settings, column = table.settings, table.settings.column or ""
    tasks = {row.keys.get(column, "") for row in table.rows}
    if column not in TASK_KEYS or not (
        settings.references or (is_on_one_scale(table.metric) and len(tasks) > 1)
    ):
        return None
    metric = references.normalised_metric(table.metric) if settings.references else table.metric
    settings = attrs.evolve(settings, statistic="iqm") if settings.references else settings
    columns, rows, gaps = table.columns[:-1], [], []
    for own in grouped(table.rows, lambda row: tuple(map(row.keys.get, columns))).values():
        keys = {key: own[0].keys[key] for key in columns}
        samples = [
            value
            for row in own
            for value in _of_task(row, column, table._replace(settings=settings))
        ]
        found = mean_of(samples, metric, settings.statistic)
        gap = ""
        if lacking := tasks - {row.keys[column] for row in own if row.mean.value is not None}:
            gap = f"lacks {', '.join(sorted(lacking))}"
        elif len({len(row.samples) for row in own}) > 1:
            gap = "has more values in some columns than in others"
        gaps += [f"the row {pairs(keys)} {gap}, so it has no figure over all"] if gap else []
        entries = [entry for row in own for entry in row.entries]
        rows.append(GroupRow(keys, Mean(None) if gap else found, samples, entries))
    return MetricTable(metric, settings, columns, table.factors, rows, [], gaps)


def _of_task(row: GroupRow, column: str, table: MetricTable) -> list[Value]:
    """Label a row's values for pooling: stratified by task or, in a mean, clustered by seed."""
    settings, samples, task = table.settings, row.samples, row.keys[column]
    if settings.references:
        names = [task, row.entries[0].environment]
        samples = references.normalised(samples, names, settings.references)
    is_one_unit = settings.over and settings.statistic == "mean"
    return [
        value._replace(
            row=value.row._replace(scenario="" if is_one_unit else f"{task} {value.row.scenario}")
        )
        for value in samples
    ]
