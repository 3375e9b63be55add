"""`BenchmarkReport`: a stored benchmark, in any format."""

from collections.abc import Sequence

import attrs

from event_store import StoredRun
from worldforge_host.api.gate_report import BenchmarkGateReport, GateReplay
from worldforge_host.api.stored_runs import Replay, opened_run
from worldforge_host.model import checks
from worldforge_host.model.budgets import BenchmarkBudget
from worldforge_host.model.files import write_atomically
from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.model.measurements import BenchmarkResult
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.benchmark import Benchmark, project_benchmark
from worldforge_host.projections.provenance import Provenance
from worldforge_host.rendering import benchmark as rendering


@attrs.frozen(repr=False)
class BenchmarkReport:
    """Get one from `ProviderBenchmarkHarness.run` or `replay`."""

    _benchmark: Benchmark
    _workspace: Workspace

    def __repr__(self) -> str:
        return f"<BenchmarkReport {self.run_id}: {rendering.verdict_of(self._benchmark).detail}>"

    @property
    def run_id(self) -> str:
        return self._benchmark.run.run_id

    @property
    def complete(self) -> bool:
        """False if the run was cut short. `results` then cover the calls that were made."""
        return self._benchmark.run.is_complete

    @property
    def results(self) -> list[BenchmarkResult]:
        return self._benchmark.results

    @property
    def run_metadata(self) -> JSONDict:
        return self._benchmark.run_metadata

    @property
    def provenance(self) -> Provenance:
        return self._benchmark.provenance

    @property
    def gate(self) -> BenchmarkGateReport | None:
        """The gate of the budget that the run itself was given, if any."""
        gate = self._benchmark.gate
        return None if gate is None else BenchmarkGateReport(gate, self.provenance)

    def evaluate_budgets(self, budgets: Sequence[BenchmarkBudget]) -> BenchmarkGateReport:
        """Check the results. The verdicts are logged as a new run that cites this one."""
        from worldforge_host.api.gating import gate_benchmark
        from worldforge_host.recording.journal import Invocation

        each_budget = checks.list_of(checks.instance(BenchmarkBudget), may_be_empty=False)
        checked = each_budget(budgets, "budgets")
        run_id = gate_benchmark(self._benchmark, checked, self._workspace, Invocation())
        with opened_run(run_id, self._workspace.root) as stored:
            return GateReplay(stored).report

    def to_dict(self) -> JSONDict:
        return rendering.as_dict(self._benchmark)

    def to_json(self) -> str:
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        return rendering.as_markdown(self._benchmark)

    def to_csv(self) -> str:
        return rendering.as_csv(self._benchmark)

    def to_html(self) -> str:
        return rendering.as_html(self._benchmark)

    def to_junit(self) -> str:
        return rendering.as_junit(self._benchmark)

    def artifacts(self) -> dict[str, str]:
        formats = ("json", "markdown", "csv", "html")
        return {name: getattr(self, f"to_{name}")() for name in formats}


class BenchmarkReplay(Replay):
    report: BenchmarkReport
    subject: Benchmark

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(stored)
        self.subject = project_benchmark(stored)
        self.report = BenchmarkReport(self.subject, Workspace(stored.log_path.parent))

    def printed(self, report_format: str) -> str:
        return rendering.as_printed(self.subject, report_format) or super().printed(report_format)

    def artifacts(self) -> dict[str, str]:
        artifacts = super().artifacts()
        if gate := self.report.gate:
            artifacts |= {
                "gate.json": gate.to_json(),
                "gate.md": gate.to_markdown(),
                "gate.csv": gate.to_csv(),
            }
        return artifacts

    def keep_in(self, workspace: Workspace) -> None:
        if not self.subject.is_skipped:
            path = workspace.benchmark_report(self.run.run_id)
            write_atomically(path, f"{self.report.to_json()}\n")
