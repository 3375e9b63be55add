"""Many evaluations as one table: a row for each value of a tag, such as a checkpoint's step."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from worldforge_host.compare.episodes import (
    EpisodeRow,
    Value,
    by_provider,
    chosen_metric,
    grouped,
    values_of,
)
from worldforge_host.compare.estimates import Statistic
from worldforge_host.compare.means import Mean, mean_of
from worldforge_host.compare.verdicts import Judgement, leader_of
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.ordering import natural_key
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.identity import first_change, may_pool, suite_change
from worldforge_host.log.origins import MetricRecord, named_digests
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.phrases import pairs

# Keys that every run has, unless a tag takes their name.
_PROVIDER, _NAME, _RUN = "provider", "name", "run"

RunRows = tuple[RunInfo[EvaluationHeader], Sequence[EpisodeRow]]


@attrs.frozen(kw_only=True)
class TableSettings:
    """The first of `over` tells training runs apart. Any others name tasks or the like."""

    metric: str | None = None
    by: Sequence[str] = ()
    over: Sequence[str] = ()
    vary: Sequence[str] = ()
    statistic: Statistic = "mean"
    unpaired: bool = False


class _Entry(NamedTuple):
    """One provider in one run."""

    run: RunInfo[EvaluationHeader]
    keys: dict[str, str]
    work: JSONDict
    values: list[Value]


class TableRow(NamedTuple):
    """`samples` are what the mean is over: episodes or, with `over`, the means of training runs."""

    keys: dict[str, str]
    mean: Mean
    samples: list[Value]
    entries: list[_Entry]

    @property
    def run_ids(self) -> list[str]:
        return list(dict.fromkeys(entry.run.run_id for entry in self.entries))

    @property
    def episodes(self) -> int:
        return sum(value.number is not None for entry in self.entries for value in entry.values)

    @property
    def lacking(self) -> int:
        """The number of episodes that have no value of their own."""
        values = (value for entry in self.entries for value in entry.values)
        return sum(value.number is None or value.is_failed for value in values)


class Table(NamedTuple):
    """`gaps` are the ways in which the evidence is not whole, and `notes` what was left out."""

    metric: MetricRecord
    settings: TableSettings
    columns: list[str]
    rows: list[TableRow]
    notes: list[str]
    gaps: list[str]

    def leader(self) -> tuple[TableRow, dict[int, Judgement]] | None:
        """Return the row with the best mean, judged against each other row that has a mean."""
        sides = {
            place: row.samples
            for place, row in enumerate(self.rows)
            if row.mean.value is not None and all(entry.run.is_complete for entry in row.entries)
        }
        if self.metric.higher_is_better is None or self.settings.statistic != "mean":
            return None
        headers = (entry.run.header for row in self.rows for entry in row.entries)
        unpaired = (
            self.settings.unpaired or bool(self.settings.over) or any(h.unpaired for h in headers)
        )
        found = leader_of(sides, self.metric, unpaired=unpaired)
        return found and (self.rows[found[0]], found[1])


def table_of(runs: Sequence[RunRows], settings: TableSettings) -> Table:
    """`runs` are evaluations with their rows, oldest first."""
    every = [row for _, rows in runs for row in rows]
    metric = chosen_metric(runs[-1][0].header.suite, every, settings.metric)
    values = iter(values_of(every, metric))
    entries = [entry for run, rows in runs for entry in _entries(run, [next(values) for _ in rows])]
    columns = _columns(entries, settings)
    _require_same_work(entries, [*settings.vary], "Give --vary KEY to allow an option to differ")

    notes: list[str] = []
    rows = [
        _row(dict(zip(columns, key, strict=True)), group, metric, settings, notes)
        for key, group in _grouped(entries, columns).items()
    ]
    used = {run_id for row in rows for run_id in row.run_ids}
    gaps = [gap for run, own in runs if run.run_id in used and (gap := gap_in(run, own))]
    for place, gap in list(_unequal_tasks(rows, settings)):
        rows[place] = rows[place]._replace(mean=Mean(None))
        gaps.append(f"the row {pairs(rows[place].keys)} {gap}, so it has no figure")
    return Table(metric, settings, columns, rows, notes, gaps)


def _entries(run: RunInfo[EvaluationHeader], values: Sequence[Value]) -> Iterator[_Entry]:
    header, suite, sides = run.header, run.header.suite, by_provider(values)
    work = {
        "suite": suite.id,
        "suite version": suite.suite_version,
        **{f"option {name}": value for name, value in suite.options.items()},
        **named_digests(suite.modules, "module"),
        "description of scenarios": suite.scenarios_digest,
    }
    for provider in header.providers:
        keys = {_PROVIDER: provider.name, _NAME: header.name or "", _RUN: run.run_id} | header.tags
        yield _Entry(run, keys, work, sides[provider.name])


def _columns(entries: Sequence[_Entry], settings: TableSettings) -> list[str]:
    """Without `by`, every tag tells rows apart. A provider or a name does wherever they differ."""
    checks.unique([*settings.by, *settings.over], "the key")
    for key in (*settings.by, *settings.over):
        if lacking := next((entry for entry in entries if key not in entry.keys), None):
            raise WorldForgeError(
                f"run {lacking.run.run_id} has no tag {key!r}. "
                f"Its keys are: {', '.join(lacking.keys)}"
            )
    tags = [key for entry in entries for key in entry.keys if key not in (_PROVIDER, _NAME, _RUN)]
    differing = [key for key in (_NAME, _PROVIDER) if len({one.keys[key] for one in entries}) > 1]
    is_unlabelled = not (settings.by or tags or all(entry.keys[_NAME] for entry in entries))
    wanted = dict.fromkeys([*([_RUN] if is_unlabelled else []), *differing, *(settings.by or tags)])
    return [key for key in wanted if key not in settings.over] or [_PROVIDER]


def _grouped(entries: Iterable[_Entry], keys: Sequence[str]) -> dict[tuple[str, ...], list[_Entry]]:
    groups = grouped(entries, lambda entry: tuple(entry.keys.get(key, "") for key in keys))
    return dict(sorted(groups.items(), key=lambda item: list(map(natural_key, item[0]))))


def _row(
    keys: dict[str, str],
    entries: list[_Entry],
    metric: MetricRecord,
    settings: TableSettings,
    notes: list[str],
) -> TableRow:
    cells = {key: _current(group, notes) for key, group in _grouped(entries, settings.over).items()}
    samples = []
    for key, cell in cells.items():
        values = [value for entry in cell for value in entry.values]
        if settings.over:  # Episodes of one training run share its luck, so its mean is one value.
            found, first = mean_of(values, metric, with_interval=False), values[0].row
            task = pairs(dict(zip(settings.over[1:], key[1:], strict=True)))
            row = first._replace(scenario=task, unit=None, state="measured", error_source=None)
            values = [Value(row, found.value, found.value is None and bool(found.failed))]
        samples += values
    used = [entry for cell in cells.values() for entry in cell]
    return TableRow(keys, mean_of(samples, metric, settings.statistic), samples, used)


def _unequal_tasks(rows: Sequence[TableRow], settings: TableSettings) -> Iterator[tuple[int, str]]:
    """Yield the rows whose figure would weigh tasks otherwise than another row's does."""
    counts = [Counter(value.row.scenario for value in row.samples) for row in rows]
    kinds = {frozenset(own) for own in counts}
    for place, own in enumerate(counts):
        # Rows that share no task are about different tasks, unless they are meant to average them.
        related = (other for other in kinds if settings.over or own.keys() & other)
        if lacking := sorted({task for other in related for task in other} - own.keys()):
            yield place, f"lacks {', '.join(lacking)}"
        elif len(set(own.values())) > 1:
            yield place, f"has fewer runs of {own.most_common()[-1][0]} than of other tasks"


def _current(cell: Sequence[_Entry], notes: list[str]) -> list[_Entry]:
    """Pool the runs of one checkpoint on other starts. The newest replaces any others."""
    newest = cell[-1]
    for key in dict.fromkeys(key for entry in cell for key in entry.keys if key != _RUN):
        if len({entry.keys.get(key) for entry in cell}) > 1:
            raise WorldForgeError(
                f"runs that differ in {key!r} would share a figure. "
                f"Give --over {key} to average over it, or --by {key}"
            )
    _require_same_work(cell, [], "Tell them apart with a tag")
    kept: list[_Entry] = []
    for entry in reversed(cell):
        trials = {value.row.trial for later in kept for value in later.values}
        is_same = entry is newest or may_pool(
            entry.run.header, newest.run.header, entry.values[0].row.provider
        )
        if not is_same or any(value.row.trial in trials for value in entry.values):
            notes.append(
                f"{entry.keys[_PROVIDER]} of run {entry.run.run_id} "
                f"is replaced by run {newest.run.run_id}"
            )
        else:
            kept.insert(0, entry)
    return kept


def _require_same_work(entries: Sequence[_Entry], varying: Sequence[str], advice: str) -> None:
    allowed = {f"option {key.rpartition('.')[2]}" for key in varying}
    first, *others = entries
    for before, entry in zip(entries, others, strict=False):
        old, new = (
            {key: one.work[key] for key in one.work if key not in allowed} for one in (first, entry)
        )
        if "files" in varying or any(first.work.get(key) != entry.work.get(key) for key in allowed):
            # Another option names other code, which a scenario's description may cite.
            old, new = (
                {key: one[key] for key in one if key.startswith(("suite", "option "))}
                for one in (old, new)
            )
        changes = (
            suite_change(one.run.header, entry.run.header, varying) for one in (first, before)
        )
        if change := next(filter(None, changes), None) or first_change(old, new):
            raise WorldForgeError(
                f"run {entry.run.run_id} did other work than run {first.run.run_id}: "
                f"{change}. {advice}"
            )


def gap_in(run: RunInfo[EvaluationHeader], rows: Sequence[EpisodeRow]) -> str | None:
    if not run.is_complete:
        return f"run {run.run_id} is incomplete: {run.why_incomplete}"
    errors = sum(row.error is not None for row in rows)
    return f"in run {run.run_id}, {errors} episodes ended in an error" if errors else None
