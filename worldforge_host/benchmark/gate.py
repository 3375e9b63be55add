"""A gate: the budget verdicts that a run holds, and their report."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import attrs

from event_store import StoredRun
from worldforge_host.benchmark.budgets import (
    MATCHING_RESULTS,
    BenchmarkBudget,
    BenchmarkGateViolation,
)
from worldforge_host.benchmark.summary import (
    INCOMPLETE_RUN,
    checks_of,
    gate_verdict,
    summarise_gate,
)
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.events import BudgetVerdict
from worldforge_host.log.headers import BenchmarkHeader, GateHeader
from worldforge_host.log.runs import RunInfo, info_of
from worldforge_host.reports.manifests import REPORT_PATHS
from worldforge_host.reports.notebook import NotebookReport, data_frame
from worldforge_host.reports.phrases import violation
from worldforge_host.reports.provenance import Provenance, budget_reference
from worldforge_host.reports.replay import Replay
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_table, exact


class Gate(NamedTuple):
    """A run's budgets and their verdicts. `BenchmarkGateReport` adds the provenance."""

    budgets: list[BenchmarkBudget]
    checks: list[BudgetVerdict]

    @classmethod
    def of(cls, run: StoredRun, info: RunInfo[BenchmarkHeader | GateHeader]) -> Self:
        return cls(
            [BenchmarkBudget(**entry) for entry in info.header.budgets], checks_of(run, info)
        )

    @property
    def failures(self) -> list[BudgetVerdict]:
        return [check for check in self.checks if not check.passed]

    @property
    def checked_result_count(self) -> int:
        """The number of (budget, result) pairs that matched."""
        return len(
            {
                (check.budget, check.provider, check.operation)
                for check in self.checks
                if check.budget is not None and check.metric != MATCHING_RESULTS
            }
        )

    @property
    def violations(self) -> list[BenchmarkGateViolation]:
        names = attrs.fields_dict(BenchmarkGateViolation)
        return [
            BenchmarkGateViolation(*(getattr(check, name) for name in names))
            for check in self.failures
        ]

    def explanations(self) -> Iterator[str]:
        return map(violation, self.failures)

    def to_dict(self) -> JSONDict:
        return {
            "passed": not self.failures,
            "budget_count": len(self.budgets),
            "checked_result_count": self.checked_result_count,
            "violation_count": len(self.failures),
            "budgets": [budget.to_dict() for budget in self.budgets],
            "violations": [missed.to_dict() for missed in self.violations],
            "checks": [
                attrs.asdict(check, filter=attrs.filters.exclude("phase"))
                | {"passed": check.passed}
                for check in self.checks
            ],
        }

    def to_csv(self) -> str:
        header = [*attrs.fields_dict(BenchmarkGateViolation), "observed_exact", "threshold_exact"]
        rows = ((*attrs.astuple(v), exact(v.observed), exact(v.threshold)) for v in self.violations)
        return csv_table(header, rows)

    def to_markdown(self, provenance: Provenance | None = None) -> str:
        return render("gate.md", gate=self, provenance=provenance)


@attrs.frozen(repr=False)
class BenchmarkGateReport(NotebookReport):
    """The result of checking a benchmark against budgets.

    Get one from `BenchmarkReport.evaluate_budgets` or `.gate`, or from `replay`.
    """

    _gate: Gate
    provenance: Provenance

    def __repr__(self) -> str:
        return f"<BenchmarkGateReport {self.run_id}: {gate_verdict(self._gate.checks).detail}>"

    @property
    def run_id(self) -> str:
        """The id of the run that holds the verdicts."""
        return self.provenance.run_id

    @property
    def complete(self) -> bool:
        """False if this run, or the benchmark that it judges, was cut short."""
        return INCOMPLETE_RUN not in self._gate.checks

    @property
    def passed(self) -> bool:
        """Whether the run is complete and met every limit."""
        return not self._gate.failures

    @property
    def budgets(self) -> list[BenchmarkBudget]:
        """The budgets that were applied, in the order given."""
        return list(self._gate.budgets)

    @property
    def violations(self) -> list[BenchmarkGateViolation]:
        """The limits that were missed, and any budget that matches no result."""
        return self._gate.violations

    @property
    def violation_count(self) -> int:
        """The number of `violations`."""
        return len(self._gate.failures)

    @property
    def checked_result_count(self) -> int:
        """The number of (budget, result) pairs that matched."""
        return self._gate.checked_result_count

    def to_dict(self) -> JSONDict:
        """Return the whole report as JSON values."""
        return self._gate.to_dict() | {
            "claim_boundary": self.provenance.claim_boundary,
            "metric_semantics": self.provenance.metric_semantics,
            "provenance": self.provenance.to_dict(),
        }

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the report for a terminal or a pull request."""
        return self._gate.to_markdown(self.provenance)

    def to_csv(self) -> str:
        """Return a row for each violation."""
        return self._gate.to_csv()

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        verdict = gate_verdict(self._gate.checks)
        return render("gate.html", gate=self._gate, provenance=self.provenance, verdict=verdict)

    def to_junit(self) -> str:
        """Return JUnit XML for a CI server, with a test case for each limit."""
        return render("benchmark.xml", benchmark=None, gate=self._gate, provenance=self.provenance)

    def to_dataframe(self) -> Any:
        """Return a pandas table with a row for each limit that was checked."""
        return data_frame(self._gate.to_dict()["checks"])

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file in a run directory's `reports/`, by format."""
        return {name: getattr(self, f"to_{name}")() for name in REPORT_PATHS}


class GateReplay(Replay):
    report: BenchmarkGateReport

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(summarise_gate(stored))
        info = info_of(stored, GateHeader)
        parent = info.header.parent
        provenance = Provenance.of(
            info,
            suite_id="benchmark",
            budget_file=budget_reference(info.header.budget_file),
            notes=f"gate on run {parent.run_id}, head {parent.log_head}",
            **info.header.subject,
        )
        self._gate, self._unmeasured = Gate.of(stored, info), info.header.unmeasured
        self.report = BenchmarkGateReport(self._gate, provenance)

    def remarks(self) -> Iterator[str]:
        for provider, operation in self._unmeasured:
            yield f"every {operation} call to {provider!r} failed"

    def failures(self) -> Iterator[str]:
        return self._gate.explanations()
