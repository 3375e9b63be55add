"""An evaluation in each format."""

from collections.abc import Iterator
from itertools import groupby, islice

import attrs

from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.plots import Mark, delta_plot
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_lines, csv_table, exact
from worldforge_host.results.answer import Answer
from worldforge_host.results.gallery import (
    CLAIM_BOUNDARY,
    EMBEDDED_CASES_PER_PROVIDER,
    failure_case,
    fixture_id,
    project_gallery,
    worst_failures,
)
from worldforge_host.results.horizons import horizon_plots
from worldforge_host.results.plots import position_views, series_plot
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.scenario_results import EpisodeRow
from worldforge_host.results.summary import explained
from worldforge_host.suites.outcomes import EvaluationResult

_CSV_HEADER = ("suite_id", "suite", "provider", "scenario", "score", "passed", "metrics_json")
_HTML_CASES_PER_PROVIDER = 12
_MOST_REPEATED_NAMED = 5


def as_dict(evaluation: Evaluation) -> JSONDict:
    report: JSONDict = {
        "suite_id": evaluation.suite.id,
        "suite": evaluation.suite.name,
        "claim_boundary": evaluation.suite.claim_boundary,
        "metric_semantics": evaluation.suite.metric_semantics,
        "complete": evaluation.run.is_complete,
        "provider_summaries": [summary.to_dict() for summary in evaluation.summaries],
        "results": [result.to_dict() for result in evaluation.results],
        "provenance": evaluation.provenance.to_dict(),
    }

    if evaluation.suite.metrics:
        report["metrics"] = list(map(to_stored, evaluation.suite.metrics))
        report["headline"] = evaluation.headline.name if evaluation.headline else None
    if evaluation.comparisons:
        report["comparisons"] = [judged.to_dict() for judged in evaluation.comparisons]
    if race := evaluation.race:
        report["race"] = {"winner": race.provider, "metric": race.metric, "episodes": race.episodes}
    if evaluation.requirements:
        report["requirements"] = requirement_dicts(evaluation)
    if evaluation.episodes > 1:
        report["episodes"] = evaluation.episodes
        report["scenario_summaries"] = _summaries(evaluation)
        report["paired_comparisons"] = [contrast._asdict() for contrast in evaluation.contrasts]
    if not evaluation.run.is_complete:
        unfinished = evaluation.in_state("unfinished")
        report["incomplete"] = {
            "reason": evaluation.run.why_incomplete,
            "unfinished": [_named(cell) for cell in unfinished],
        }
    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    return report | {"failure_gallery": gallery.to_dict()} if gallery.cases else report


def requirement_dicts(evaluation: Evaluation) -> list[JSONDict]:
    return [
        attrs.asdict(verdict, filter=attrs.filters.exclude("phase")) | {"passed": verdict.passed}
        for verdict in evaluation.requirements
    ]


def _named(cell: EpisodeRow) -> JSONDict:
    episode = {} if cell.episode is None else {"episode": cell.episode}
    return {"provider": cell.provider, "scenario": cell.scenario, **episode}


def _summaries(evaluation: Evaluation) -> list[JSONDict]:
    return [summary for trials in evaluation.by_scenario if (summary := trials.summary())]


def _caution(evaluation: Evaluation) -> str | None:
    if not (repeated := evaluation.repeated_scenarios):
        return None
    where = f"{len(repeated)} scenarios" if repeated[_MOST_REPEATED_NAMED:] else ", ".join(repeated)
    return (
        f"Every episode came out the same in {where}. If a scenario does not vary "
        "its start with the seed, its intervals say nothing of other starts."
    )


def as_csv(evaluation: Evaluation) -> str:
    """A column that 0.5 lacks is there only if it has something to say."""
    header = list(_CSV_HEADER)
    header += ["episode"] if evaluation.episodes > 1 else []
    header += ["rescored_from"] if evaluation.provenance.rescored_from else []
    run = evaluation.run.header
    if not run.imported and (run.seed or run.seeds or run.episodes > 1 or run.suite.metrics):
        header += ["run_seed", "seed"]
    if not (declared := run.suite.metrics):
        header += ["score_exact"] if any(map(_rounds_to_an_end, evaluation.results)) else []
        return csv_table(
            header, ([row.get(name) for name in header] for row in _csv_rows(evaluation))
        )
    # Rounding to four decimals would turn a small error into none.
    declarations = canonical_json(list(map(to_stored, declared)))
    names = [metric.name for metric in declared]
    titles = [f"metric:{name}" if name in (*header, "error_message") else name for name in names]
    rows = (
        [
            *(row.get(name) for name in (*header, "error")),
            *map(row["metrics"].get, names),
            declarations,
        ]
        for row in _csv_rows(evaluation)
    )
    return "\r\n".join(
        csv_lines([*header, "error_message", *titles, "declared_metrics_json"], rows)
    )


def _rounds_to_an_end(result: EvaluationResult) -> bool:
    """Whether four decimals would show a score as 0 or 1 that is neither."""
    return result.score not in (None, 0, 1) and round(result.score or 0, 4) in (0, 1)


def _csv_rows(evaluation: Evaluation) -> Iterator[JSONDict]:
    shared: JSONDict = {"suite_id": evaluation.suite.id, "suite": evaluation.suite.name}
    shared |= evaluation.run.lineage | {"run_seed": evaluation.provenance.seed}
    for cell in evaluation.cells:
        # A CSV cannot else say that it is incomplete, and a missing row would go unnoticed.
        values = cell.result.to_dict() if cell.result else {"metrics": {"incomplete": True}}
        yield (
            shared
            | _named(cell)
            | {"seed": cell.seed}
            | values
            | {"metrics_json": canonical_json(values["metrics"])}
            | {"score_exact": exact(cell.result.score if cell.result else None)}
        )


def as_markdown(evaluation: Evaluation) -> str:
    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    answer, is_measured = Answer(evaluation), bool(evaluation.suite.metrics)
    return render(
        "measured.md" if is_measured else "evaluation.md",
        explained=explained,
        answer=answer,
        evaluation=evaluation,
        verdict=answer.verdict,
        gallery=gallery,
        fixture_id=fixture_id,
        caution=_caution(evaluation),
        trials=_summaries(evaluation) if evaluation.episodes > 1 and not is_measured else [],
    )


def as_html(evaluation: Evaluation) -> str:
    # Of many episodes, one for each scenario says more than a dozen of the worst scenario.
    cells: dict[tuple[str, str], EpisodeRow] = {}
    for cell in worst_failures(evaluation, None):
        cells.setdefault((cell.provider, cell.scenario), cell)
    shown = [
        cell
        for _, group in groupby(cells.values(), lambda c: c.provider)
        for cell in islice(group, _HTML_CASES_PER_PROVIDER)
    ]
    contrasts = evaluation.contrasts if evaluation.episodes > 1 else []
    marks = [
        Mark(
            f"{c.provider} {c.scenario}",
            c.score_difference,
            None,
            *c.score_difference_interval or (),
        )
        for c in contrasts
    ]
    answer = Answer(evaluation)
    return render(
        "evaluation.html",
        explained=explained,
        answer=answer,
        evaluation=evaluation,
        verdict=answer.verdict,
        rows=list(zip(*evaluation.by_provider(), strict=True)),
        summaries={summary.provider: summary for summary in evaluation.summaries},
        failures=[(cell, failure_case(cell), position_views(cell.positions)) for cell in shown],
        gallery_claim=CLAIM_BOUNDARY,
        anchors={(cell.provider, cell.scenario): n for n, cell in enumerate(shown, 1)},
        contrasts=delta_plot(marks),
        series_plot=series_plot,
        horizon_plots=list(horizon_plots(evaluation)),
        caution=_caution(evaluation),
    )


def as_junit(evaluation: Evaluation) -> str:
    return render(
        "evaluation.xml", explained=explained, evaluation=evaluation, verdict=evaluation.verdict
    )
