"""`BenchmarkGateReport`: the verdicts of a gate, in any format."""

import attrs

from event_store import StoredRun
from worldforge_host.api.stored_runs import Replay
from worldforge_host.model.budgets import BenchmarkBudget, BenchmarkGateViolation
from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.projections.gate import Gate, gate_provenance, project_gate
from worldforge_host.projections.provenance import Provenance
from worldforge_host.rendering import gate as rendering


@attrs.frozen(repr=False)
class BenchmarkGateReport:
    """Get one from `BenchmarkReport.evaluate_budgets` or `.gate`, or from `replay`."""

    _gate: Gate
    provenance: Provenance

    def __repr__(self) -> str:
        return f"<BenchmarkGateReport {self.run_id}: {rendering.verdict_of(self._gate).detail}>"

    @property
    def run_id(self) -> str:
        return self.provenance.run_id

    @property
    def passed(self) -> bool:
        return not self._gate.failures

    @property
    def budgets(self) -> list[BenchmarkBudget]:
        return list(self._gate.budgets)

    @property
    def violations(self) -> list[BenchmarkGateViolation]:
        return [check.as_violation() for check in self._gate.failures]

    @property
    def violation_count(self) -> int:
        return len(self._gate.failures)

    @property
    def checked_result_count(self) -> int:
        return self._gate.checked_result_count

    def to_dict(self) -> JSONDict:
        return rendering.as_dict(self._gate, self.provenance)

    def to_json(self) -> str:
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        return rendering.as_markdown(self._gate, self.provenance)

    def to_csv(self) -> str:
        return rendering.as_csv(self._gate)

    def to_html(self) -> str:
        return rendering.as_html(self._gate, self.provenance)

    def to_junit(self) -> str:
        return rendering.as_junit(self._gate, self.provenance)

    def artifacts(self) -> dict[str, str]:
        formats = ("json", "markdown", "csv", "html")
        return {name: getattr(self, f"to_{name}")() for name in formats}


class GateReplay(Replay):
    report: BenchmarkGateReport

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(stored)
        self.subject = project_gate(stored, self.run)
        self.report = BenchmarkGateReport(self.subject, gate_provenance(self.run))
