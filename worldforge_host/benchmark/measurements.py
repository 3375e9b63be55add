"""Computes the result of one provider and operation from its logged calls."""

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from event_store import StoredRun
from worldforge_host.benchmark.budgets import BenchmarkResult
from worldforge_host.benchmark.tallies import CallBlock, blocks_by_workload, counted_notes
from worldforge_host.compare.statistics import binomial_critical_value
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.runs import header_of

_FAILURE_COLUMNS = (
    "duration_ms, json_extract(payload, '$.error_type'), json_extract(payload, '$.message')"
)

Floats = NDArray[np.float64]
# A percentile needs one sample beyond it. A 95 % confidence interval for the median needs six
# samples.
_SAMPLES_NEEDED = {"p50_interval": 6, "p95_latency_ms": 20, "p99_latency_ms": 100}
_PERCENTILES = {"p50_latency_ms": 0.5, "p95_latency_ms": 0.95, "p99_latency_ms": 0.99}


class Measurement(NamedTuple):
    """A result and its `series`: each counted call's latency in log order, NaN for a failure."""

    result: BenchmarkResult
    series: Floats


def measurements_of(run: StoredRun) -> list[Measurement]:
    concurrency = header_of(run, BenchmarkHeader).concurrency
    return [_measure(blocks, concurrency) for blocks in blocks_by_workload(run).values()]


def _measure(blocks: Sequence[CallBlock], concurrency: int) -> Measurement:
    """Pool the blocks of one provider and operation."""
    provider, operation = blocks[0].start.provider, blocks[0].start.operation
    series = series_of(blocks)
    latencies = series[~np.isnan(series)]
    # By operation: the calls, and the provider's own events, which may name other operations.
    phases = defaultdict(Counter, {operation: Counter(success=len(latencies))})
    durations = defaultdict(lambda: array("d"), {operation: array("d", latencies.tobytes())})

    def count(name: str, phase: str, duration_ms: float | None) -> None:
        phases[name][phase] += 1
        if duration_ms is not None:
            durations[name].append(duration_ms)

    errors = []
    for block in blocks:
        for note in counted_notes(block):
            count(*note)
        if len(latencies) < len(series):
            failed = f"{block.counted_calls} AND phase <> 'success'"
            for duration_ms, *words in block.run.select(_FAILURE_COLUMNS, failed):
                count(operation, "failure", duration_ms)
                errors.append(sys.intern(": ".join(filter(None, words))))
    total_ms = math.fsum(_wall_time_ms(block) for block in blocks)
    events = [
        {"provider": provider, "operation": name, **_event_figures(phases[name], durations[name])}
        for name in sorted(phases)
    ]
    result = BenchmarkResult(
        provider=provider,
        operation=operation,
        iterations=len(series),
        concurrency=concurrency,
        success_count=len(latencies),
        error_count=len(errors),
        retry_count=sum(counts["retry"] for counts in phases.values()),
        total_time_ms=total_ms,
        throughput_per_second=len(latencies) / total_ms * 1000 if total_ms else 0.0,
        operation_metrics={"provider": provider, "operation": operation, "events": events},
        errors=errors,
        first_call_latency_ms=_first_call_ms(blocks[0]),
        **latency_figures(latencies),
    )
    return Measurement(result, series)


def _event_figures(phases: Counter[str], durations: Sequence[float]) -> JSONDict:
    total = math.fsum(durations)
    return {
        "request_count": phases.total(),
        "error_count": phases["failure"],
        "retry_count": phases["retry"],
        "latency": {
            "sample_count": len(durations),
            "total_ms": total,
            "average_ms": total / len(durations) if durations else None,
            "min_ms": min(durations, default=None),
            "max_ms": max(durations, default=None),
        },
    }


def series_of(blocks: Sequence[CallBlock]) -> Floats:
    column = "iif(phase = 'success', duration_ms, -1)"
    rows = chain.from_iterable(block.run.select(column, block.counted_calls) for block in blocks)
    series = np.fromiter(chain.from_iterable(rows), np.float64)
    series[series < 0] = np.nan
    return series


def _first_call_ms(block: CallBlock) -> float | None:
    if block.finish:
        return block.finish.first_call_ms
    first = block.run.select("iif(phase = 'success', duration_ms, NULL)", block.calls).fetchone()
    return first[0] if first else None


def _wall_time_ms(block: CallBlock) -> float:
    if block.finish:
        return block.finish.duration_ms
    # The block did not finish, so take the time from its first and last call.
    first = block.run.select("created_at, duration_ms", block.counted_calls).fetchone()
    if first is None:
        return 0.0
    (last,) = block.run.select("max(created_at)", block.counted_calls).fetchone()
    between = datetime.fromisoformat(last) - datetime.fromisoformat(first[0])
    return max(0.0, between.total_seconds() * 1000) + float(first[1] or 0)


def imported_measurement(result: JSONDict) -> Measurement:
    """Return the measurement for an imported report's result, which has no calls."""
    known = {name: result[name] for name in attrs.fields_dict(BenchmarkResult) if name in result}
    known.setdefault("too_few_samples", unsupported_figures(result["success_count"]))
    return Measurement(BenchmarkResult(**known), np.empty(0))


def latency_figures(latencies: Floats) -> dict[str, Any]:
    """Return the latency fields of a `BenchmarkResult`."""
    ordered, count = np.sort(latencies), len(latencies)
    # fsum is exact, so a replay has the same digits whatever numpy's build or the processor.
    mean = math.fsum(ordered) / count if count else None
    spread = None
    if mean is not None and count > 1:
        spread = math.sqrt(math.fsum(np.square(ordered - mean)) / (count - 1))
    low, high = median_interval(ordered) or (None, None)
    return {
        "average_latency_ms": mean,
        "min_latency_ms": percentile(ordered, 0),
        "max_latency_ms": percentile(ordered, 1),
        **{name: percentile(ordered, share) for name, share in _PERCENTILES.items()},
        "stddev_latency_ms": spread,
        "p50_interval_low_ms": low,
        "p50_interval_high_ms": high,
        "too_few_samples": unsupported_figures(count),
    }


def unsupported_figures(count: int) -> list[str]:
    return [name for name, needed in _SAMPLES_NEEDED.items() if count < needed]


def percentile(ordered: Floats, share: float) -> float | None:
    if not len(ordered):
        return None
    position = share * (len(ordered) - 1)
    below, above = float(ordered[math.floor(position)]), float(ordered[math.ceil(position)])
    return below + (above - below) * (position % 1)


def median_interval(ordered: Floats) -> tuple[float, float] | None:
    """Return the two order statistics that hold the median with at least 95 % confidence."""
    rank = binomial_critical_value(len(ordered), 0.025)
    return None if rank < 0 else (float(ordered[rank]), float(ordered[-1 - rank]))
