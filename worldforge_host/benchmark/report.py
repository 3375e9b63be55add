"""`BenchmarkReport`: a stored benchmark, in any format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from event_store import StoredRun
from worldforge_host.benchmark import formats
from worldforge_host.benchmark.budgets import BenchmarkBudget, BenchmarkResult
from worldforge_host.benchmark.gate import BenchmarkGateReport, GateReplay
from worldforge_host.benchmark.gate_runner import gate_benchmark
from worldforge_host.benchmark.projection import Benchmark
from worldforge_host.core import checks
from worldforge_host.core.files import write_atomically
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.journal import Invocation
from worldforge_host.log.runs import opened_run
from worldforge_host.providers.session import Session
from worldforge_host.reports.manifests import REPORT_PATHS
from worldforge_host.reports.notebook import NotebookReport, data_frame
from worldforge_host.reports.outcome import REGRESSED
from worldforge_host.reports.phrases import ratio, violation
from worldforge_host.reports.provenance import Provenance
from worldforge_host.reports.replay import Replay


@attrs.frozen(repr=False)
class BenchmarkReport(NotebookReport):
    """A benchmark's results. Get one from `ProviderBenchmarkHarness.run` or `replay`."""

    _benchmark: Benchmark
    _workspace: Workspace
    # Whether third-party plugins observe gate runs. This is the original forge's setting.
    _third_party: bool | None = attrs.field(default=None, eq=False)

    def __repr__(self) -> str:
        return f"<BenchmarkReport {self.run_id}: {self._benchmark.verdict.detail}>"

    @property
    def run_id(self) -> str:
        """The run's id in the log, which `replay` and the commands take."""
        return self._benchmark.run.run_id

    @property
    def complete(self) -> bool:
        """False if the run was cut short. `results` then cover the calls that were made."""
        return self._benchmark.run.is_complete

    @property
    def results(self) -> list[BenchmarkResult]:
        """A result for each provider and operation, in the order in which they were planned."""
        return self._benchmark.results

    @property
    def run_metadata(self) -> JSONDict:
        """What was asked for: operations, iterations, concurrency, inputs and cited files."""
        return self._benchmark.run_metadata

    @property
    def provenance(self) -> Provenance:
        """Where the report came from: command, plugins, machine, digests and log head."""
        return self._benchmark.provenance

    @property
    def gate(self) -> BenchmarkGateReport | None:
        """The gate of the budget that the run itself was given, if any."""
        return self._benchmark.gate

    def evaluate_budgets(self, budgets: Sequence[BenchmarkBudget]) -> BenchmarkGateReport:
        """Check the results. The verdicts are logged as a new run that cites this one."""
        each_budget = checks.list_of(checks.instance(BenchmarkBudget), may_be_empty=False)
        checked = each_budget(budgets, "budgets")
        journal = Session(self._workspace.root, third_party=self._third_party).journal
        run_id = gate_benchmark(self._benchmark, checked, journal, Invocation())
        with opened_run(run_id, self._workspace.root) as stored:
            return GateReplay(stored).report

    def to_dict(self) -> JSONDict:
        """Return the whole report as JSON values."""
        return formats.as_dict(self._benchmark)

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the report for a terminal or a pull request."""
        return formats.as_page(self._benchmark, "md")

    def to_csv(self) -> str:
        """Return a row for each result."""
        return formats.as_csv(self._benchmark)

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        return formats.as_page(self._benchmark, "html")

    def to_junit(self) -> str:
        """Return JUnit XML for a CI server, with a test case for each result and limit."""
        return formats.as_page(self._benchmark, "xml")

    def to_dataframe(self) -> Any:
        """Return a pandas table with a row for each result."""
        return data_frame([result.to_dict() for result in self.results])

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file in a run directory's `reports/`, by format."""
        return {name: getattr(self, f"to_{name}")() for name in REPORT_PATHS}


class BenchmarkReplay(Replay):
    report: BenchmarkReport

    def __init__(self, stored: StoredRun) -> None:
        self.benchmark = Benchmark(stored)
        super().__init__(self.benchmark.summary())
        self.report = BenchmarkReport(self.benchmark, Workspace(stored.log_path.parent))

    def printed(self, report_format: str) -> str:
        return formats.as_printed(self.benchmark, report_format) or super().printed(report_format)

    def json_forms(self) -> list[str]:
        gate = self.report.gate
        return super().json_forms() + ([gate.to_json()] if gate else [])

    def remarks(self) -> Iterator[str]:
        for skip in self.benchmark.skips:
            yield f"skipped: {skip['reason']}"
        for result in self.benchmark.without_success:
            yield f"every {result.operation} call to {result.provider!r} failed: {result.errors[0]}"
        for v in self.benchmark.paired:
            yield f"{v.operation}: {v.status}, time ratio {ratio(v.ratio)}: {v.reason}"

    def failures(self) -> Iterator[str]:
        yield from map(violation, self.benchmark.failed_checks)
        for verdict in self.benchmark.paired:
            if verdict.status == REGRESSED:
                yield f"{verdict.provider} {verdict.operation} regressed: {verdict.reason}"
        for result in self.benchmark.results:
            for error, _ in Counter(result.errors).most_common(1):
                share = f"{result.error_count} of {result.iterations} calls failed"
                yield f"{result.provider} {result.operation}: {share} ({error})"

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
        if not self.benchmark.is_skipped:
            path = workspace.benchmark_report(self.run.run_id)
            write_atomically(path, f"{self.report.to_json()}\n")
