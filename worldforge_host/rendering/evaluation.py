"""An evaluation in each format."""

from collections.abc import Iterator

from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.gallery import (
    EMBEDDED_CASES_PER_PROVIDER,
    failure_case,
    project_gallery,
    worst_failures,
)
from worldforge_host.projections.trace import project_trace
from worldforge_host.rendering.position_plots import position_views
from worldforge_host.rendering.templating import render
from worldforge_host.rendering.text import csv_table
from worldforge_host.rendering.verdicts import Verdict

_CSV_HEADER = ("suite_id", "suite", "provider", "scenario", "score", "passed", "metrics_json")
_HTML_CASES_PER_PROVIDER = 12


def verdict_of(evaluation: Evaluation) -> Verdict:
    total, finished = len(evaluation.cells), len(evaluation.results)
    passed, errors = len(evaluation.in_state("passed")), len(evaluation.in_state("error"))
    crashes = f", and {errors} ended in an error" if errors else ""
    if not evaluation.run.is_complete:
        detail = (
            f"This run is incomplete: {evaluation.run.why_incomplete}. {finished} of {total} "
            f"scenario runs finished; of those, {passed} passed{crashes}."
        )
        return Verdict("unfinished", "Incomplete", detail)
    detail = f"{passed} of {total} scenario runs passed{crashes}."
    if passed == total:
        return Verdict("passed", "Passed", detail)
    return Verdict("failed", "Failed", detail)


def as_dict(evaluation: Evaluation) -> JSONDict:
    report = {
        "suite_id": evaluation.suite["id"],
        "suite": evaluation.suite["name"],
        "claim_boundary": evaluation.suite["claim_boundary"],
        "metric_semantics": evaluation.suite["metric_semantics"],
        "complete": evaluation.run.is_complete,
        "provider_summaries": [summary.to_dict() for summary in evaluation.summaries],
        "results": [result.to_dict() for result in evaluation.results],
        "provenance": evaluation.provenance.to_dict(),
        "workflow_trace": project_trace(evaluation),
    }
    if not evaluation.run.is_complete:
        unfinished = evaluation.in_state("unfinished")
        report["incomplete"] = {
            "reason": evaluation.run.why_incomplete,
            "unfinished": [{"provider": c.provider, "scenario": c.scenario} for c in unfinished],
        }
    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    return report | {"failure_gallery": gallery.to_dict()} if gallery.cases else report


def as_csv(evaluation: Evaluation) -> str:
    return csv_table(_CSV_HEADER, _csv_rows(evaluation))


def _csv_rows(evaluation: Evaluation) -> Iterator[list[object]]:
    for cell in evaluation.cells:
        names = [evaluation.suite["id"], evaluation.suite["name"], cell.provider, cell.scenario]
        if (result := cell.result) is None:
            # A CSV has no other place to say so, and a missing row would go unnoticed.
            yield [*names, None, None, canonical_json({"incomplete": True})]
        else:
            yield [*names, result.score, result.passed, canonical_json(result.metrics)]


def as_markdown(evaluation: Evaluation) -> str:
    gallery = project_gallery(evaluation, EMBEDDED_CASES_PER_PROVIDER)
    return render(
        "evaluation.md", evaluation=evaluation, verdict=verdict_of(evaluation), gallery=gallery
    )


def as_html(evaluation: Evaluation) -> str:
    failures = [
        (cell, failure_case(cell), position_views(cell.positions))
        for cell in worst_failures(evaluation, _HTML_CASES_PER_PROVIDER)
    ]
    anchors = {(cell.provider, cell.scenario): n for n, (cell, _, _) in enumerate(failures, 1)}
    return render(
        "evaluation.html",
        evaluation=evaluation,
        verdict=verdict_of(evaluation),
        rows=list(zip(*evaluation.by_provider(), strict=True)),
        summaries={summary.provider: summary for summary in evaluation.summaries},
        failures=failures,
        anchors=anchors,
    )


def as_junit(evaluation: Evaluation) -> str:
    return render("evaluation.xml", evaluation=evaluation, verdict=verdict_of(evaluation))
