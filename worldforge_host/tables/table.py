"""One metric of many evaluations: a row for each value of some keys, such as a training step."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from worldforge_host.compare.episodes import (
    EpisodeRow,
    Value,
    chosen_metric,
    grouped,
    metric_named,
    metrics_of,
)
from worldforge_host.compare.means import Mean, mean_of
from worldforge_host.compare.verdicts import Judgement, leader_of
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.ordering import natural_key
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.phrases import declared, pairs
from worldforge_host.tables import references
from worldforge_host.tables.best import cross_fitted
from worldforge_host.tables.entries import (
    NAME,
    OF_EVERY_RUN,
    PROVIDER,
    RUN,
    TASK_KEYS,
    RowEntry,
    RunRows,
    by_keys,
    by_scenario,
    entries_of,
    factor_of,
    rows_in,
    scored,
    sort_key,
    values_in,
)
from worldforge_host.tables.pooling import current_entries
from worldforge_host.tables.settings import TableSettings


class GroupRow(NamedTuple):
    """`samples` are what the mean is over: episodes or, with `over`, the means of training runs."""

    keys: dict[str, str]
    mean: Mean
    samples: list[Value]
    entries: list[RowEntry]

    @property
    def task(self) -> tuple[str, ...]:
        """Its keys that name an environment or a task. Rows compete only on the same one."""
        return tuple(text for key, text in self.keys.items() if key in TASK_KEYS)

    @property
    def factor(self) -> str | None:
        return factor_of(self.entries[0])

    @property
    def run_ids(self) -> list[str]:
        return list(dict.fromkeys(entry.run.run_id for entry in self.entries))

    @property
    def episodes(self) -> int:
        return sum(value.number is not None for value in values_in(self.entries))

    @property
    def lacking(self) -> int:
        """The number of episodes that have no value of their own."""
        return sum(value.number is None or value.is_failed for value in values_in(self.entries))

    @property
    def can_be_judged(self) -> bool:
        return self.mean.value is not None and all(entry.run.is_complete for entry in self.entries)


class MetricTable(NamedTuple):
    """`columns` are the keys of each row, and `factors` those of them that are perturbations.

    `gaps` are the ways in which the evidence is not whole, and `notes` what was left out.
    """

    metric: MetricRecord
    settings: TableSettings
    columns: list[str]
    factors: list[str]
    rows: list[GroupRow]
    notes: list[str]
    gaps: list[str]

    @property
    def is_unpaired(self) -> bool:
        headers = (entry.header for row in self.rows for entry in row.entries)
        return bool(
            self.settings.unpaired or self.settings.over or any(h.unpaired for h in headers)
        )

    @property
    def label(self) -> str:
        """The metric's name, which says so if its figures are imagined."""
        return "imagined " * bool(self.rows[0].entries[-1].header.simulator) + self.metric.name

    @property
    def title(self) -> str:
        return f"{self.metric.name} by {', '.join(self.columns)}"

    @property
    def statistic_name(self) -> str:
        return "IQM" if self.settings.statistic == "iqm" else "mean"

    def split(self, keys: Sequence[str]) -> list["MetricTable"]:
        """Return a table for each combination of these keys."""
        groups = grouped(self.rows, lambda row: tuple(map(row.keys.get, keys)))
        return [self._replace(rows=rows) for rows in groups.values()]

    def leader(self) -> tuple[GroupRow, dict[int, Judgement]] | None:
        """Return the row with the best mean, judged against each other row that has a mean."""
        if self.metric.higher_is_better is None or self.settings.statistic != "mean":
            return None
        sides = {place: row.samples for place, row in enumerate(self.rows) if row.can_be_judged}
        found = leader_of(sides, self.metric, unpaired=self.is_unpaired)
        return found and (self.rows[found[0]], found[1])


def tables_of(runs: Sequence[RunRows], settings: TableSettings) -> list[MetricTable]:
    """Return a table for each metric. `runs` are evaluations with their rows, oldest first."""
    entries = entries_of(runs, settings)
    metrics = [_metric(entries, name) for name in settings.metrics] or [_metric(entries, None)]
    columns, notes = _columns(entries, settings), list[str]()
    keys = [*columns, *settings.over]
    entries = current_entries(entries, [*keys, *settings.keys], settings.vary, notes)
    used = grouped(entries, lambda entry: entry.run.run_id)
    gaps = [gap_in(run, rows_in(used[run.run_id])) for run, _ in runs if run.run_id in used]
    factors = [key for key in columns if key in map(factor_of, entries)]
    if settings.best:  # The first metric chooses one checkpoint for all tasks and levels.
        groups = by_keys(scored(entries, metrics[0]), [key for key in keys if key not in factors])
        entries = [
            part
            for group in groups.values()
            for tries in grouped(group, lambda entry: entry.environment).values()
            for part in cross_fitted(tries, settings.best, metrics[0])
        ]
    references.require_fit(settings.references, metrics[0])

    tables = []
    for metric in metrics:
        own = scored(entries, metric)
        if settings.references and settings.column not in TASK_KEYS:
            own = [_normalised(entry, settings) for entry in own]
            metric = references.normalised_metric(metric)
        cells = by_keys(by_scenario(own, keys), columns).values()
        rows = [_row(cell, columns, metric, settings) for cell in cells]
        rows.sort(key=lambda row: _order(row, factors))
        table = MetricTable(metric, settings, columns, factors, rows, notes, [*filter(None, gaps)])
        tables.append(_without_unequal_tasks(table))
        settings = attrs.evolve(settings, references={})  # They are scores of the first metric.
    return tables


def gap_in(run: RunInfo[EvaluationHeader], rows: Sequence[EpisodeRow]) -> str | None:
    if not run.is_complete:
        return f"run {run.run_id} is incomplete: {run.why_incomplete}"
    errors = sum(row.error is not None for row in rows)
    counted = f"{errors:,} episode{'s' * (errors != 1)}"
    return f"in run {run.run_id}, {counted} ended in an error" if errors else None


def is_on_one_scale(metric: MetricRecord) -> bool:
    """Tell whether a metric means the same in every environment, as a success rate does."""
    return metric.low is not None and metric.high is not None


def _metric(entries: Sequence[RowEntry], name: str | None) -> MetricRecord:
    """Without a name, take the first metric that is reported in every environment."""
    suite = max(entries, key=lambda entry: entry.run.started_at).header.suite
    rows = list(map(rows_in, grouped(entries, lambda entry: entry.environment).values()))
    if name is None and rows[1:]:
        shared = (
            m for m in metrics_of(suite) if all(any(r.states(m) for r in own) for own in rows)
        )
        name = next((metric.name for metric in shared), None)
    metric = chosen_metric(suite, rows_in(entries), name)
    for other in {entry.header.suite.id: entry.header.suite for entry in entries}.values():
        found = metric_named(other, metric.name)
        if found and other.id != suite.id and declared(found) != declared(metric):
            raise WorldForgeError(
                f"the suites {other.id} and {suite.id} declare {metric.name} differently"
            )
    return metric


def _columns(entries: Sequence[RowEntry], settings: TableSettings) -> list[str]:
    """Return the keys that identify a row: `by` or else all tags, then levels and providers."""
    looked_up = {*OF_EVERY_RUN, *settings.only}
    tags = [key for entry in entries for key in entry.header.tags if key in entry.keys]
    tags = [
        key for key in tags if key not in looked_up or len({e.keys.get(key) for e in entries}) > 1
    ]
    factors = list(filter(None, map(factor_of, entries)))
    named = [*(settings.by or [key for key in tags if key not in factors]), *factors]
    # In a table with columns, a name that only says which column a run is in adds nothing.
    known = [*named, settings.column] if settings.column else []
    groups = by_keys(by_scenario(entries, known), known).values()
    differing = [
        key
        for key in (NAME, PROVIDER)
        if any(len({one.keys[key] for one in group}) > 1 for group in groups)
    ]
    has_labels = (
        named or settings.column or settings.best or all(entry.keys[NAME] for entry in entries)
    )
    wanted = dict.fromkeys([*[RUN] * (not has_labels), *differing, *named])
    rest = [key for key in wanted if key not in (*settings.over, settings.best, settings.column)]
    if not rest and PROVIDER not in settings.keys:
        rest = [PROVIDER]
    return [*rest, *filter(None, [settings.column])] or [NAME]


def _normalised(entry: RowEntry, settings: TableSettings) -> RowEntry:
    values = references.normalised(entry.values, [entry.environment], settings.references)
    return entry._replace(values=values)


def _row(
    entries: list[RowEntry], columns: Sequence[str], metric: MetricRecord, settings: TableSettings
) -> GroupRow:
    environments = list(dict.fromkeys(entry.environment for entry in entries))
    if environments[1:] and not (settings.references or is_on_one_scale(metric)):
        raise WorldForgeError(
            f"{metric.name} is on another scale in {environments[0]} than in {environments[1]}, "
            f"so they cannot share a figure. {references.ADVICE}"
        )
    samples, tasks = [], ", ".join(sorted(_scenarios_of(entries)))
    for key, cell in by_keys(entries, settings.over).items():
        values = values_in(cell)
        if settings.over:  # Episodes of one training run share its luck, so its mean is one value.
            found, first = mean_of(values, metric, with_interval=False), values[0].row
            task = pairs(dict(zip(settings.over[1:], key[1:], strict=True))) or tasks
            row = first._replace(scenario=task, unit=key[0], state="measured", error_source=None)
            values = [Value(row, found.value, found.value is None and bool(found.failed))]
        samples += values
    keys = {key: entries[0].keys.get(key, "") for key in columns}
    return GroupRow(keys, mean_of(samples, metric, settings.statistic), samples, entries)


def _scenarios_of(entries: Sequence[RowEntry]) -> frozenset[str]:
    return frozenset(row.scenario for row in rows_in(entries))


def _order(row: GroupRow, factors: Sequence[str]) -> list[object]:
    """Each curve's clean row comes first, and then one factor after another."""
    factor = row.factor or ""
    place = (factors.index(factor), natural_key(row.keys[factor])) if factor in factors else (-1,)
    return [*sort_key(row.entries[0], (key for key in row.keys if key not in factors)), place]


def _without_unequal_tasks(table: MetricTable) -> MetricTable:
    """Remove the mean of each row that weights its tasks differently from another row."""
    counts = [Counter(value.row.scenario for value in row.samples) for row in table.rows]
    are_named = bool(table.settings.over[1:])
    tasks = (
        [*map(frozenset, counts)] if are_named else [_scenarios_of(r.entries) for r in table.rows]
    )
    kinds, rows, gaps = set(tasks), [], [*table.gaps]
    for row, own, count in zip(table.rows, tasks, counts, strict=True):
        # Rows that share no task are about different tasks, unless they are meant to average them.
        related = (other for other in kinds if are_named or own & other)
        gap = None
        if lacking := sorted({task for other in related for task in other} - own):
            gap = f"lacks {', '.join(lacking)}"
        elif len(set(count.values())) > 1:
            gap = f"has fewer runs of {count.most_common()[-1][0]} than of other tasks"
        rows.append(row._replace(mean=Mean(None)) if gap else row)
        gaps += [f"the row {pairs(row.keys)} {gap}, so it has no figure"] if gap else []
    return table._replace(rows=rows, gaps=gaps)
