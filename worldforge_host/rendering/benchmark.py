"""A benchmark in each format."""

from collections import Counter
from collections.abc import Iterator

from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.model.measurements import BenchmarkResult
from worldforge_host.projections.benchmark import Benchmark
from worldforge_host.projections.findings import overall
from worldforge_host.projections.paired import LEAST_EFFECT, PairedVerdict
from worldforge_host.rendering import gate as gates
from worldforge_host.rendering.difference_plots import Mark, ratio_plot
from worldforge_host.rendering.latency_plots import histogram, timeline
from worldforge_host.rendering.templating import render
from worldforge_host.rendering.text import csv_table
from worldforge_host.rendering.verdicts import Verdict, verdict_of_change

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


def verdict_of(benchmark: Benchmark) -> Verdict:
    detail = _calls_sentence(benchmark)
    if not benchmark.run.is_complete:
        planned = benchmark.run.header["iterations"] * len(benchmark.run.header["workloads"])
        why = f"This run is incomplete: {benchmark.run.why_incomplete}."
        return Verdict("unfinished", "Incomplete", f"{why} {detail} {planned:,} were planned.")
    if benchmark.is_skipped:
        return Verdict("neutral", "Skipped", f"No provider ran: {benchmark.skip_reason}.")
    gate = benchmark.gate and gates.verdict_of(benchmark.gate)
    if gate:
        detail = f"{gate.detail} {detail}"
    if benchmark.paired:
        detail = " ".join([*map(_paired_sentence, benchmark.paired), detail])
    if gate and gate.state == "failed":
        return gate._replace(detail=detail)
    if benchmark.without_success:
        failed = ", ".join(f"{r.provider} {r.operation}" for r in benchmark.without_success)
        return Verdict("error", "Not measured", f"Every call failed for {failed}. {detail}")
    if benchmark.paired:
        return verdict_of_change(overall(each.status for each in benchmark.paired), detail)
    if gate:
        return gate._replace(detail=detail)
    if benchmark.run.imported:
        return Verdict("neutral", "Imported", detail)
    headline = "Measured, with errors" if any(r.errors for r in benchmark.results) else "Measured"
    return Verdict("neutral", headline, f"{detail} No budget was given.")


def _calls_sentence(benchmark: Benchmark) -> str:
    calls = sum(result.iterations for result in benchmark.results)
    successes = sum(result.success_count for result in benchmark.results)
    failures = (
        f" The warmup() of {each['provider']} failed: {each['message']}."
        for each in benchmark.warmup_failures
    )
    return f"{successes:,} of {calls:,} calls succeeded.{''.join(failures)}"


def _paired_sentence(verdict: PairedVerdict) -> str:
    if verdict.ratio is None:
        return f"No pair of {verdict.operation} blocks could be timed."
    return (
        f"{verdict.operation} on {verdict.provider} takes {verdict.ratio:.3f} times as long as on "
        f"{verdict.baseline}."
    )


def as_dict(benchmark: Benchmark) -> JSONDict:
    provenance = benchmark.provenance
    report = {
        "claim_boundary": provenance.claim_boundary,
        "metric_semantics": provenance.metric_semantics,
        "complete": benchmark.run.is_complete,
        "run_metadata": benchmark.run_metadata,
        "results": benchmark.result_dicts,
        "provenance": provenance.to_dict(),
    }
    if "pairing" in benchmark.run.header:
        report["paired"] = [verdict._asdict() for verdict in benchmark.paired]
    if not benchmark.run.is_complete:
        unfinished = [{"provider": name, "operation": op} for name, op in benchmark.unfinished]
        report["incomplete"] = {"reason": benchmark.run.why_incomplete, "unfinished": unfinished}
    return report


def as_printed(benchmark: Benchmark, report_format: str) -> str | None:
    """Return what the command prints, where that is more or less than the report."""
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
        both = {"benchmark": as_dict(benchmark), "gate": gates.as_dict(gate, None)}
        return canonical_json(both | {"preset": preset} if preset else both)
    if gate and report_format == "markdown":
        return f"{as_markdown(benchmark)}\n\n{gates.as_markdown(gate, None)}"
    return gates.as_csv(gate) if gate and report_format == "csv" else None


def as_csv(benchmark: Benchmark) -> str:
    return csv_table(_CSV_HEADER, ([row.get(c) for c in _CSV_HEADER] for row in _rows(benchmark)))


def _rows(benchmark: Benchmark) -> Iterator[JSONDict]:
    for result in benchmark.results:
        row = result.to_dict()
        nested = {f"{k}_json": canonical_json(v) for k, v in row.items() if type(v) in (list, dict)}
        yield row | nested | {"complete": benchmark.run.is_complete}
    begun = {(result.provider, result.operation) for result in benchmark.results}
    for provider, operation in benchmark.unfinished:
        if (provider, operation) not in begun:  # A missing row would go unnoticed.
            yield {"provider": provider, "operation": operation, "complete": False}


def commonest_errors(result: BenchmarkResult) -> list[tuple[str, int]]:
    return Counter(result.errors).most_common(_MOST_ERRORS_SHOWN)


def as_markdown(benchmark: Benchmark) -> str:
    return _render("benchmark.md", benchmark)


def as_html(benchmark: Benchmark) -> str:
    marks = [
        Mark(each.operation, each.ratio, each.status, each.ratio_low, each.ratio_high)
        for each in benchmark.paired
        if each.ratio
    ]
    plots = {
        "histogram": histogram,
        "timeline": timeline,
        "ratios": ratio_plot(marks, LEAST_EFFECT),
    }
    return _render("benchmark.html", benchmark, **plots)


def as_junit(benchmark: Benchmark) -> str:
    return _render("benchmark.xml", benchmark)


def _render(template: str, benchmark: Benchmark, **helpers: object) -> str:
    return render(
        template,
        benchmark=benchmark,
        gate=benchmark.gate,
        provenance=benchmark.provenance,
        verdict=verdict_of(benchmark),
        commonest_errors=commonest_errors,
        **helpers,
    )
