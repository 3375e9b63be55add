"""A benchmark run as values: results, what was asked for, the gate and the provenance."""

from collections import defaultdict
from functools import cached_property

import attrs

from event_store import OmittedBlobError, StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.json_values import JSONDict, digest_json
from worldforge_host.model.measurements import BenchmarkResult
from worldforge_host.projections.blocks import blocks_of
from worldforge_host.projections.gate import Gate, project_gate
from worldforge_host.projections.measurements import Measurement, measure, stated
from worldforge_host.projections.paired import PairedVerdict, paired_verdicts
from worldforge_host.projections.provenance import Provenance, budget_reference
from worldforge_host.projections.runs import RunInfo

_OMITTED = "$omitted"


@attrs.frozen(slots=False)
class Benchmark:
    run: RunInfo
    measurements: list[Measurement]
    inputs: JSONDict
    skips: list[JSONDict]
    warmup_failures: list[JSONDict]
    gate: Gate | None
    paired: list[PairedVerdict]
    # An imported report's results stay as it had them, so that their digest does too.
    stated_results: list[JSONDict]

    @cached_property
    def results(self) -> list[BenchmarkResult]:
        return [each.result for each in self.measurements]

    @cached_property
    def result_dicts(self) -> list[JSONDict]:
        return self.stated_results or [result.to_dict() for result in self.results]

    @property
    def has_regressed(self) -> bool:
        return any(verdict.status == "regressed" for verdict in self.paired)

    @property
    def preset_name(self) -> str | None:
        preset = self.run.header["preset"]
        return str(preset["name"]) if preset else None

    @property
    def is_skipped(self) -> bool:
        return not self.run.header["workloads"]

    @property
    def skip_reason(self) -> str:
        return "; ".join(skip["reason"] for skip in self.skips)

    @property
    def unfinished(self) -> list[tuple[str, str]]:
        """The providers and operations that did not get all their calls."""
        made = {(each.provider, each.operation): each.iterations for each in self.results}
        planned = map(tuple, self.run.header["workloads"])
        return [each for each in planned if made.get(each, 0) < self.run.header["iterations"]]

    @property
    def without_success(self) -> list[BenchmarkResult]:
        return [each for each in self.results if each.error_count and not each.success_count]

    @cached_property
    def run_metadata(self) -> JSONDict:
        header = self.run.header
        selected = defaultdict(list)
        for provider, operation in header["workloads"]:
            selected[provider].append(operation)
        always = ("requested_operations", "iterations", "concurrency", "warmup")
        if_any = ("input_file", "budget_file", "preset", "pairing")
        return {
            "providers": list(selected),
            "selected_operations": dict(selected),
            "inputs": self.inputs,
            **{name: header[name] for name in always},
            **{name: header[name] for name in if_any if header.get(name)},
            **({"skipped": self.skips} if self.skips else {}),
            **({"warmup_failures": self.warmup_failures} if self.warmup_failures else {}),
        }

    @cached_property
    def provenance(self) -> Provenance:
        header = self.run.header
        return Provenance.of(
            self.run,
            suite_id="benchmark",
            capabilities=sorted({operation for _, operation in header["workloads"]}),
            input_digest=header["input_digest"]
            if _OMITTED in self.inputs
            else digest_json(self.inputs),
            result_digest=digest_json(self.result_dicts),
            event_count=sum(result.event_count for result in self.results),
            budget_file=budget_reference(header),
            notes=self.preset_name and f"benchmark preset: {self.preset_name}",
            **{key: header[key] for key in ("suite_version", "claim_boundary", "metric_semantics")},
        )


def project_benchmark(run: StoredRun) -> Benchmark:
    info = RunInfo.of(run)
    skips = [
        {"provider": event.provider, "reason_code": event.phase, "reason": event.data()["reason"]}
        for event in run.events_of(kinds.BENCHMARK_SKIPPED)
    ]
    has_gate = info.header["budgets"] and info.header["workloads"]
    gate = project_gate(run, info) if has_gate else None
    results = [event.data()["result"] for event in run.events_of(kinds.BENCHMARK_RESULT)]
    measurements = list(map(stated, results)) if info.imported else measurements_of(run)
    return Benchmark(
        info,
        measurements,
        _inputs(run),
        skips,
        _warmup_failures(run),
        gate,
        paired_verdicts(run),
        results,
    )


def _warmup_failures(run: StoredRun) -> list[JSONDict]:
    columns = "provider, json_extract(payload, '$.message')"
    notes = run.select_of(
        kinds.PROVIDER_NOTE, columns, "operation = 'warmup' AND phase = 'failure'"
    )
    return [{"provider": provider, "message": message} for provider, message in notes]


def _inputs(run: StoredRun) -> JSONDict:
    try:
        inputs: JSONDict = run.document(run.start, "inputs")
    except OmittedBlobError:
        return {_OMITTED: run.start.data()["blobs"]["inputs"]}
    return inputs


def measurements_of(run: StoredRun) -> list[Measurement]:
    header = run.start.data()
    by_workload = defaultdict(list)
    for block in blocks_of(run):
        by_workload[block.workload].append(block)
    begun = [each for each in map(tuple, header["workloads"]) if each in by_workload]
    return [measure(by_workload[each], header["concurrency"]) for each in begun]
