"""Reads a benchmark run from the log: its results, settings, gate and provenance."""

from collections import defaultdict
from functools import cached_property

from event_store import OmittedBlobError, StoredRun
from worldforge_host.benchmark.budgets import BenchmarkBudget, BenchmarkResult
from worldforge_host.benchmark.gate import BenchmarkGateReport
from worldforge_host.benchmark.measurements import imported_measurement, measurements_of
from worldforge_host.benchmark.summary import BenchmarkOutline
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.provenance import Provenance, budget_reference, input_mappings_of


class Benchmark(BenchmarkOutline):
    """A benchmark run, with the latencies of its calls."""

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(stored)
        self.measurements = (
            list(map(imported_measurement, self.stated_results))
            if self.run.imported
            else measurements_of(stored)
        )
        self.results = [measurement.result for measurement in self.measurements]
        # An imported report's results are kept verbatim, so that their digest is unchanged.
        self.result_dicts = self.stated_results or [result.to_dict() for result in self.results]
        self.preset_name = str(self.header.preset["name"]) if self.header.preset else None
        self._input_mappings = input_mappings_of(stored)
        try:
            self._inputs = stored.document(stored.start, "inputs")
            self._input_digest: str | None = digest_json(self._inputs)
        except OmittedBlobError:
            self._inputs = {"$omitted": stored.start.blobs()["inputs"]}
            self._input_digest = self.header.input_digest

    @property
    def unfinished(self) -> list[tuple[str, str]]:
        """The providers and operations that did not get all their calls."""
        made = {workload: tally["calls"] for workload, tally in self.tallies.items()}
        planned = self.header.workload_keys
        return [workload for workload in planned if made.get(workload, 0) < self.header.iterations]

    @property
    def without_success(self) -> list[BenchmarkResult]:
        return [one for one in self.results if (one.provider, one.operation) in self.unmeasured]

    @cached_property
    def gate(self) -> BenchmarkGateReport | None:
        if not self.header.has_gate:
            return None
        budgets = [BenchmarkBudget(**entry) for entry in self.header.budgets]
        return BenchmarkGateReport(budgets, self.checks, self.provenance)

    @cached_property
    def run_metadata(self) -> JSONDict:
        header = self.header
        selected = defaultdict(list)
        for provider, operation in header.workloads:
            selected[provider].append(operation)
        if_any = {
            "num_envs": header.num_envs,
            "input_file": header.input_file,
            "budget_file": header.budget_file,
            "preset": header.preset,
            "pairing": header.pairing and to_stored(header.pairing),
            "skipped": self.skips,
            "warmup_failures": self.warmup_failures,
        }
        return {
            "providers": list(selected),
            "selected_operations": dict(selected),
            "inputs": self._inputs,
            "requested_operations": header.requested_operations,
            "iterations": header.iterations,
            "concurrency": header.concurrency,
            "warmup": header.warmup,
            **{name: value for name, value in if_any.items() if value},
        }

    @cached_property
    def provenance(self) -> Provenance:
        header = self.header
        return Provenance.of(
            self.run,
            suite_id="benchmark",
            capabilities=sorted({operation for _, operation in header.workloads}),
            input_digest=self._input_digest,
            result_digest=digest_json(self.result_dicts),
            event_count=sum(result.event_count for result in self.results),
            budget_file=budget_reference(header.budget_file),
            input_mappings=self._input_mappings,
            notes=self.preset_name and f"benchmark preset: {self.preset_name}",
            suite_version=header.suite_version,
            claim_boundary=header.claim_boundary,
            metric_semantics=header.metric_semantics,
        )
