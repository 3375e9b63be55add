"""The cells of a paper's table: their spreads, which are bold, and a column over all tasks."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from worldforge_host.compare.episodes import Value
from worldforge_host.compare.means import Mean, mean_of, units_of
from worldforge_host.compare.statistics import mean
from worldforge_host.core.ordering import natural_key
from worldforge_host.reports.outcome import IMPROVED, NOT_COMPARABLE
from worldforge_host.reports.phrases import pairs
from worldforge_host.tables import references
from worldforge_host.tables.entries import NAME, PROVIDER, TASK_KEYS, label_of
from worldforge_host.tables.settings import TableSettings
from worldforge_host.tables.table import GroupRow, MetricTable, is_on_one_scale

BOOTSTRAP = "a stratified bootstrap"


class Cell(NamedTuple):
    """`title` is its column's. There is no `spread` for an IQM, or where the values show none."""

    table: MetricTable
    row: GroupRow
    title: str
    spread: float | None
    is_bold: bool

    @property
    def method(self) -> tuple[str, ...]:
        """The keys that say which line of the paper's table it is in."""
        column = self.table.settings.column
        return tuple(text for key, text in self.row.keys.items() if key != column)

    @property
    def is_overall(self) -> bool:
        """Whether its column is over all environments or tasks."""
        return self.table.settings.column not in (None, *self.row.keys)

    @property
    def column(self) -> tuple[str, bool]:
        """What tells its column apart, even if a task is called `mean`."""
        return self.title, self.is_overall


def cells_of(tables: Sequence[MetricTable], notes: list[str]) -> Iterator[Cell]:
    """Yield the cells column by column, and add to the `notes` what could not be done."""
    column = tables[0].settings.column or ""
    for table in tables:
        prefix = f"{table.label}, " if tables[1:] else ""
        rows = sorted(table.rows, key=lambda row: natural_key(row.keys.get(column, "")))
        bold = _bold_rows(table, notes)
        for row in rows:
            title = prefix + label_of({column: row.keys[column]}) if column else table.label
            yield _cell(table, row, title, is_bold=id(row) in bold)

        has_tasks = column in TASK_KEYS and len(table.split([column])) > 1
        if (has_tasks and is_on_one_scale(table.metric)) or (
            column in TASK_KEYS and table.settings.references
        ):
            overall = _overall(table, column)
            bold, title = _bold_rows(overall, notes), prefix + overall.statistic_name
            yield from (_cell(overall, row, title, is_bold=id(row) in bold) for row in overall.rows)
        elif has_tasks and table is tables[0]:
            notes.append(
                f"{table.metric.name} has no one scale for a column over all. {references.ADVICE}"
            )


def _cell(table: MetricTable, row: GroupRow, title: str, *, is_bold: bool) -> Cell:
    if row.mean.value is None:
        return Cell(table, row, title, None, is_bold)
    if table.settings.statistic == "iqm":
        return Cell(table, row._replace(mean=_bootstrapped(row)), title, None, is_bold)
    return Cell(table, row, title, _spread(row, table.settings), is_bold)


def _bold_rows(table: MetricTable, notes: list[str]) -> set[int]:
    """Return their ids. Rows compete if they have the same task, level and, usually, column."""
    same = [key for key in table.columns if key in (*TASK_KEYS, *table.factors)]
    column = table.settings.column
    methods = [key for key in table.columns if key not in (*same, column)]
    if column and column not in (PROVIDER, NAME) and (table.split(methods)[1:] or not same):
        same.append(column)
    return {id(row) for rivals in table.split(same) for row in _best_of(rivals, notes)}


def _best_of(rivals: MetricTable, notes: list[str]) -> list[GroupRow]:
    """Return the best row, and those that are not surely worse."""
    rows, metric = [row for row in rivals.rows if row.can_be_judged], rivals.metric
    if metric.higher_is_better is None or not (rows and rivals.rows[1:]):
        return []
    if rivals.settings.statistic == "iqm":  # No test fits it, so a worse interval must lie apart.
        sign = 1 if metric.higher_is_better else -1
        ends = [
            sorted(sign * end for end in row.mean.interval or (-math.inf, math.inf)) for row in rows
        ]
        best = max(range(len(rows)), key=lambda place: sign * (rows[place].mean.value or 0))
        return [row for row, (_, high) in zip(rows, ends, strict=True) if high >= ends[best][0]]

    leader, against = rivals.leader() or (rows[0], {})
    if obstacles := [one.remark for one in against.values() if one.status == NOT_COMPARABLE]:
        notes.append(f"nothing is bold beside {pairs(rows[0].keys)}, as {obstacles[0]}")
        return []
    return [leader, *(rivals.rows[place] for place in against if against[place].status != IMPROVED)]


def _units(row: GroupRow) -> list[list[float]]:
    """Return the independent values of each task."""
    numbers = [(value.row, value.number) for value in row.samples if value.number is not None]
    return [list(map(mean, own)) for own in units_of(numbers).values()]


def _spread(row: GroupRow, settings: TableSettings) -> float | None:
    if settings.spread in (None, "interval"):  # The wider side, as the two may differ.
        ends = row.mean.interval or ()
        return max((abs(end - (row.mean.value or 0)) for end in ends), default=None)
    values = [value for task in _units(row) for value in task]
    if len(values) < 2:
        return None
    deviation = statistics.stdev(values)
    return deviation if settings.spread == "std" else deviation / math.sqrt(len(values))


def _bootstrapped(row: GroupRow) -> Mean:
    """Return a row's IQM with the percentile interval that papers know from rliable."""
    from worldforge_host.compare.bootstrap import trimmed_mean_interval

    tasks = sorted(map(sorted, _units(row)))
    cut = sum(map(len, tasks)) // 4
    interval = trimmed_mean_interval(tasks, cut) if min(map(len, tasks)) > 1 else None
    if interval is None:
        return row.mean._replace(interval=None, method=None)
    return row.mean._replace(interval=list(interval), method=BOOTSTRAP)


def _overall(table: MetricTable, column: str) -> MetricTable:
    """Pool each method's columns, which are tasks with scores on one scale."""
    settings, metric = table.settings, table.metric
    if settings.references:
        settings = attrs.evolve(settings, statistic="iqm")
        metric = references.normalised_metric(metric)
    tasks = {row.keys[column] for row in table.rows}
    columns, rows, gaps = table.columns[:-1], [], []
    for own in (method.rows for method in table.split(columns)):
        keys = {key: own[0].keys[key] for key in columns}
        samples = [value for row in own for value in _of_task(row, row.keys[column], settings)]
        gap = ""
        if lacking := tasks - {row.keys[column] for row in own if row.mean.value is not None}:
            gap = f"lacks {', '.join(sorted(lacking))}"
        elif len({len(row.samples) for row in own}) > 1:
            gap = "has more values in some columns than in others"
        gaps += [f"the row {pairs(keys)} {gap}, so it has no figure over all"] if gap else []
        found = Mean(None) if gap else mean_of(samples, metric, settings.statistic)
        rows.append(GroupRow(keys, found, samples, [entry for row in own for entry in row.entries]))
    return MetricTable(metric, settings, columns, table.factors, rows, [], gaps)


def _of_task(row: GroupRow, task: str, settings: TableSettings) -> list[Value]:
    """Label a row's values for pooling: stratified by task or, in a mean, clustered by seed."""
    samples = row.samples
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
