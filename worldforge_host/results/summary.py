"""An evaluation in short, and whether it passed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import orjson

from event_store import StoredRun
from worldforge_host.compare.statistics import mean
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import RaceVerdict, RequirementVerdict, ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader, Requirement, RunHeader
from worldforge_host.log.origins import MetricRecord, SuiteRecord
from worldforge_host.log.runs import RunInfo, attempts_of, header_of, info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict
from worldforge_host.reports.phrases import figure
from worldforge_host.results.metric_values import error_values

_PATHS = REPORT_PATHS | {
    name: f"reports/report.{name}" for name in ("failure_gallery.json", "failure_gallery.md")
}


def summarise_evaluation(run: StoredRun) -> Summary:
    info, _ = as_played(run)
    header, suite = info.header, info.header.suite
    phases = Counter(
        phase
        for attempt in attempts_of(run)
        for (phase,) in attempt.select_of(ScenarioOutcome.kind, "phase")
    )
    datasets = [reference["id"] for reference in header.dataset_manifests]
    headline = _headline_means(run, suite)
    has_source = header.rescored_from or header.imported
    return Summary(
        info,
        _outcome(run, info, phases, headline),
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


def as_played(run: StoredRun) -> tuple[RunInfo[EvaluationHeader], RaceVerdict | None]:
    """Describe a race that has ended as a run of the episodes that it took."""
    info = info_of(run, EvaluationHeader)
    races = RaceVerdict.all_in(run) if info.header.until_decided else ()
    if (race := next(iter(races), None)) is None:
        return info, None
    return info._replace(header=info.header.cut_to(race.episodes)), race


def _outcome(
    run: StoredRun, info: RunInfo[EvaluationHeader], phases: Counter[str], headline: JSONDict | None
) -> Outcome:
    is_measured = bool(info.header.suite.metrics)
    verdict = _verdict(info, phases, headline)
    has_failures = phases["error"] or (phases["failed"] and not is_measured)
    is_whole = info.is_complete and not phases["error"]
    code = ExitCode.FINISHED if is_whole else ExitCode.EVIDENCE_NOT_WHOLE
    if requirements := requirements_of(run, info.header):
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


def _verdict(
    run: RunInfo[EvaluationHeader], phases: Counter[str], headline: JSONDict | None
) -> Verdict:
    total, passed, errors = run.header.planned_episodes, phases["passed"], phases["error"]
    crashes = f", and {errors} ended in an error" if errors else ""
    runs = "episodes" if run.header.episodes > 1 else "scenario runs"
    source = run.header.rescored_from
    rescored = (
        f" Rescored from the responses of run {source}: no provider was called." if source else ""
    )
    if run.header.suite.metrics:
        return _measured_verdict(run, phases, headline, rescored)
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
    run: RunInfo[EvaluationHeader], phases: Counter[str], headline: JSONDict | None, rescored: str
) -> Verdict:
    errors, total = phases["error"], run.header.planned_episodes
    detail = f"{phases.total() - errors:,} of {total:,} episodes were measured"
    detail += f", and {errors:,} ended in an error." if errors else "."
    detail += " An error counts as the worst value." if errors and headline else ""
    if headline:
        means = ", ".join(f"{name} {figure(value)}" for name, value in headline["means"].items())
        detail = f"Mean {headline['metric']}: {means}. {_left_out(headline)}{detail}"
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


def _left_out(headline: JSONDict) -> str:
    """A model that diverges has no error there, so its mean alone would flatter it."""
    counts = [f"{count:,} of {name}" for name, count in headline.get("left_out", {}).items()]
    return f"Episodes without that value are left out: {', '.join(counts)}. " if counts else ""


def headline_caveat(headline: JSONDict) -> str:
    """Say in a few words, for a list of runs, which means are not of all their episodes' values."""
    words = {"left_out": "left out", "errors": "failed, counted as the worst"}
    return "; ".join(
        f"{name}: {count:,} {words[key]}"
        for key in words
        for name, count in headline.get(key, {}).items()
    )


def headline_of(suite: SuiteRecord, reported: Sequence[JSONDict]) -> MetricRecord | None:
    """Return the first of the declared metrics that any episode reports."""
    return next(
        (
            metric
            for metric in suite.metrics
            if any(values.get(metric.name) is not None for values in reported)
        ),
        None,
    )


def imputed_values(suite: SuiteRecord, reported: Sequence[JSONDict]) -> JSONDict:
    """Return what counts for an episode that lacks a metric which others report."""
    return {
        metric.name: metric.if_missing
        for metric in suite.metrics
        if metric.if_missing is not None and any(metric.name in values for values in reported)
    }


def _headline_means(run: StoredRun, suite: SuiteRecord) -> JSONDict | None:
    if not suite.metrics:
        return None
    outcomes = [
        (provider, scenario, None if phase == "error" else orjson.loads(payload)["metrics"])
        for attempt in attempts_of(run)
        for provider, scenario, phase, payload in attempt.select_of(
            ScenarioOutcome.kind, "provider, scenario, phase, payload"
        )
    ]
    sound = [(scenario, metrics) for _, scenario, metrics in outcomes if metrics is not None]
    if (headline := headline_of(suite, [metrics for _, metrics in sound])) is None:
        return None

    def value_in(metrics: JSONDict) -> float | None:
        value: float | None = metrics.get(headline.name, headline.if_missing)
        return value

    if_error = {}
    if len(sound) < len(outcomes):
        measured = ((scenario, value_in(metrics)) for scenario, metrics in sound)
        if_error = error_values(headline, (scenario for _, scenario, _ in outcomes), measured)
    values, lacking, errors = defaultdict(list), Counter[str](), Counter[str]()
    for provider, scenario, metrics in outcomes:
        value = if_error.get(scenario) if metrics is None else value_in(metrics)
        errors[provider] += metrics is None
        if value is not None:
            values[provider].append(value)
        elif metrics is not None:
            lacking[provider] += 1
    names = header_of(run, RunHeader).provider_names
    return {
        "metric": headline.name,
        "means": {name: mean(values[name]) for name in names if values[name]},
    } | {
        key: {name: counts[name] for name in names if counts[name]}
        for key, counts in (("left_out", lacking), ("errors", errors))
        if counts.total()
    }


def requirements_of(run: StoredRun, header: EvaluationHeader) -> list[RequirementVerdict]:
    return list(RequirementVerdict.all_in(run)) if header.requirements else []


def explained(verdict: RequirementVerdict) -> str:
    """Say what was required, and what was found."""
    required = Requirement(verdict.metric, verdict.operator, verdict.threshold)
    lacking = f"{verdict.lacking} of {verdict.episodes} episodes have no {verdict.metric}"
    if verdict.observed is None:
        return f"{required} cannot be shown, as {lacking}"
    found = f"{required}, and the mean is {verdict.observed:.6g}"
    return f"{found} ({lacking}, and count as the worst value)" if verdict.lacking else found
