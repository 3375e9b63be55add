"""The table of episodes: the one projection from an evaluation's events to rows."""

from collections.abc import Iterable, Sequence

from event_store import StoredRun
from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import outcomes_of
from worldforge_host.log.seeds import seed_of
from worldforge_host.log.upcast import with_start


def finished_rows(run: StoredRun, header: EvaluationHeader) -> list[EpisodeRow]:
    """Return a row for each outcome of a run, and of the runs that it resumes."""
    rows = [
        row_of(header, outcome)._replace(event=(event.run_id, event.seq), blobs=[*event.blobs()])
        for outcome, event in outcomes_of(run)
    ]
    implied = implied_metrics(header, [row.metrics for row in rows])
    return [
        row._replace(metrics=implied | row.metrics) if implied and row.error is None else row
        for row in rows
    ]


def row_of(header: EvaluationHeader, outcome: ScenarioOutcome) -> EpisodeRow:
    outcome = with_start(outcome, header)
    error = ": ".join(filter(None, (outcome.error_type, outcome.message)))
    return EpisodeRow(
        outcome.provider,
        outcome.scenario,
        outcome.episode,
        _seed(header, outcome.scenario, outcome.episode) if outcome.seed is None else outcome.seed,
        outcome.phase,
        outcome.score,
        outcome.passed,
        outcome.metrics,
        error if outcome.phase == "error" else None,
        outcome.error_source,
        outcome.start,
        outcome.unit,
        outcome.conditions,
        outcome.duration_ms,
        outcome.positions or (),
        imagined_by=header.imagined_by,
    )


def planned_rows(header: EvaluationHeader, finished: Iterable[EpisodeRow]) -> list[EpisodeRow]:
    """Return a row for every provider, scenario and episode of the plan, in that order."""
    known = {(row.provider, row.scenario, row.number): row for row in finished}
    trials = [(header.suite.scenarios[place], number) for place, number in header.trials()]
    return [
        known.get((provider, scenario.name, number))
        or EpisodeRow(provider, scenario.name, number, _seed(header, scenario.name, number))
        for provider in header.provider_names
        for scenario, number in trials
    ]


def _seed(header: EvaluationHeader, scenario: str, number: int) -> int | None:
    return None if header.imported else seed_of(header, scenario, number)


def implied_metrics(header: EvaluationHeader, reported: Sequence[JSONDict]) -> JSONDict:
    """Once any episode reports a metric, its `if_missing` applies to the others."""
    return {
        metric.name: metric.if_missing
        for metric in header.suite.metrics
        if metric.if_missing is not None
        and any(metrics.get(metric.name) is not None for metrics in reported)
    }
