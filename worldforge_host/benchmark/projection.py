"""Reads a benchmark run from the log: its results, settings, gate and provenance."""

from collections import defaultdict
from functools import cached_property

import attrs

from event_store import OmittedBlobError, StoredRun
from worldforge_host.benchmark.budgets import BenchmarkResult
from worldforge_host.benchmark.gate import Gate
from worldforge_host.benchmark.measurements import Measurement, imported_measurement, measure
from worldforge_host.benchmark.summary import warmup_failures
from worldforge_host.benchmark.tallies import blocks_by_workload
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import BenchmarkSkipped, PairedVerdict, StatedResult
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.runs import RunInfo, header_of, info_of
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.provenance import Provenance, budget_reference, input_mappings_of

_OMITTED = "$omitted"


@attrs.frozen(slots=False)
class Benchmark:
    run: RunInfo[BenchmarkHeader]
    verdict: Verdict
    measurements: list[Measurement]
    inputs: JSONDict
    skips: list[JSONDict]
    warmup_failures: list[JSONDict]
    gate: Gate | None
    paired: list[PairedVerdict]
    # An imported report's results, kept verbatim so that their digest is unchanged.
    stated_results: list[JSONDict]
    input_mappings: list[JSONDict]

    @cached_property
    def results(self) -> list[BenchmarkResult]:
        return [measurement.result for measurement in self.measurements]

    @cached_property
    def result_dicts(self) -> list[JSONDict]:
        return self.stated_results or [result.to_dict() for result in self.results]

    @property
    def preset_name(self) -> str | None:
        preset = self.run.header.preset
        return str(preset["name"]) if preset else None

    @property
    def is_skipped(self) -> bool:
        return not self.run.header.workloads

    @property
    def skip_reason(self) -> str:
        return "; ".join(skip["reason"] for skip in self.skips)

    @property
    def unfinished(self) -> list[tuple[str, str]]:
        """The providers and operations that did not get all their calls."""
        made = {(result.provider, result.operation): result.iterations for result in self.results}
        planned = self.run.header.workload_keys
        return [
            workload for workload in planned if made.get(workload, 0) < self.run.header.iterations
        ]

    @property
    def without_success(self) -> list[BenchmarkResult]:
        return [
            result for result in self.results if result.error_count and not result.success_count
        ]

    @cached_property
    def run_metadata(self) -> JSONDict:
        header = self.run.header
        selected = defaultdict(list)
        for provider, operation in header.workloads:
            selected[provider].append(operation)
        if_any = {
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
            "inputs": self.inputs,
            "requested_operations": header.requested_operations,
            "iterations": header.iterations,
            "concurrency": header.concurrency,
            **({"num_envs": header.num_envs} if header.num_envs else {}),
            "warmup": header.warmup,
            **{name: value for name, value in if_any.items() if value},
        }

    @cached_property
    def provenance(self) -> Provenance:
        header = self.run.header
        return Provenance.of(
            self.run,
            suite_id="benchmark",
            capabilities=sorted({operation for _, operation in header.workloads}),
            input_digest=header.input_digest
            if _OMITTED in self.inputs
            else digest_json(self.inputs),
            result_digest=digest_json(self.result_dicts),
            event_count=sum(result.event_count for result in self.results),
            budget_file=budget_reference(header.budget_file),
            input_mappings=self.input_mappings,
            notes=self.preset_name and f"benchmark preset: {self.preset_name}",
            suite_version=header.suite_version,
            claim_boundary=header.claim_boundary,
            metric_semantics=header.metric_semantics,
        )


def project_benchmark(run: StoredRun, verdict: Verdict) -> Benchmark:
    info = info_of(run, BenchmarkHeader)
    skips = [
        {"provider": skip.provider, "reason_code": skip.phase, "reason": skip.reason}
        for skip in BenchmarkSkipped.all_in(run)
    ]
    results = [event.result for event in StatedResult.all_in(run)]
    return Benchmark(
        info,
        verdict,
        list(map(imported_measurement, results)) if info.imported else measurements_of(run),
        _inputs(run),
        skips,
        warmup_failures(run),
        Gate.of(run, info) if info.header.has_gate else None,
        list(PairedVerdict.all_in(run)),
        results,
        input_mappings_of(run),
    )


def _inputs(run: StoredRun) -> JSONDict:
    try:
        inputs: JSONDict = run.document(run.start, "inputs")
    except OmittedBlobError:
        return {_OMITTED: run.start.blobs()["inputs"]}
    return inputs


def measurements_of(run: StoredRun) -> list[Measurement]:
    header = header_of(run, BenchmarkHeader)
    by_workload = blocks_by_workload(run, header)
    return [measure(blocks, header.concurrency) for blocks in by_workload.values()]
