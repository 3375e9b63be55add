"""The table of run kinds, and reading any stored run through it."""

from __future__ import annotations

from collections import Counter
from operator import itemgetter
from typing import TYPE_CHECKING, cast

from event_store import BrokenChainError, LogReader, StoredRun, edited_runs
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import (
    ConformanceResult,
    GateVerdict,
    RunCopied,
    RunDeleted,
    RunSigned,
)
from worldforge_host.log.headers import (
    BenchmarkHeader,
    CheckHeader,
    DeletionHeader,
    DemoHeader,
    DriftHeader,
    EvaluationHeader,
    GateHeader,
    ImportHeader,
    RunHeader,
    SignatureHeader,
    VerdictHeader,
)
from worldforge_host.log.runs import Location, attempts_of, info_of, opened_run
from worldforge_host.reports.kinds import RunKind
from worldforge_host.reports.manifests import FINISHED, LISTED_AS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict
from worldforge_host.reports.replay import Replay

if TYPE_CHECKING:
    from worldforge_host.benchmark.gate import BenchmarkGateReport
    from worldforge_host.benchmark.report import BenchmarkReport
    from worldforge_host.results.demo_report import DemoReport
    from worldforge_host.results.drift_report import DriftReport
    from worldforge_host.results.report import EvaluationReport

    Report = EvaluationReport | BenchmarkReport | BenchmarkGateReport | DriftReport | DemoReport


def summarise_import(run: StoredRun) -> Summary:
    copied = [event.run_id for event in RunCopied.all_in(run)]
    return Summary(info_of(run, ImportHeader), results={"copied_runs": copied})


def summarise_check(run: StoredRun) -> Summary:
    phases = Counter(result.phase for result in ConformanceResult.all_in(run))
    detail = f"{phases['failed']} of {phases.total()} checks failed."
    failed = Outcome("failed", Verdict("failed", "Failed", detail), ExitCode.GATE_REFUSED)
    results = {f"{phase}_count": count for phase, count in phases.items()}
    return Summary(
        info_of(run, CheckHeader), failed if phases["failed"] else FINISHED, results=results
    )


def summarise_signature(run: StoredRun) -> Summary:
    info = info_of(run, SignatureHeader)
    signed = next(RunSigned.all_in(run), None)
    results = {"fingerprint": signed and signed.fingerprint}
    return Summary(info, inputs={"parent": to_stored(info.header.parent)}, results=results)


def summarise_verdict(run: StoredRun) -> Summary:
    info, found = info_of(run, VerdictHeader), next(GateVerdict.all_in(run), None)
    cited = {
        key: value
        for key, value in to_stored(info.header).items()
        if key in ("parent", "baselines")
    }
    summary = Summary(info, operation=info.header.gate, inputs=cited)
    if found is None:
        return summary
    has_passed, detail = found.phase == "passed", f"{found.status}: {found.detail}"
    verdict = Verdict("passed" if has_passed else "failed", found.phase.capitalize(), detail)
    outcome = Outcome("completed" if has_passed else "failed", verdict)
    return summary._replace(outcome=outcome, results={"verdict": found.phase, "detail": detail})


def summarise_deletion(run: StoredRun) -> Summary:
    keys = ("run_id", "log_head", "name", "status", "headline", "frames_only")
    deleted = [{key: getattr(one, key) for key in keys} for one in RunDeleted.all_in(run)]
    return Summary(info_of(run, DeletionHeader), results={"deleted_runs": deleted})


_KINDS = (
    RunKind(
        header=EvaluationHeader,
        summary="results.summary:summarise_evaluation",
        replay="results.report:EvaluationReplay",
        comparison="results.comparison:ComparedEvaluation",
        expected="Every scenario finishes and passes.",
        first_step=(
            "Read {run}/reports/report.failure_gallery.md, then the failed scenario's calls."
        ),
    ),
    RunKind(
        header=BenchmarkHeader,
        summary="benchmark.summary:summarise_benchmark",
        replay="benchmark.report:BenchmarkReplay",
        comparison="benchmark.comparison:ComparedBenchmark",
        expected="Every call succeeds, within the budget if there is one.",
        first_step="Read {run}/reports/report.md, and hold its host against the budget's.",
    ),
    RunKind(
        header=GateHeader,
        summary="benchmark.summary:summarise_gate",
        replay="benchmark.gate:GateReplay",
        expected="The benchmark meets every limit of the budget.",
    ),
    RunKind(
        header=DriftHeader,
        summary="results.drift_summary:summarise_drift",
        replay="results.drift_report:DriftReplay",
        expected="The provider answers each recorded request as before.",
        failed="the provider's answers differ from the recorded ones",
        first_step="Read the first difference in {run}/reports/report.md.",
    ),
    RunKind(
        header=DemoHeader,
        summary="results.demo_summary:summarise_demo",
        replay="results.demo_report:DemoReplay",
        comparison="results.demo_report:ComparedDemo",
    ),
    RunKind(header=VerdictHeader, summary="kinds:summarise_verdict", expected="The gate passes."),
    RunKind(header=DeletionHeader, summary="kinds:summarise_deletion"),
    RunKind(header=CheckHeader, summary="kinds:summarise_check"),
    RunKind(header=ImportHeader, summary="kinds:summarise_import"),
    RunKind(header=SignatureHeader, summary="kinds:summarise_signature"),
)
RUN_KINDS = {kind.header.kind: kind for kind in _KINDS}
# For runs that have nothing but a header, and for kinds that a later version added.
PLAIN_KIND = RunKind(header=RunHeader)


def kind_of(run: StoredRun) -> RunKind:
    return RUN_KINDS.get(run.start.operation or "", PLAIN_KIND)


def kind_listed_as(name: str) -> RunKind:
    """Return the kind that a manifest names. An imported one may have left nothing else."""
    return {LISTED_AS.get(key, key): kind for key, kind in RUN_KINDS.items()}.get(name, PLAIN_KIND)


def manifest_of(run: StoredRun) -> JSONDict:
    return kind_of(run).summarise(run).manifest()


def headline_in(manifest: JSONDict) -> str | None:
    """Say in a few words what a run found."""
    from worldforge_host.reports.phrases import figure
    from worldforge_host.results.summary import headline_caveat

    results = manifest.get("result_summary", {})
    if headline := results.get("headline"):
        means = (
            f"{headline['metric']} {', '.join(map(figure, headline['means'].values() or [None]))}"
        )
        return f"{means} ({caveat})" if (caveat := headline_caveat(headline)) else means
    if manifest.get("kind") == "eval" and results.get("passed_count") is not None:
        return f"{results['passed_count']} of {results.get('result_count')} passed"
    return results.get("detail", "").partition(":")[0] or None


def index_entries(log: LogReader) -> list[JSONDict]:
    """Return each run's manifest, newest first, or say that it is broken. No call is checked."""
    edited = edited_runs(log)
    entries = [_dated_entry(log, run_id, edited) for run_id in reversed(log.run_ids())]
    return [entry for _, entry in sorted(entries, key=itemgetter(0), reverse=True)]


def _dated_entry(log: LogReader, run_id: str, edited: set[str]) -> tuple[str, JSONDict]:
    """An id has its run's start to the second, and the first event has the rest."""
    moment = run_id[:16]
    try:
        run = log.unchecked_run(run_id)
        run.check_start()
        moment += run.start.created_at
        for attempt in attempts_of(run) if edited else ():
            if attempt.run_id in edited:
                attempt.check_chain()
        try:
            return moment, manifest_of(run)
        except (LookupError, TypeError, ValueError):
            run.check_chain()
            raise
    except BrokenChainError as broken:
        return moment, {"run_id": run_id, "status": "broken", "reason": str(broken)}


def replay_of(run: StoredRun) -> Replay:
    return kind_of(run).replay_of(run)


def replay_run(run: Location, workspace: Location | None) -> Replay:
    """Rebuild a run's report from the log. This is also how a run gets its first report."""
    with opened_run(run, workspace) as stored:
        return replay_of(stored)


def replay(run: Location = "latest", *, workspace: Location | None = None) -> Report:
    """Rebuild a run's report from the log alone. `run` is an id, a prefix, `latest` or a path.

    Raises `LogError` if there is no such run, and `BrokenChainError` if it was tampered with.
    """
    return cast("Report", replay_run(run, workspace).report)
