"""Runs and CSV files as one kind of source: episodes by policy and start, with one metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from worldforge_host.compare.episodes import (
    EpisodeRow,
    chosen_metric,
    metric_named,
    metrics_of,
    split_direction,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import prefix_errors
from worldforge_host.evidence.sources import FoundRun, RunSources
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import Location
from worldforge_host.reports.phrases import declared
from worldforge_host.results.evaluation import Evaluation
from worldforge_host.results.report import EvaluationReplay
from worldforge_host.sim_to_real.trial_files import DIVERGED, SUFFIXES, TrialFile, read_trial_file
from worldforge_host.tables.table import gap_in

# What a file's column means if no run declares it.
_USUAL = {
    metric.name: metric
    for metric in (MetricRecord("success", low=0, high=1), *map(MetricRecord, ("return", "score")))
}


class Opened(NamedTuple):
    """A run or a file. `origin` is the run's id or the file's name."""

    name: str
    origin: str
    content: Evaluation | TrialFile
    found: FoundRun | None = None

    @property
    def imagined_by(self) -> str | None:
        return None if isinstance(self.content, TrialFile) else self.content.run.header.imagined_by

    @property
    def files(self) -> Sequence[Path]:
        """The files that it was read from, which no output may replace."""
        if isinstance(self.content, TrialFile):
            return [self.content.path]
        return [*self.found.saved.files] if self.found and self.found.saved else []


class Source(NamedTuple):
    """`rows` are the finished episodes by policy and start. A file has no `header`."""

    name: str
    origin: str
    rows: dict[tuple[str, str], EpisodeRow]
    header: EvaluationHeader | None = None
    gap: str | None = None

    @property
    def policies(self) -> list[str]:
        return list(dict.fromkeys(policy for policy, _ in self.rows))

    @property
    def starts(self) -> set[str]:
        return {start for _, start in self.rows}


def open_source(given: Location, runs: RunSources) -> Opened:
    path = Path(given)
    if path.suffix.lower() in SUFFIXES:
        return Opened(path.stem, path.name, read_trial_file(path))
    found = runs.find(given, EvaluationHeader.kind)
    evaluation = EvaluationReplay(found.run).evaluation
    run = evaluation.run
    return Opened(run.header.name or run.run_id, run.run_id, evaluation, found)


def sources_of(opened: Sequence[Opened], wanted: str | None) -> tuple[MetricRecord, list[Source]]:
    """Return the metric and the sources. The first is the real one."""
    if model := opened[0].imagined_by:
        raise WorldForgeError(
            f"{opened[0].name} was imagined by {model}, so it cannot be REAL. "
            "Give the real run or file first"
        )
    places = [
        one.content.path.resolve() if isinstance(one.content, TrialFile) else one.origin
        for one in opened
    ]
    for one, place in zip(opened, places, strict=True):
        if places.count(place) > 1:
            raise WorldForgeError(f"{one.name} is given twice")

    metric = _metric(opened, wanted)
    has_files = any(isinstance(one.content, TrialFile) for one in opened)
    sources = [
        _source(one, name, metric, by_number=has_files)
        for one, name in zip(opened, _names(opened), strict=True)
    ]
    numbers = [{row.reported(metric) or 0 for row in one.rows.values()} for one in sources]
    is_rate = numbers[0] <= {0, 1} and all(0 <= n <= 1 for own in numbers for n in own)
    if is_rate and metric.low is metric.high is None and sources[0].header is None:
        metric = attrs.evolve(metric, low=0, high=1)
    return metric, sources


def _names(opened: Sequence[Opened]) -> list[str]:
    """Name each by its model or else by itself, with whatever it takes to tell two apart."""
    names = [one.imagined_by or one.name for one in opened]
    for suffixes in ([one.name for one in opened], range(len(opened))):
        names = [
            f"{name} ({suffix})" if names.count(name) > 1 and name != suffix else name
            for name, suffix in zip(names, suffixes, strict=True)
        ]
    return names


def _metric(opened: Sequence[Opened], wanted: str | None) -> MetricRecord:
    name, direction = split_direction(wanted)
    real = opened[0].content
    suites = [one.content.suite for one in opened if isinstance(one.content, Evaluation)]
    if isinstance(real, Evaluation):
        with prefix_errors(opened[0].name):
            metric = chosen_metric(real.suite, real.rows, name or real.run.header.compared_metric)
    else:
        known = [*(metric.name for suite in suites for metric in metrics_of(suite)), *_USUAL]
        name = name or _only_metric(real, known)
        found = (metric_named(suite, name) for suite in suites if suite.metrics)
        metric = next(filter(None, found), _USUAL.get(name.casefold(), MetricRecord(name, None)))

    if metric.higher_is_better is None and not direction:
        raise WorldForgeError(
            f"nothing says which way {metric.name!r} is better, so give "
            f"--metric {metric.name}:higher or --metric {metric.name}:lower"
        )
    if direction and metric.higher_is_better != (is_higher := direction == "higher"):
        if metric.higher_is_better is not None and metric is not _USUAL.get(name.casefold()):
            raise WorldForgeError(f"the suite declares {name!r} otherwise: {declared(metric)}")
        return attrs.evolve(metric, higher_is_better=is_higher)
    return metric


def _only_metric(file: TrialFile, known: Sequence[str]) -> str:
    columns = file.metric_columns
    if names := [name for name in known if name.casefold() in columns]:
        return names[0]
    if len(columns) != 1:
        raise WorldForgeError(
            f"{file.path}: say with --metric which column holds the result. "
            f"Beside policy and start, it has: {', '.join(columns) or 'none'}"
        )
    return columns[0]


def _source(one: Opened, name: str, metric: MetricRecord, *, by_number: bool) -> Source:
    """Runs share a start by its scenario and seed. A file can only name an episode's number."""
    if isinstance(run := one.content, TrialFile):
        return Source(name, one.origin, run.rows(metric))

    has_tasks = len(run.scenarios) > 1
    if by_number and has_tasks:
        raise WorldForgeError(f"{one.name} has several scenarios, so a file cannot name its starts")
    finished = [row for row in run.rows if row.is_finished]
    is_stated = any(row.states(metric) for row in finished)
    if not is_stated and any(not (row.error or row.metrics.get(DIVERGED)) for row in finished):
        raise WorldForgeError(f"{one.name} does not report {metric.name}. Choose with --metric")

    def start(row: EpisodeRow) -> str:
        seed = f"{row.scenario}, seed {row.trial[1]}" if has_tasks else f"seed {row.trial[1]}"
        return str(row.number) if by_number else seed

    rows = {(row.provider, start(row)): row for row in finished}
    return Source(name, one.origin, rows, run.run.header, gap_in(run.run, run.rows))
