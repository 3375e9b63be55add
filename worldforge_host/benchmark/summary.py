"""Summarises a benchmark or gate run, and decides whether it passed."""

from collections import Counter
from collections.abc import Sequence

from event_store import StoredRun
from worldforge_host.benchmark.budgets import MATCHING_RESULTS
from worldforge_host.benchmark.tallies import tallies_of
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

# With fewer pairs, the sign test cannot reach 5 % even if one side is always slower.
FEWEST_PAIRS = 5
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


class BenchmarkOutline:
    """What a benchmark run says without a pass over its calls. A listing reads no more."""

    def __init__(self, stored: StoredRun) -> None:
        self.run = info_of(stored, BenchmarkHeader)
        header = self.header = self.run.header
        self.is_skipped = not header.workloads
        self.skips = [
            {"provider": skip.provider, "reason_code": skip.phase, "reason": skip.reason}
            for skip in BenchmarkSkipped.all_in(stored)
        ]
        self.skip_reason = "; ".join(skip["reason"] for skip in self.skips)
        self.warmup_failures = _warmup_failures(stored)
        self.checks = checks_of(stored, self.run) if header.has_gate else []
        self.failed_checks = [check for check in self.checks if not check.passed]
        self.paired = list(PairedVerdict.all_in(stored)) if header.pairing else []
        # An imported report states its results, and has no calls.
        stated = StatedResult.all_in(stored) if header.imported else ()
        self.stated_results = [event.result for event in stated]
        self.tallies = _stated_tallies(self.stated_results) or tallies_of(stored)
        self.totals: Counter[str] = sum(self.tallies.values(), Counter())
        # The providers and operations of which every call failed.
        self.unmeasured = [
            key for key, counts in self.tallies.items() if 0 < counts["errors"] == counts["calls"]
        ]

    def summary(self) -> Summary:
        header, timed = self.header, {operation for _, operation in self.header.workloads}
        ran = [operation for operation in header.requested_operations if operation in timed]
        results: JSONDict = {
            "result_count": len(self.tallies),
            "error_count": self.totals["errors"],
            "retry_count": self.totals["retries"],
            "budget_passed": not self.failed_checks if header.has_gate else None,
        }
        if header.pairing:
            results["paired"] = {verdict.operation: verdict.status for verdict in self.paired}
        if self.is_skipped:
            results["skip_reason"] = self.skip_reason
        return Summary(
            self.run,
            self._outcome(),
            operation=", ".join(ran or header.requested_operations),
            inputs={"providers": header.provider_names, "operations": header.named_operations},
            results=results,
            artifact_paths=REPORT_PATHS | (_GATE_PATHS if header.has_gate else {}),
            event_count=self.totals["events"],
        )

    @property
    def verdict(self) -> Verdict:
        calls = self._calls_sentence()
        if not self.run.is_complete:
            planned = self.header.iterations * len(self.header.workloads)
            why = f"This run is incomplete: {self.run.why_incomplete}."
            return Verdict("unfinished", "Incomplete", f"{why} {calls} {planned:,} were planned.")
        if self.is_skipped:
            return Verdict("neutral", "Skipped", f"No provider ran: {self.skip_reason}.")
        gate = gate_verdict(self.checks) if self.header.has_gate else None
        sentences = [*map(_paired_sentence, self.paired), gate and gate.detail, calls]
        detail = " ".join(filter(None, sentences))
        if gate and self.failed_checks:
            return gate._replace(detail=detail)
        if self.unmeasured:
            failed = ", ".join(map(" ".join, self.unmeasured))
            return Verdict("error", "Not measured", f"Every call failed for {failed}. {detail}")
        if self.paired:
            return verdict_of_change(overall(verdict.status for verdict in self.paired), detail)
        if gate:
            return gate._replace(detail=detail)
        if self.run.imported:
            return Verdict("neutral", "Imported", detail)
        headline = "Measured, with errors" if self.totals["errors"] else "Measured"
        return Verdict("neutral", headline, f"{detail} No budget was given.")

    def _outcome(self) -> Outcome:
        if not self.run.is_complete:
            return Outcome("incomplete", self.verdict, ExitCode.EVIDENCE_NOT_WHOLE)
        if self.is_skipped:
            return Outcome("skipped", self.verdict)
        if self.failed_checks:
            return Outcome("failed", self.verdict, ExitCode.GATE_REFUSED)
        code = ExitCode.EVIDENCE_NOT_WHOLE if self.unmeasured else ExitCode.FINISHED
        if any(verdict.status == REGRESSED for verdict in self.paired):
            return Outcome("failed", self.verdict, code, ExitCode.GATE_REFUSED)
        if any(verdict.pairs < FEWEST_PAIRS for verdict in self.paired):
            return Outcome("completed", self.verdict, code, ExitCode.EVIDENCE_NOT_WHOLE)
        return Outcome("completed", self.verdict, code)

    def _calls_sentence(self) -> str:
        calls, errors = self.totals["calls"], self.totals["errors"]
        return f"{calls - errors:,} of {calls:,} calls succeeded." + "".join(
            f" The warmup() of {failure['provider']} failed: {failure['message']}."
            for failure in self.warmup_failures
        )


def summarise_benchmark(run: StoredRun) -> Summary:
    return BenchmarkOutline(run).summary()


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


def _warmup_failures(run: StoredRun) -> list[JSONDict]:
    columns = "provider, json_extract(payload, '$.message')"
    notes = run.select_of(PROVIDER_NOTE, columns, "operation = 'warmup' AND phase = 'failure'")
    return [{"provider": provider, "message": message} for provider, message in notes]


def _stated_tallies(results: Sequence[JSONDict]) -> dict[tuple[str, str], Counter[str]]:
    return {
        (result["provider"], result["operation"]): Counter(
            calls=result["iterations"], errors=result["error_count"]
        )
        for result in results
    }


def _paired_sentence(verdict: PairedVerdict) -> str:
    if verdict.ratio is None:
        return f"No pair of {verdict.operation} blocks could be timed."
    return (
        f"{verdict.operation} on {verdict.provider} takes {verdict.ratio:.3f} times as long as on "
        f"{verdict.baseline}."
    )
