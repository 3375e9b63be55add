"""Many evaluations as one table: a row for each value of a tag, such as a checkpoint's step."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from event_store import StoredRun
from worldforge_host.compare.estimates import Estimate, Statistic, stratified_estimate
from worldforge_host.compare.statistics import mean
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.core.ordering import natural_key
from worldforge_host.log.identity import first_change, provider_identity
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import attempts_of
from worldforge_host.results.metric_values import metric_named
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.report import EvaluationReplay
from worldforge_host.results.scenario_results import EpisodeRow, error_values_in
from worldforge_host.suites.outcomes import EvaluationResult

# Keys that every run has, unless a tag takes their name.
_PROVIDER, _NAME, _RUN = "provider", "name", "run"


@attrs.frozen(kw_only=True)
class TableSettings:
    """The first of `over` tells training runs apart. Any others name tasks or the like."""

    metric: str | None = None
    by: Sequence[str] = ()
    over: Sequence[str] = ()
    vary: Sequence[str] = ()
    statistic: Statistic = "mean"


class TableRow(NamedTuple):
    """`count` is the number of independent values: training runs with `over`, else episodes."""

    keys: dict[str, str]
    estimate: Estimate | None
    episodes: int
    lacking: int
    run_ids: list[str]


class _Entry(NamedTuple):
    """One provider in one run. `values` are by scenario, and `starts` are scenarios and seeds."""

    run_id: str
    keys: dict[str, str]
    work: JSONDict
    model: str
    values: list[list[float]]
    lacking: int
    starts: frozenset[tuple[str, int | None]]


class Table(NamedTuple):
    """`gaps` are the ways in which the evidence is not whole, and `notes` what was left out."""

    metric: MetricRecord
    settings: TableSettings
    columns: list[str]
    rows: list[TableRow]
    notes: list[str]
    gaps: list[str]


def table_of(runs: Sequence[StoredRun], settings: TableSettings) -> Table:
    """`runs` are evaluations, oldest first. One that a later one resumes counts as that one."""
    resumed = {earlier.run_id for run in runs for earlier in attempts_of(run)[:-1]}
    distinct = {run.run_id: run for run in runs if run.run_id not in resumed}
    evaluations = [EvaluationReplay(run).evaluation for run in distinct.values()]
    metric = _metric(evaluations, settings.metric)
    # The worst of all runs, or a checkpoint's one good episode would stand in for its crashes.
    if_error = error_values_in([row for one in evaluations for row in one.by_scenario], metric)
    entries = [entry for one in evaluations for entry in _entries(one, metric, if_error)]
    columns = _columns(entries, settings)
    _require_same_work(entries, [*settings.vary], "Give --vary KEY to allow an option to differ")
    notes: list[str] = []
    rows = [
        _row(dict(zip(columns, values, strict=True)), group, metric, settings, notes)
        for values, group in _grouped(entries, columns).items()
    ]
    used = {run_id for row in rows for run_id in row.run_ids}
    gaps = [gap for one in evaluations if one.run.run_id in used and (gap := _gap(one))]
    return Table(metric, settings, columns, rows, notes, gaps)


def _metric(evaluations: Sequence[Evaluation], wanted: str | None) -> MetricRecord:
    declared = {one.name: one for evaluation in evaluations for one in evaluation.suite.metrics}
    reported = {name for one in evaluations for result in one.results for name in _numbers(result)}
    name = wanted or next((name for name in [*declared, "score"] if name in reported), None)
    if name is None or name not in reported:
        raise WorldForgeError(
            f"no episode of these runs reports {name or 'a metric'}. "
            f"They report: {', '.join(sorted(reported)) or 'nothing'}"
        )
    known = declared.get(name) or metric_named(evaluations[-1].suite, name)
    return known or MetricRecord(name, higher_is_better=None)


def _numbers(result: EvaluationResult) -> dict[str, float]:
    values = {"score": result.score, "passed": result.passed, **result.metrics}
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


def _entries(
    evaluation: Evaluation, metric: MetricRecord, if_error: Mapping[str, float]
) -> Iterator[_Entry]:
    header, suite = evaluation.run.header, evaluation.suite
    work = {
        "suite": suite.id,
        "suite version": suite.suite_version,
        **{f"option {name}": value for name, value in suite.options.items()},
        **suite.digests,
        "description of scenarios": suite.scenarios_digest,
    }
    for provider, rows in zip(header.providers, evaluation.by_provider(), strict=True):
        numbers = [[_value(cell, metric, if_error) for cell in row.cells] for row in rows]
        values = [[value for value in row if value is not None] for row in numbers]
        own = {_PROVIDER: provider.name, _NAME: header.name or "", _RUN: evaluation.run.run_id}
        yield _Entry(
            evaluation.run.run_id,
            own | header.tags,
            work,
            digest_json([provider_identity(provider), provider.digests]),
            values,
            len(rows) * header.episodes - sum(map(len, values)),
            frozenset((cell.scenario, cell.seed) for row in rows for cell in row.cells),
        )


def _value(cell: EpisodeRow, metric: MetricRecord, if_error: Mapping[str, float]) -> float | None:
    """A run that never reported `success` has failed, if the others report it."""
    value = cell.value(metric, if_error.get(cell.scenario))
    return metric.if_missing if value is None and cell.result else value


def _columns(entries: Sequence[_Entry], settings: TableSettings) -> list[str]:
    """Without `by`, every tag tells rows apart. A provider or a name does wherever they differ."""
    checks.unique([*settings.by, *settings.over], "the key")
    for key in (*settings.by, *settings.over):
        if lacking := next((entry for entry in entries if key not in entry.keys), None):
            raise WorldForgeError(
                f"run {lacking.run_id} has no tag {key!r}. Its keys are: {', '.join(lacking.keys)}"
            )
    tags = [key for entry in entries for key in entry.keys if key not in (_PROVIDER, _NAME, _RUN)]
    differing = [key for key in (_NAME, _PROVIDER) if len({one.keys[key] for one in entries}) > 1]
    is_unlabelled = not (settings.by or tags or all(entry.keys[_NAME] for entry in entries))
    wanted = dict.fromkeys([*([_RUN] if is_unlabelled else []), *differing, *(settings.by or tags)])
    return [key for key in wanted if key not in settings.over] or [_PROVIDER]


def _grouped(entries: Iterable[_Entry], keys: Sequence[str]) -> dict[tuple[str, ...], list[_Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[tuple(entry.keys.get(key, "") for key in keys)].append(entry)
    return dict(sorted(groups.items(), key=lambda item: list(map(natural_key, item[0]))))


def _row(
    keys: dict[str, str],
    entries: list[_Entry],
    metric: MetricRecord,
    settings: TableSettings,
    notes: list[str],
) -> TableRow:
    cells = {key: _current(group, notes) for key, group in _grouped(entries, settings.over).items()}
    used = [entry for cell in cells.values() for entry in cell]
    if settings.over:
        # Episodes of one training run share its luck, so its mean is one value.
        tasks = defaultdict(list)
        for (_, *task), cell in cells.items():
            if values := [value for entry in cell for row in entry.values for value in row]:
                tasks[tuple(task)].append(mean(values))
        groups = list(tasks.values())
    else:
        by_scenario = zip(*(entry.values for entry in used), strict=True)
        groups = [list(itertools.chain(*values)) for values in by_scenario]
    estimate = None
    if any(groups):
        estimate = stratified_estimate(groups, settings.statistic, low=metric.low, high=metric.high)
    return TableRow(
        keys,
        estimate,
        sum(len(row) for entry in used for row in entry.values),
        sum(entry.lacking for entry in used),
        list(dict.fromkeys(entry.run_id for entry in used)),
    )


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
        if entry.model != newest.model or any(entry.starts & later.starts for later in kept):
            notes.append(
                f"{entry.keys[_PROVIDER]} of run {entry.run_id} is replaced by run {newest.run_id}"
            )
        else:
            kept.insert(0, entry)
    return kept


def _require_same_work(entries: Sequence[_Entry], varying: Sequence[str], advice: str) -> None:
    allowed = {f"option {key.rpartition('.')[2]}" for key in varying}
    first, *others = entries
    for entry in others:
        old, new = (
            {key: one.work[key] for key in one.work if key not in allowed} for one in (first, entry)
        )
        if any(first.work.get(key) != entry.work.get(key) for key in allowed):
            # Another option names other files.
            old, new = (
                {key: one[key] for key in one if key.startswith(("suite", "option "))}
                for one in (old, new)
            )
        if change := first_change(old, new):
            raise WorldForgeError(
                f"run {entry.run_id} did other work than run {first.run_id}: {change}. {advice}"
            )


def _gap(evaluation: Evaluation) -> str | None:
    run, errors = evaluation.run, len(evaluation.in_state("error"))
    if not run.is_complete:
        return f"run {run.run_id} is incomplete: {run.why_incomplete}"
    return f"in run {run.run_id}, {errors} episodes ended in an error" if errors else None
