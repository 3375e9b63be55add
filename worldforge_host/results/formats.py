"""An evaluation in each format."""

from collections.abc import Iterator, Mapping
from operator import attrgetter

import attrs

from worldforge_host.compare import wording
from worldforge_host.compare.episodes import EpisodeRow, first_of_each
from worldforge_host.compare.verdicts import Judgement
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.perturbations import PERTURBED_BY
from worldforge_host.reports.outcome import IMPROVED
from worldforge_host.reports.plots import Mark, delta_plot
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_table, csv_text, exact
from worldforge_host.results.answer import Answer
from worldforge_host.results.curves import calibration_figures, horizon_figures
from worldforge_host.results.evaluation import Evaluation
from worldforge_host.results.gallery import (
    CLAIM_BOUNDARY,
    EMBEDDED_CASES_PER_PROVIDER,
    failure_case,
    project_gallery,
    worst_failures,
)
from worldforge_host.results.plots import position_views, series_plot

_CSV_HEADER = ("suite_id", "suite", "provider", "scenario", "score", "passed", "metrics_json")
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
    if evaluation.suite.metrics:
        report["metrics"] = list(map(to_stored, evaluation.suite.metrics))
        report["headline"] = evaluation.headline.name if evaluation.headline else None
    if evaluation.episodes > 1:
        report["episodes"] = evaluation.episodes
        report["scenario_summaries"] = list(evaluation.scenario_summaries.values())
        report["paired_comparisons"] = evaluation.contrasts
    if race := evaluation.race:
        report["race"] = {"winner": race.provider, "metric": race.metric, "episodes": race.episodes}

    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    if_any = {
        "imagined_by": evaluation.run.header.imagined_by,
        PERTURBED_BY: evaluation.suite.options.get(PERTURBED_BY),
        "comparisons": [
            wording.to_dict(name, evaluation.baseline, judged)
            for name, judged in evaluation.comparisons.items()
        ],
        "leader": evaluation.leader and _leader(*evaluation.leader),
        "caveats": Answer(evaluation).caveats,
        "requirements": requirement_dicts(evaluation),
        "incomplete": None if evaluation.run.is_complete else _incomplete(evaluation),
        "failure_gallery": gallery.cases and gallery.to_dict(),
    }
    return report | {key: value for key, value in if_any.items() if value}


def _leader(name: str, against: Mapping[str, Judgement]) -> JSONDict:
    close = [other for other, judged in against.items() if judged.status != IMPROVED]
    return {"provider": name, "not_surely_better_than": close}


def _incomplete(evaluation: Evaluation) -> JSONDict:
    keys = ["provider", "scenario"] + ["episode"] * (evaluation.episodes > 1)
    records = map(row_record, evaluation.in_state("unfinished"))
    unfinished = [{key: record[key] for key in keys} for record in records]
    return {"reason": evaluation.run.why_incomplete, "unfinished": unfinished}


def requirement_dicts(evaluation: Evaluation) -> list[JSONDict]:
    return [
        attrs.asdict(verdict, filter=attrs.filters.exclude("phase")) | {"passed": verdict.passed}
        for verdict in evaluation.requirements
    ]


def as_csv(evaluation: Evaluation) -> str:
    """A column that 0.5 lacks is there only if it has something to say."""
    run, declared = evaluation.run.header, evaluation.suite.metrics
    header = list(_CSV_HEADER)
    header += ["episode"] if evaluation.episodes > 1 else []
    header += ["rescored_from"] if evaluation.provenance.rescored_from else []
    header += [PERTURBED_BY] if run.perturbation else []
    if not run.imported and (run.seed or run.seeds or run.episodes > 1 or declared):
        header += ["run_seed", "seed"]
    records = list(_csv_records(evaluation))
    if not declared:
        header += ["score_exact"] if any(map(_rounds_to_an_end, evaluation.rows)) else []
        return csv_table(header, (list(map(record.get, header)) for record in records))

    # Rounding to four decimals would turn a small error into none.
    header += ["error_message"]
    declarations = canonical_json(list(map(to_stored, declared)))
    names = [metric.name for metric in declared]
    titles = [f"metric:{name}" if name in header else name for name in names]
    rows = (
        [*map(one.get, header), *map(one["metrics"].get, names), declarations] for one in records
    )
    return csv_text([*header, *titles, "declared_metrics_json"], rows)


def _rounds_to_an_end(row: EpisodeRow) -> bool:
    """Whether four decimals would show a score as 0 or 1 that is neither."""
    return row.score not in (None, 0, 1) and round(row.score or 0, 4) in (0, 1)


def _csv_records(evaluation: Evaluation) -> Iterator[JSONDict]:
    shared: JSONDict = {"suite_id": evaluation.suite.id, "suite": evaluation.suite.name}
    shared |= evaluation.run.lineage | {"run_seed": evaluation.provenance.seed}
    shared[PERTURBED_BY] = str(evaluation.run.header.perturbation)
    for row in evaluation.rows:
        # A CSV cannot else say that it is incomplete, and a missing row would go unnoticed.
        metrics = row.metrics if row.is_finished else {"incomplete": True}
        texts = {"metrics_json": canonical_json(metrics), "score_exact": exact(row.score)}
        yield shared | row_record(row) | texts | {"metrics": metrics}


def row_record(row: EpisodeRow) -> JSONDict:
    """Return the columns that the CSV and the pandas table have in common."""
    return {
        "provider": row.provider,
        "scenario": row.scenario,
        "episode": row.number,
        "seed": row.seed,
        "score": row.score,
        "passed": row.passed,
        "error_message": row.error,
    }


def as_markdown(evaluation: Evaluation) -> str:
    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    template = "measured.md" if evaluation.suite.metrics else "evaluation.md"
    return _page(template, evaluation, gallery=gallery)


def as_html(evaluation: Evaluation) -> str:
    # Of many episodes, one for each scenario says more than a dozen of the worst scenario.
    worst = first_of_each(worst_failures(evaluation, None), attrgetter("provider", "scenario"), 1)
    shown = first_of_each(worst, attrgetter("provider"), _HTML_CASES_PER_PROVIDER)
    contrasts = evaluation.contrasts if evaluation.episodes > 1 else []
    return _page(
        "evaluation.html",
        evaluation,
        summaries={summary.provider: summary for summary in evaluation.summaries},
        failures=[
            (row, failure_case(evaluation, row), position_views(row.positions)) for row in shown
        ],
        gallery_claim=CLAIM_BOUNDARY,
        anchors={(row.provider, row.scenario): n for n, row in enumerate(shown, 1)},
        contrasts=delta_plot(list(map(_mark, contrasts))),
        series_plot=series_plot,
        horizon_figures=list(horizon_figures(evaluation)),
        calibration_figures=list(calibration_figures(evaluation)),
    )


def _mark(contrast: JSONDict) -> Mark:
    label, ends = "{provider} {scenario}".format(**contrast), contrast["score_difference_interval"]
    return Mark(label, contrast["score_difference"], None, *ends or ())


def as_junit(evaluation: Evaluation) -> str:
    return render("evaluation.xml", evaluation=evaluation, verdict=evaluation.verdict)


def _page(template: str, evaluation: Evaluation, **values: object) -> str:
    answer = Answer(evaluation)
    values |= {"answer": answer, "verdict": answer.verdict, "shown": wording.shown}
    return render(template, evaluation=evaluation, **values)
