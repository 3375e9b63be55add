"""A gate: the budget verdicts that a run holds, and their report."""

from collections.abc import Iterator
from typing import Any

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
from worldforge_host.log.headers import GateHeader
from worldforge_host.log.runs import info_of
from worldforge_host.reports.manifests import REPORT_PATHS
from worldforge_host.reports.notebook import NotebookReport, data_frame
from worldforge_host.reports.phrases import violation
from worldforge_host.reports.provenance import Provenance, budget_reference
from worldforge_host.reports.replay import Replay
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_table, exact

_VIOLATION_KEYS = list(attrs.fields_dict(BenchmarkGateViolation))


@attrs.frozen(repr=False)
class BenchmarkGateReport(NotebookReport):
    """The result of checking a benchmark against `budgets`. `checks` has each limit's verdict.

    Get one from `BenchmarkReport.evaluate_budgets` or `.gate`, or from `replay`.
    """

    budgets: list[BenchmarkBudget]
    checks: list[BudgetVerdict]
    provenance: Provenance

    def __repr__(self) -> str:
        return f"<BenchmarkGateReport {self.run_id}: {gate_verdict(self.checks).detail}>"

    @property
    def run_id(self) -> str:
        """The id of the run that holds the verdicts."""
        return self.provenance.run_id

    @property
    def complete(self) -> bool:
        """False if this run, or the benchmark that it judges, was cut short."""
        return INCOMPLETE_RUN not in self.checks

    @property
    def passed(self) -> bool:
        """Whether the run is complete and met every limit."""
        return all(check.passed for check in self.checks)

    @property
    def violations(self) -> list[BenchmarkGateViolation]:
        """The limits that were missed, and any budget that matches no result."""
        return [
            BenchmarkGateViolation(*(getattr(check, name) for name in _VIOLATION_KEYS))
            for check in self.checks
            if not check.passed
        ]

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

    def to_dict(self) -> JSONDict:
        """Return the whole report as JSON values."""
        return gate_findings(self) | {
            "claim_boundary": self.provenance.claim_boundary,
            "metric_semantics": self.provenance.metric_semantics,
            "provenance": self.provenance.to_dict(),
        }

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the report for a terminal or a pull request."""
        return render("gate.md", gate=self, provenance=self.provenance)

    def to_csv(self) -> str:
        """Return a row for each violation."""
        rows = ((*attrs.astuple(v), exact(v.observed), exact(v.threshold)) for v in self.violations)
        return csv_table([*_VIOLATION_KEYS, "observed_exact", "threshold_exact"], rows)

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        verdict = gate_verdict(self.checks)
        return render("gate.html", gate=self, provenance=self.provenance, verdict=verdict)

    def to_junit(self) -> str:
        """Return JUnit XML for a CI server, with a test case for each limit."""
        return render("benchmark.xml", benchmark=None, gate=self, provenance=self.provenance)

    def to_dataframe(self) -> Any:
        """Return a pandas table with a row for each limit that was checked."""
        return data_frame(gate_findings(self)["checks"])

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file in a run directory's `reports/`, by format."""
        return {name: getattr(self, f"to_{name}")() for name in REPORT_PATHS}


def gate_findings(gate: BenchmarkGateReport) -> JSONDict:
    """Return a gate's JSON without the provenance, as it is printed beside its benchmark's."""
    return {
        "passed": gate.passed,
        "budget_count": len(gate.budgets),
        "checked_result_count": gate.checked_result_count,
        "violation_count": len(gate.violations),
        "budgets": [budget.to_dict() for budget in gate.budgets],
        "violations": list(map(attrs.asdict, gate.violations)),
        "checks": [
            attrs.asdict(check, filter=attrs.filters.exclude("phase")) | {"passed": check.passed}
            for check in gate.checks
        ],
    }


class GateReplay(Replay):
    report: BenchmarkGateReport

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(summarise_gate(stored))
        info = info_of(stored, GateHeader)
        header = self._header = info.header
        provenance = Provenance.of(
            info,
            suite_id="benchmark",
            budget_file=budget_reference(header.budget_file),
            notes=f"gate on run {header.parent.run_id}, head {header.parent.log_head}",
            **header.subject,
        )
        budgets = [BenchmarkBudget(**entry) for entry in header.budgets]
        self.report = BenchmarkGateReport(budgets, checks_of(stored, info), provenance)

    def remarks(self) -> Iterator[str]:
        for provider, operation in self._header.unmeasured:
            yield f"every {operation} call to {provider!r} failed"

    def failures(self) -> Iterator[str]:
        return (violation(check) for check in self.report.checks if not check.passed)
