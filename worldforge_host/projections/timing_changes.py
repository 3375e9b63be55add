"""Judging one benchmark result against another from a separate run.

On a shared machine the medians of identical runs differ by up to 1.8 times. A test on the samples
of two runs takes that drift for a change, so timing is judged by a plain, wide tolerance instead.
"""

import re

from worldforge_host.model.measurements import BenchmarkResult
from worldforge_host.projections.findings import (
    IMPROVED,
    INCONCLUSIVE,
    REGRESSED,
    UNCHANGED,
    Finding,
    MetricDelta,
    delta_of,
    overall,
)

DEFAULT_TOLERANCE = 2.0
SAMPLES_FOR_A_MEDIAN = 10
SAMPLES_FOR_A_TAIL = 200

# Errors that differ only in a request's id, an address or a count are one kind.
_VARYING = re.compile(r"\w*\d\w*")


def judge_result(old: BenchmarkResult | None, new: BenchmarkResult, tolerance: float) -> Finding:
    about = {"provider": new.provider, "operation": new.operation}
    if old is None or not old.iterations or not new.iterations:
        return Finding(about, None, INCONCLUSIVE, "one of the runs made no such call")
    timing = _timing_deltas(old, new, tolerance)
    appeared, vanished = _errors_only_in(new, old), _errors_only_in(old, new)
    errors, retries, successes = (
        _count_delta(metric, old, new) for metric in ("error_count", "retry_count", "success_count")
    )
    if errors.status == REGRESSED:
        appeared = appeared or _errors_only_in(new, None)
    status = REGRESSED if appeared else overall(each.status for each in (*timing, errors, retries))
    if appeared or status == errors.status != UNCHANGED:
        reason = (
            f"{new.error_count} of {new.iterations} calls failed, "
            f"against {old.error_count} of {old.iterations}"
        ) + (", and in a new way" if appeared and errors.status != REGRESSED else "")
    else:
        reason = _timing_reason(timing, min(old.success_count, new.success_count), tolerance)
    deltas = [*timing, errors, retries, successes]
    return Finding(about, old.provider, status, reason, deltas, appeared, vanished)


def _timing_deltas(
    old: BenchmarkResult, new: BenchmarkResult, tolerance: float
) -> list[MetricDelta]:
    samples = min(old.success_count, new.success_count)

    def judged(metric: str, supported: list[str]) -> MetricDelta:
        before, after = getattr(old, metric), getattr(new, metric)
        is_beyond = before and after and max(before / after, after / before) > tolerance
        return delta_of(
            metric,
            before,
            after,
            higher_is_better=metric == "throughput_per_second",
            supported=supported if is_beyond else [],
        )

    either = [REGRESSED, IMPROVED]
    median = judged("p50_latency_ms", either if samples >= SAMPLES_FOR_A_MEDIAN else [])
    # One stalled call can double a mean or halve a throughput, so those only follow the median.
    return [
        median,
        judged("average_latency_ms", [median.status]),
        judged("p95_latency_ms", either if samples >= SAMPLES_FOR_A_TAIL else [median.status]),
        judged("throughput_per_second", [median.status]),
    ]


def _count_delta(metric: str, old: BenchmarkResult, new: BenchmarkResult) -> MetricDelta:
    """Judge by rate, as the runs may differ in length. A retry that ends well is no failure."""
    before, after = getattr(old, metric), getattr(new, metric)
    by_rate = delta_of(
        metric,
        before / old.iterations,
        after / new.iterations,
        higher_is_better=metric == "success_count",
        supported=() if metric == "retry_count" else (REGRESSED, IMPROVED),
    )
    return by_rate._replace(baseline=before, candidate=after)


def _errors_only_in(result: BenchmarkResult, other: BenchmarkResult | None) -> list[str]:
    known = {_VARYING.sub("#", error) for error in set(other.errors)} if other else set()
    kinds = {_VARYING.sub("#", error): error for error in sorted(set(result.errors), reverse=True)}
    return sorted(f"benchmark:{result.operation}:{kinds[kind]}" for kind in kinds.keys() - known)


def _timing_reason(timing: list[MetricDelta], samples: int, tolerance: float) -> str:
    status = overall(each.status for each in timing)
    if status == UNCHANGED:
        return "the timings are equal" if samples else "no call succeeded in either run"
    decisive = (
        timing[0] if status == INCONCLUSIVE else next(d for d in timing if d.status == status)
    )
    if not decisive.baseline or not decisive.candidate:
        return "one of the runs has no timing"
    name = "median" if decisive is timing[0] else "p95"
    ratio = f"the {name} is {decisive.candidate / decisive.baseline:.2f} times the baseline's"
    if samples < SAMPLES_FOR_A_MEDIAN:
        return f"{ratio}, but a verdict needs {SAMPLES_FOR_A_MEDIAN} samples, not {samples}"
    side = "within" if status == INCONCLUSIVE else "beyond"
    return f"{ratio}, {side} the tolerance of {tolerance:g}"
