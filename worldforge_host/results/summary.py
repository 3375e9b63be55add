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
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import RunInfo, attempts_of, info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict
from worldforge_host.reports.phrases import explained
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
    header, suite = played.info.header, played.info.header.suite
    phases = Counter(row.state for row in played.rows)
    inputs: JSONDict = {"suite_id": suite.id, "providers": header.provider_names}
    if header.dataset_manifests:
        inputs["dataset_manifests"] = [cited["id"] for cited in header.dataset_manifests]
    results: JSONDict = {
        "suite_id": suite.id,
        "suite": suite.name,
        "result_count": phases.total(),
        "passed_count": None if phases["measured"] else phases["passed"],
    }

    figures = ""
    metric = compared_metric(header, played.race, played.rows) if suite.metrics else None
    if metric and played.rows:
        sides = by_provider(values_of(played.rows, metric))
        names = (name for name in header.provider_names if name in sides)
        means = {name: mean_of(sides[name], metric, with_interval=False) for name in names}
        results["headline"], figures = _headline(metric.name, means), _figures(metric.name, means)
    if header.rescored_from or header.imported:
        results["rescored_from"] = header.rescored_from
    outcome = _outcome(played, _verdict(played.info, phases, figures), phases)
    return Summary(played.info, outcome, suite.id, inputs, results, _PATHS)


def _headline(metric: str, means: Mapping[str, Mean]) -> JSONDict:
    counts = {
        "left_out": {name: mean.left_out for name, mean in means.items() if mean.left_out},
        "errors": {name: mean.failed for name, mean in means.items() if mean.failed},
    }
    known = {name: mean.value for name, mean in means.items() if mean.value is not None}
    return {"metric": metric, "means": known} | {key: one for key, one in counts.items() if one}


def _figures(metric: str, means: Mapping[str, Mean]) -> str:
    listed = ", ".join(f"{name} {shown(mean)}" for name, mean in means.items())
    left_out = sum(mean.left_out for mean in means.values())
    caveat = f" The means leave out {left_out:,} episodes that have no value." if left_out else ""
    return f"Mean {metric}: {listed}.{caveat}"


def _outcome(played: PlayedRun, verdict: Verdict, phases: Counter[str]) -> Outcome:
    if unmet := [one for one in played.requirements if not one.passed]:
        more = f" {len(unmet)} of {len(played.requirements)} checks failed." if unmet[1:] else ""
        detail = f"Not met by {unmet[0].provider}: {explained(unmet[0])}.{more} {verdict.detail}"
        verdict = Verdict("failed", "Requirement not met", detail)
        return Outcome("failed", verdict, ExitCode.GATE_REFUSED)

    is_measured = bool(played.info.header.suite.metrics)
    is_whole = played.info.is_complete and not phases["error"]
    if played.requirements and is_measured and is_whole:
        verdict = Verdict("passed", "Requirements met", verdict.detail)
    code = ExitCode.FINISHED if is_whole else ExitCode.EVIDENCE_NOT_WHOLE
    if phases["error"] or (phases["failed"] and not is_measured):
        return Outcome("failed", verdict, code, ExitCode.GATE_REFUSED)
    return Outcome("completed", verdict, code)


def _verdict(run: RunInfo[EvaluationHeader], phases: Counter[str], figures: str) -> Verdict:
    header, total, errors = run.header, run.header.planned_episodes, phases["error"]
    source, shard = header.rescored_from, "{} of {}".format(*header.shard) if header.shard else ""
    sentences = (
        header.perturbation and f"Perturbed by {header.perturbation}.",
        not run.is_complete and f"This run is incomplete: {run.why_incomplete}.",
        figures,
        _tally(run, phases) + (f", and {errors:,} ended in an error." if errors else "."),
        source and f"Rescored from the responses of run {source}: no provider was called.",
        shard
        and f"This is shard {shard}, counted from 0. `wf runs merge` joins and judges them all.",
    )
    detail = " ".join(str(sentence) for sentence in sentences if sentence)
    if not run.is_complete:
        return Verdict("unfinished", "Incomplete", detail)
    if not header.suite.metrics:
        has_passed = phases["passed"] == total
        return (
            Verdict("passed", "Passed", detail)
            if has_passed
            else Verdict("failed", "Failed", detail)
        )
    if errors:
        return Verdict(
            "error", "Measured, with errors" if errors < total else "Not measured", detail
        )
    return Verdict("neutral", "Measured", detail)


def _tally(run: RunInfo[EvaluationHeader], phases: Counter[str]) -> str:
    total, finished, passed = run.header.planned_episodes, phases.total(), phases["passed"]
    if run.header.suite.metrics:
        return f"{finished - phases['error']:,} of {total:,} episodes were measured"
    planned = f"{total} {'episodes' if run.header.episodes > 1 else 'scenario runs'}"
    if run.is_complete:
        return f"{passed} of {planned} passed"
    return f"{finished} of {planned} finished; of those, {passed} passed"


def headline_caveat(headline: JSONDict) -> str:
    """Say in a few words, for a list of runs, which means are not of all their episodes' values."""
    caveats = [
        f"{name}: {count:,} left out" for name, count in headline.get("left_out", {}).items()
    ]
    for name, count in headline.get("errors", {}).items():
        effect = "counted as the worst" if name in headline["means"] else "so it has no mean"
        caveats.append(f"{name}: {count:,} failed, {effect}")
    return "; ".join(caveats)


def rows_of_runs(
    runs: Sequence[StoredRun],
) -> list[tuple[RunInfo[EvaluationHeader], list[EpisodeRow]]]:
    """Return each evaluation with its planned rows. A resume includes earlier attempts."""
    resumed = {earlier.run_id for run in runs for earlier in attempts_of(run)[:-1]}
    played = map(
        played_run, {run.run_id: run for run in runs if run.run_id not in resumed}.values()
    )
    return [(one.info, planned_rows(one.info.header, one.rows)) for one in played]
