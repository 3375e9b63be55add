"""Summarises a benchmark or gate run, and decides whether it passed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.benchmark.budgets import MATCHING_RESULTS
from worldforge_host.benchmark.tallies import blocks_by_workload, tally
from worldforge_host.compare.findings import overall
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import (
    PROVIDER_NOTE,
    BenchmarkSkipped,
    BudgetVerdict,
    PairedVerdict,
    StatedResult,
)
from worldforge_host.log.headers import BenchmarkHeader, GateHeader, RunHeader
from worldforge_host.log.runs import RunInfo, info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import REGRESSED, ExitCode, Outcome, Verdict, verdict_of_change

_GATE_PATHS = {f"gate.{suffix}": f"reports/gate.{suffix}" for suffix in ("json", "md", "csv")}

# Part of a run proves nothing about the rest, so an incomplete run passes no gate.
INCOMPLETE_RUN = BudgetVerdict(
    provider="*",
    operation="*",
    phase="failed",
    budget=None,
    metric="complete_runs",
    observed=0,
    threshold=1,
    condition="a complete run",
    budget_selector="*/*",
)


class _BenchmarkFacts(NamedTuple):
    """The facts that a summary needs. `tallies` are by provider and operation.

    `checks` is `None` if the run has no gate.
    """

    run: RunInfo[BenchmarkHeader]
    tallies: dict[tuple[str, str], Counter[str]]
    checks: list[BudgetVerdict] | None
    paired: list[PairedVerdict]
    skip_reason: str
    warmup_failures: list[JSONDict]

    @property
    def totals(self) -> Counter[str]:
        return sum(self.tallies.values(), Counter())

    @property
    def unmeasured(self) -> list[tuple[str, str]]:
        return [
            key for key, counts in self.tallies.items() if 0 < counts["errors"] == counts["calls"]
        ]

    @property
    def budget_passed(self) -> bool | None:
        return None if self.checks is None else all(check.passed for check in self.checks)


def summarise_benchmark(run: StoredRun) -> Summary:
    info = info_of(run, BenchmarkHeader)
    header = info.header
    found = _BenchmarkFacts(
        info,
        _tallies(run, header),
        checks_of(run, info) if header.has_gate else None,
        list(PairedVerdict.all_in(run)) if header.pairing else [],
        "" if header.workloads else "; ".join(skip.reason for skip in BenchmarkSkipped.all_in(run)),
        warmup_failures(run),
    )
    totals, timed = found.totals, {operation for _, operation in header.workloads}
    ran = [operation for operation in header.requested_operations if operation in timed]
    results: JSONDict = {
        "result_count": len(found.tallies),
        "error_count": totals["errors"],
        "retry_count": totals["retries"],
        "budget_passed": found.budget_passed,
    }
    if header.pairing:
        results["paired"] = {verdict.operation: verdict.status for verdict in found.paired}
    if not header.workloads:
        results["skip_reason"] = found.skip_reason
    return Summary(
        info,
        _outcome(found),
        operation=", ".join(ran or header.requested_operations),
        inputs={"providers": header.provider_names, "operations": header.named_operations},
        results=results,
        artifact_paths=REPORT_PATHS | (_GATE_PATHS if header.has_gate else {}),
        event_count=totals["events"],
    )


def summarise_gate(run: StoredRun) -> Summary:
    info = info_of(run, GateHeader)
    checks = checks_of(run, info)
    passed = all(check.passed for check in checks)
    code = ExitCode.EVIDENCE_NOT_WHOLE if info.header.unmeasured else ExitCode.FINISHED
    code = code if passed else ExitCode.GATE_REFUSED
    return Summary(
        info,
        Outcome(
            "completed" if passed else "failed",
            gate_verdict(checks),
            code if info.is_complete else ExitCode.EVIDENCE_NOT_WHOLE,
        ),
        operation=", ".join(info.header.subject["capabilities"]),
        inputs={"providers": info.header.provider_names, "parent": to_stored(info.header.parent)},
        results={"budget_passed": passed},
        artifact_paths=REPORT_PATHS,
    )


def checks_of(run: StoredRun, info: RunInfo[RunHeader]) -> list[BudgetVerdict]:
    checks = list(BudgetVerdict.all_in(run))
    return checks if info.is_complete or INCOMPLETE_RUN in checks else [*checks, INCOMPLETE_RUN]


def gate_verdict(checks: Sequence[BudgetVerdict]) -> Verdict:
    total, failed = len(checks), [check for check in checks if not check.passed]
    if not failed:
        return Verdict("passed", "Within budget", f"{total} of {total} budget checks passed.")
    unmatched = [check.budget_selector for check in failed if check.metric == MATCHING_RESULTS]
    detail = f"{len(failed)} of {total} budget checks failed."
    detail += f" No result matches {', '.join(unmatched)}." if unmatched else ""
    if len(unmatched) + failed.count(INCOMPLETE_RUN) < len(failed):
        return Verdict("failed", "Over budget", detail)
    return Verdict("failed", "Budget matches nothing" if unmatched else "Incomplete", detail)


def warmup_failures(run: StoredRun) -> list[JSONDict]:
    columns = "provider, json_extract(payload, '$.message')"
    notes = run.select_of(PROVIDER_NOTE, columns, "operation = 'warmup' AND phase = 'failure'")
    return [{"provider": provider, "message": message} for provider, message in notes]


def _tallies(run: StoredRun, header: BenchmarkHeader) -> dict[tuple[str, str], Counter[str]]:
    if header.imported:
        return {
            (stated.provider, stated.operation): Counter(
                calls=stated.result["iterations"], errors=stated.result["error_count"]
            )
            for stated in StatedResult.all_in(run)
        }
    return {workload: tally(blocks) for workload, blocks in blocks_by_workload(run, header).items()}


def _outcome(found: _BenchmarkFacts) -> Outcome:
    verdict, has_regressed = _verdict(found), any(v.status == REGRESSED for v in found.paired)
    if not found.run.is_complete:
        return Outcome("incomplete", verdict, ExitCode.EVIDENCE_NOT_WHOLE)
    if not found.run.header.workloads:
        return Outcome("skipped", verdict)
    if found.budget_passed is False:
        return Outcome("failed", verdict, ExitCode.GATE_REFUSED)
    code = ExitCode.EVIDENCE_NOT_WHOLE if found.unmeasured else ExitCode.FINISHED
    if has_regressed:
        return Outcome("failed", verdict, code, ExitCode.GATE_REFUSED)
    return Outcome("completed", verdict, code)


def _verdict(found: _BenchmarkFacts) -> Verdict:
    run, detail = found.run, _calls_sentence(found)
    if not run.is_complete:
        planned = run.header.iterations * len(run.header.workloads)
        why = f"This run is incomplete: {run.why_incomplete}."
        return Verdict("unfinished", "Incomplete", f"{why} {detail} {planned:,} were planned.")
    if not run.header.workloads:
        return Verdict("neutral", "Skipped", f"No provider ran: {found.skip_reason}.")
    gate = None if found.checks is None else gate_verdict(found.checks)
    detail = " ".join(
        [*map(_paired_sentence, found.paired), *([gate.detail] if gate else []), detail]
    )
    if gate and not found.budget_passed:
        return gate._replace(detail=detail)
    if found.unmeasured:
        failed = ", ".join(map(" ".join, found.unmeasured))
        return Verdict("error", "Not measured", f"Every call failed for {failed}. {detail}")
    if found.paired:
        return verdict_of_change(overall(verdict.status for verdict in found.paired), detail)
    if gate:
        return gate._replace(detail=detail)
    if run.imported:
        return Verdict("neutral", "Imported", detail)
    headline = "Measured, with errors" if found.totals["errors"] else "Measured"
    return Verdict("neutral", headline, f"{detail} No budget was given.")


def _calls_sentence(found: _BenchmarkFacts) -> str:
    totals = found.totals
    failures = (
        f" The warmup() of {failure['provider']} failed: {failure['message']}."
        for failure in found.warmup_failures
    )
    successes = totals["calls"] - totals["errors"]
    return f"{successes:,} of {totals['calls']:,} calls succeeded.{''.join(failures)}"


def _paired_sentence(verdict: PairedVerdict) -> str:
    if verdict.ratio is None:
        return f"No pair of {verdict.operation} blocks could be timed."
    return (
        f"{verdict.operation} on {verdict.provider} takes {verdict.ratio:.3f} times as long as on "
        f"{verdict.baseline}."
    )
