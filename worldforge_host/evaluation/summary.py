"""An evaluation in short, and whether it passed."""

from collections import Counter
from collections.abc import Iterator

from event_store import Row, StoredRun
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import RunInfo, attempts_of, info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict

_PATHS = REPORT_PATHS | {
    f"{name}.{suffix}": f"reports/report.{name}.{suffix}"
    for name in ("failure_gallery", "workflow_trace")
    for suffix in ("json", "md")
}


def summarise_evaluation(run: StoredRun) -> Summary:
    info = info_of(run, EvaluationHeader)
    header, suite = info.header, info.header.suite
    phases = Counter(
        phase
        for attempt in attempts_of(run)
        for (phase,) in attempt.select_of(ScenarioOutcome.kind, "phase")
    )
    datasets = [reference["id"] for reference in header.dataset_manifests]
    has_source = header.rescored_from or header.imported
    return Summary(
        info,
        _outcome(info, phases),
        operation=suite.id,
        inputs={
            "suite_id": suite.id,
            "providers": header.provider_names,
            **({"dataset_manifests": datasets} if datasets else {}),
        },
        results={
            "suite_id": suite.id,
            "suite": suite.name,
            "result_count": phases.total(),
            "passed_count": phases["passed"],
            **({"rescored_from": header.rescored_from} if has_source else {}),
        },
        artifact_paths=_PATHS,
    )


def _outcome(run: RunInfo[EvaluationHeader], phases: Counter[str]) -> Outcome:
    has_failures = phases["passed"] < phases.total()
    is_whole = run.is_complete and not phases["error"]
    return Outcome(
        "failed" if has_failures else "completed",
        _verdict(run, phases),
        ExitCode.FINISHED if is_whole else ExitCode.EVIDENCE_NOT_WHOLE,
        ExitCode.GATE_REFUSED if has_failures else None,
    )


def _verdict(run: RunInfo[EvaluationHeader], phases: Counter[str]) -> Verdict:
    total, passed, errors = run.header.planned_episodes, phases["passed"], phases["error"]
    crashes = f", and {errors} ended in an error" if errors else ""
    runs = "episodes" if run.header.episodes > 1 else "scenario runs"
    source = run.header.rescored_from
    rescored = (
        f" Rescored from the responses of run {source}: no provider was called." if source else ""
    )
    if not run.is_complete:
        detail = (
            f"This run is incomplete: {run.why_incomplete}. {phases.total()} of {total} "
            f"{runs} finished; of those, {passed} passed{crashes}.{rescored}"
        )
        return Verdict("unfinished", "Incomplete", detail)
    detail = f"{passed} of {total} {runs} passed{crashes}.{rescored}"
    if passed == total:
        return Verdict("passed", "Passed", detail)
    return Verdict("failed", "Failed", detail)


def outcomes_of(run: StoredRun) -> Iterator[tuple[ScenarioOutcome, Row]]:
    """Yield the outcomes of all attempts, each with the row that it was read from."""
    for attempt in attempts_of(run):
        for row in attempt.events_of(ScenarioOutcome.kind):
            yield ScenarioOutcome.from_row(row), row
