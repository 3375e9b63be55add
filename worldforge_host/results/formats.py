"""An evaluation in each format."""

from collections.abc import Iterator
from itertools import groupby, islice

import attrs

from worldforge_host.compare import wording
from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.perturbations import PERTURBED_BY
from worldforge_host.reports.outcome import IMPROVED
from worldforge_host.reports.plots import Mark, delta_plot
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_table, csv_text, exact
from worldforge_host.results.answer import Answer
from worldforge_host.results.calibration import calibration_plots
from worldforge_host.results.gallery import (
    CLAIM_BOUNDARY,
    EMBEDDED_CASES_PER_PROVIDER,
    failure_case,
    project_gallery,
    worst_failures,
)
from worldforge_host.results.horizons import horizon_plots
from worldforge_host.results.plots import position_views, series_plot
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.summary import explained
from worldforge_host.suites.outcomes import EvaluationResult

_CSV_HEADER = ("suite_id", "suite", "provider", "scenario", "score", "passed", "metrics_json")
_UNFINISHED: JSONDict = {"metrics": {"incomplete": True}}
_HTML_CASES_PER_PROVIDER = 12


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

    header = evaluation.run.header
    unusual = {
        "imagined_by": header.imagined_by,
        PERTURBED_BY: header.suite.options.get(PERTURBED_BY),
    }
    report |= {key: value for key, value in unusual.items() if value}
    if evaluation.suite.metrics:
        report["metrics"] = list(map(to_stored, evaluation.suite.metrics))
        report["headline"] = evaluation.headline.name if evaluation.headline else None
    if evaluation.comparisons:
        report["comparisons"] = [
            wording.to_dict(name, evaluation.baseline, judged)
            for name, judged in evaluation.comparisons.items()
        ]
    if evaluation.leader:
        leader, against = evaluation.leader
        close = [name for name, judged in against.items() if judged.status != IMPROVED]
        report["leader"] = {"provider": leader, "not_surely_better_than": close}
    if caveats := Answer(evaluation).caveats:
        report["caveats"] = caveats
    if race := evaluation.race:
        report["race"] = {"winner": race.provider, "metric": race.metric, "episodes": race.episodes}
    if evaluation.requirements:
        report["requirements"] = requirement_dicts(evaluation)
    if evaluation.episodes > 1:
        report["episodes"] = evaluation.episodes
        report["scenario_summaries"] = list(evaluation.scenario_summaries.values())
        report["paired_comparisons"] = evaluation.contrasts
    if not evaluation.run.is_complete:
        unfinished = evaluation.in_state("unfinished")
        report["incomplete"] = {
            "reason": evaluation.run.why_incomplete,
            "unfinished": [_named(evaluation, cell) for cell in unfinished],
        }
    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    return report | {"failure_gallery": gallery.to_dict()} if gallery.cases else report


def requirement_dicts(evaluation: Evaluation) -> list[JSONDict]:
    return [
        attrs.asdict(verdict, filter=attrs.filters.exclude("phase")) | {"passed": verdict.passed}
        for verdict in evaluation.requirements
    ]


def _named(evaluation: Evaluation, cell: EpisodeRow) -> JSONDict:
    episode = {"episode": cell.number} if evaluation.episodes > 1 else {}
    return {"provider": cell.provider, "scenario": cell.scenario, **episode}


def as_csv(evaluation: Evaluation) -> str:
    """A column that 0.5 lacks is there only if it has something to say."""
    header = list(_CSV_HEADER)
    header += ["episode"] if evaluation.episodes > 1 else []
    header += ["rescored_from"] if evaluation.provenance.rescored_from else []
    run = evaluation.run.header
    header += [PERTURBED_BY] if run.perturbation else []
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
    return csv_text([*header, "error_message", *titles, "declared_metrics_json"], rows)


def _rounds_to_an_end(result: EvaluationResult) -> bool:
    """Whether four decimals would show a score as 0 or 1 that is neither."""
    return result.score not in (None, 0, 1) and round(result.score or 0, 4) in (0, 1)


def _csv_rows(evaluation: Evaluation) -> Iterator[JSONDict]:
    shared: JSONDict = {"suite_id": evaluation.suite.id, "suite": evaluation.suite.name}
    shared |= evaluation.run.lineage | {"run_seed": evaluation.provenance.seed}
    shared[PERTURBED_BY] = str(evaluation.run.header.perturbation)
    for cell in evaluation.rows:
        # A CSV cannot else say that it is incomplete, and a missing row would go unnoticed.
        values = evaluation.result_of(cell).to_dict() if cell.is_finished else _UNFINISHED
        yield (
            shared
            | _named(evaluation, cell)
            | {"seed": cell.seed}
            | values
            | {"metrics_json": canonical_json(values["metrics"])}
            | {"score_exact": exact(cell.score)}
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
        shown=wording.shown,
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
            f"{c['provider']} {c['scenario']}",
            c["score_difference"],
            None,
            *c["score_difference_interval"] or (),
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
        shown=wording.shown,
        summaries={summary.provider: summary for summary in evaluation.summaries},
        failures=[
            (cell, failure_case(evaluation, cell), position_views(cell.positions)) for cell in shown
        ],
        gallery_claim=CLAIM_BOUNDARY,
        anchors={(cell.provider, cell.scenario): n for n, cell in enumerate(shown, 1)},
        contrasts=delta_plot(marks),
        series_plot=series_plot,
        horizon_plots=list(horizon_plots(evaluation)),
        calibration_plots=list(calibration_plots(evaluation)),
    )


def as_junit(evaluation: Evaluation) -> str:
    return render(
        "evaluation.xml", explained=explained, evaluation=evaluation, verdict=evaluation.verdict
    )
