"""A gate as values: the verdicts that a run holds."""

from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.budgets import (
    INCOMPLETE_RUN,
    MATCHING_RESULTS,
    BenchmarkBudget,
    BudgetCheck,
)
from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.provenance import Provenance, budget_reference
from worldforge_host.projections.runs import RunInfo

_CITED_OF_THE_PARENT = (
    "suite_version",
    "capabilities",
    "input_digest",
    "result_digest",
    "claim_boundary",
    "metric_semantics",
    "per_call_evidence",
    "imported",
)


class Gate(NamedTuple):
    budgets: list[BenchmarkBudget]
    checks: list[BudgetCheck]

    @property
    def failures(self) -> list[BudgetCheck]:
        return [check for check in self.checks if not check.passed]

    @property
    def checked_result_count(self) -> int:
        """The number of pairs of an entry and a result that it matched."""
        return len(
            {
                (check.budget, check.provider, check.operation)
                for check in self.checks
                if check.budget is not None and check.metric != MATCHING_RESULTS
            }
        )


def project_gate(run: StoredRun, info: RunInfo) -> Gate:
    checks = []
    for event in run.events_of(kinds.BUDGET_VERDICT):
        labels = {"provider": event.provider, "operation": event.operation}
        values: JSONDict = event.data() | labels | {"passed": event.phase == "passed"}
        checks.append(BudgetCheck(*(values[name] for name in BudgetCheck._fields)))
    if not info.is_complete and INCOMPLETE_RUN not in checks:
        checks.append(INCOMPLETE_RUN)
    return Gate([BenchmarkBudget(**each) for each in info.header["budgets"]], checks)


def gate_subject(parent: RunInfo, provenance: Provenance) -> JSONDict:
    """Return what a gate's own run records of the benchmark that it judges."""
    return {
        "parent": {"run_id": parent.run_id, "log_head": parent.head},
        "providers": parent.header["providers"],
        "subject": {name: getattr(provenance, name) for name in _CITED_OF_THE_PARENT},
    }


def gate_provenance(info: RunInfo) -> Provenance:
    parent = info.header["parent"]
    return Provenance.of(
        info,
        suite_id="benchmark",
        budget_file=budget_reference(info.header),
        notes=f"gate on run {parent['run_id']}, head {parent['log_head']}",
        **info.header["subject"],
    )
