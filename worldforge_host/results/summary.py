"""An evaluation in short, and whether it passed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.compare.episodes import (
    EpisodeRow,
    by_provider,
    headline_of,
    metric_named,
    values_of,
)
from worldforge_host.compare.means import Mean, mean_of
from worldforge_host.compare.wording import shown
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import RaceVerdict, RequirementVerdict
from worldforge_host.log.headers import EvaluationHeader, Requirement
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import RunInfo, attempts_of, info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict
from worldforge_host.results.episodes import finished_rows, planned_rows

_PATHS = REPORT_PATHS | {
    name: f"reports/report.{name}" for name in ("failure_gallery.json", "failure_gallery.md")
}


class PlayedRun(NamedTuple):
    """An evaluation's events. A race that has ended is a run of the episodes that it took."""

    stored: StoredRun
    info: RunInfo[EvaluationHeader]
    race: RaceVerdict | None
    requirements: list[RequirementVerdict]
    rows: list[EpisodeRow]


def played_run(run: StoredRun) -> PlayedRun:
    info = info_of(run, EvaluationHeader)
    race = next(RaceVerdict.all_in(run), None) if info.header.until_decided else None
    if race:
        info = info._replace(header=info.header.cut_to(race.episodes))
    requirements = list(RequirementVerdict.all_in(run)) if info.header.requirements else []
    return PlayedRun(run, info, race, requirements, finished_rows(run, info.header))


def compared_metric(
    header: EvaluationHeader, race: RaceVerdict | None, rows: Sequence[EpisodeRow]
) -> MetricRecord | None:
    """Return the metric that a run was told to compare by, or else its headline or score."""
    name = (race and race.metric) or header.compared_metric
    return metric_named(header.suite, name) if name else headline_of(header.suite, rows)


def summarise_evaluation(run: StoredRun) -> Summary:
    return summary_of(played_run(run))


def summary_of(played: PlayedRun) -> Summary:
    info, header, suite = played.info, played.info.header, played.info.header.suite
    phases = Counter(row.state for row in played.rows)
    metric = compared_metric(header, played.race, played.rows) if suite.metrics else None
    sides = by_provider(values_of(played.rows, metric)) if metric else {}
    means = {
        name: mean_of(sides[name], metric, with_interval=False)
        for name in header.provider_names
        if metric and name in sides
    }
    headline = _headline(metric.name, means) if metric and means else None
    listed = ", ".join(f"{name} {shown(mean)}" for name, mean in means.items())
    figures = f"Mean {metric.name}: {listed}. " if metric and means else ""
    if left_out := sum(mean.left_out for mean in means.values()):
        figures += f"The means leave out {left_out:,} episodes that have no value. "
    datasets = [reference["id"] for reference in header.dataset_manifests]
    has_source = header.rescored_from or header.imported
    verdict = _verdict(info, phases, figures)
    if header.perturbation:
        verdict = verdict._replace(detail=f"Perturbed by {header.perturbation}. {verdict.detail}")
    if header.shard:
        rest = "This is shard {} of {}, counted from 0. `wf runs merge` joins and judges them all."
        verdict = verdict._replace(detail=f"{verdict.detail} {rest.format(*header.shard)}")
    return Summary(
        info,
        _outcome(played, verdict, phases),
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
            "passed_count": None if phases["measured"] else phases["passed"],
            **({"headline": headline} if headline else {}),
            **({"rescored_from": header.rescored_from} if has_source else {}),
        },
        artifact_paths=_PATHS,
    )


def _headline(metric: str, means: Mapping[str, Mean]) -> JSONDict:
    counts = {
        "left_out": {name: mean.left_out for name, mean in means.items() if mean.left_out},
        "errors": {name: mean.failed for name, mean in means.items() if mean.failed},
    }
    known = {name: mean.value for name, mean in means.items() if mean.value is not None}
    return {"metric": metric, "means": known} | {key: one for key, one in counts.items() if one}


def _outcome(played: PlayedRun, verdict: Verdict, phases: Counter[str]) -> Outcome:
    info, is_measured = played.info, bool(played.info.header.suite.metrics)
    has_failures = phases["error"] or (phases["failed"] and not is_measured)
    is_whole = info.is_complete and not phases["error"]
    code = ExitCode.FINISHED if is_whole else ExitCode.EVIDENCE_NOT_WHOLE
    if requirements := played.requirements:
        unmet = [one for one in requirements if not one.passed]
        if unmet:
            more = f" {len(unmet)} of {len(requirements)} checks failed." if unmet[1:] else ""
            detail = (
                f"Not met by {unmet[0].provider}: {explained(unmet[0])}.{more} {verdict.detail}"
            )
            return Outcome(
                "failed", Verdict("failed", "Requirement not met", detail), ExitCode.GATE_REFUSED
            )
        if is_measured and is_whole:
            verdict = Verdict("passed", "Requirements met", verdict.detail)
    status = "failed" if has_failures else "completed"
    return Outcome(status, verdict, code, ExitCode.GATE_REFUSED if has_failures else None)


def _verdict(run: RunInfo[EvaluationHeader], phases: Counter[str], figures: str) -> Verdict:
    total, passed, errors = run.header.planned_episodes, phases["passed"], phases["error"]
    crashes = f", and {errors} ended in an error" if errors else ""
    runs = "episodes" if run.header.episodes > 1 else "scenario runs"
    source = run.header.rescored_from
    rescored = (
        f" Rescored from the responses of run {source}: no provider was called." if source else ""
    )
    if run.header.suite.metrics:
        return _measured_verdict(run, phases, figures, rescored)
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


def _measured_verdict(
    run: RunInfo[EvaluationHeader], phases: Counter[str], figures: str, rescored: str
) -> Verdict:
    errors, total = phases["error"], run.header.planned_episodes
    detail = f"{figures}{phases.total() - errors:,} of {total:,} episodes were measured"
    detail += f", and {errors:,} ended in an error." if errors else "."
    if not run.is_complete:
        why = f"This run is incomplete: {run.why_incomplete}."
        return Verdict("unfinished", "Incomplete", f"{why} {detail}{rescored}")
    if errors:
        return Verdict(
            "error",
            "Measured, with errors" if errors < total else "Not measured",
            detail + rescored,
        )
    return Verdict("neutral", "Measured", detail + rescored)


def headline_caveat(headline: JSONDict) -> str:
    """Say in a few words, for a list of runs, which means are not of all their episodes' values."""
    caveats = [
        f"{name}: {count:,} left out" for name, count in headline.get("left_out", {}).items()
    ]
    for name, count in headline.get("errors", {}).items():
        effect = "counted as the worst" if name in headline["means"] else "so it has no mean"
        caveats.append(f"{name}: {count:,} failed, {effect}")
    return "; ".join(caveats)


def explained(verdict: RequirementVerdict) -> str:
    """Say what was required, and what was found."""
    required = Requirement(verdict.metric, verdict.operator, verdict.threshold)
    lacking = f"{verdict.lacking} of {verdict.episodes} episodes have no {verdict.metric}"
    if verdict.observed is None:
        return f"{required} cannot be shown, as {lacking}"
    found = f"{required}, and the mean is {verdict.observed:.6g}"
    return f"{found} ({lacking}, and count as the worst value)" if verdict.lacking else found


def rows_of_runs(
    runs: Sequence[StoredRun],
) -> list[tuple[RunInfo[EvaluationHeader], list[EpisodeRow]]]:
    """Return each evaluation with its planned rows. A resume includes earlier attempts."""
    resumed = {earlier.run_id for run in runs for earlier in attempts_of(run)[:-1]}
    played = map(
        played_run, {run.run_id: run for run in runs if run.run_id not in resumed}.values()
    )
    return [(one.info, planned_rows(one.info.header, one.rows)) for one in played]
