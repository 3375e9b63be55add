"""A benchmark in each format."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from worldforge_host.benchmark import plots
from worldforge_host.benchmark.gate import gate_findings
from worldforge_host.benchmark.projection import Benchmark
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import PairedVerdict
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_table

# New columns go at the end, so that 0.5's keep their positions.
_CSV_HEADER = (
    *("provider", "operation", "iterations", "concurrency"),
    *("success_count", "error_count", "retry_count", "total_time_ms"),
    *("average_latency_ms", "min_latency_ms", "max_latency_ms", "p50_latency_ms", "p95_latency_ms"),
    *("throughput_per_second", "operation_metrics_json", "errors_json"),
    *("p99_latency_ms", "stddev_latency_ms", "first_call_latency_ms"),
    *("p50_interval_low_ms", "p50_interval_high_ms", "too_few_samples_json", "complete"),
)
_MOST_ERRORS_SHOWN = 5


def as_dict(benchmark: Benchmark) -> JSONDict:
    provenance = benchmark.provenance
    report: JSONDict = {
        "claim_boundary": provenance.claim_boundary,
        "metric_semantics": provenance.metric_semantics,
        "complete": benchmark.run.is_complete,
        "run_metadata": benchmark.run_metadata,
        "results": benchmark.result_dicts,
        "provenance": provenance.to_dict(),
    }
    if benchmark.header.pairing:
        report["paired"] = list(map(_paired_dict, benchmark.paired))
    if not benchmark.run.is_complete:
        unfinished = [{"provider": name, "operation": op} for name, op in benchmark.unfinished]
        report["incomplete"] = {"reason": benchmark.run.why_incomplete, "unfinished": unfinished}
    return report


def _paired_dict(verdict: PairedVerdict) -> JSONDict:
    values = to_stored(verdict)
    return {("status" if key == "phase" else key): value for key, value in values.items()}


def as_printed(benchmark: Benchmark, report_format: str) -> str | None:
    """Return the command's output if it differs from the plain report, or else `None`."""
    gate, preset = benchmark.gate, benchmark.preset_name
    if benchmark.is_skipped and report_format == "json":
        return canonical_json(
            {
                "preset": preset,
                "status": "skipped",
                "reason": benchmark.skip_reason,
                "skipped": benchmark.skips,
                "run_id": benchmark.run.run_id,
            }
        )
    if gate and report_format == "json":
        both = {"benchmark": as_dict(benchmark), "gate": gate_findings(gate)}
        return canonical_json(both | {"preset": preset} if preset else both)
    if gate and report_format == "markdown":
        return f"{as_page(benchmark, 'md')}\n\n{render('gate.md', gate=gate, provenance=None)}"
    return gate.to_csv() if gate and report_format == "csv" else None


def as_csv(benchmark: Benchmark) -> str:
    return csv_table(_CSV_HEADER, ([row.get(c) for c in _CSV_HEADER] for row in _rows(benchmark)))


def _rows(benchmark: Benchmark) -> Iterator[JSONDict]:
    for result in benchmark.results:
        row = result.to_dict()
        nested = {f"{k}_json": canonical_json(v) for k, v in row.items() if type(v) in (list, dict)}
        yield row | nested | {"complete": benchmark.run.is_complete}
    for provider, operation in benchmark.unfinished:
        if (provider, operation) not in benchmark.tallies:  # A missing row would go unnoticed.
            yield {"provider": provider, "operation": operation, "complete": False}


def as_page(benchmark: Benchmark, suffix: Literal["md", "html", "xml"]) -> str:
    return render(
        f"benchmark.{suffix}",
        benchmark=benchmark,
        gate=benchmark.gate,
        provenance=benchmark.provenance,
        verdict=benchmark.verdict,
        commonest_errors=lambda result: Counter(result.errors).most_common(_MOST_ERRORS_SHOWN),
        plots=plots,
    )
