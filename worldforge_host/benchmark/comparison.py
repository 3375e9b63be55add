"""Judging one benchmark result against another from a separate run.

On a shared machine the medians of identical runs differ by up to 1.8 times. A test on the samples
of two runs takes that drift for a change, so timing is judged by a plain, wide tolerance instead.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import ClassVar, Self

from worldforge_host.benchmark.budgets import BenchmarkResult
from worldforge_host.benchmark.projection import Benchmark
from worldforge_host.benchmark.report import BenchmarkReplay
from worldforge_host.compare.compared import ComparedRun
from worldforge_host.compare.findings import (
    MetricDelta,
    ResultFinding,
    delta_of,
    difference,
    overall,
)
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.log.events import BudgetVerdict
from worldforge_host.log.headers import BenchmarkHeader, Citation
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, REGRESSED, UNCHANGED
from worldforge_host.reports.plots import DifferencePlot, Mark, ratio_plot
from worldforge_host.reports.provenance import Provenance

SAMPLES_FOR_A_MEDIAN = 10
SAMPLES_FOR_A_TAIL = 200

# Errors that differ only in a request's id, an address or a count are one kind.
_VARYING = re.compile(r"\w*\d\w*")

_COUNTS = ("success_count", "error_count", "retry_count")


class ComparedBenchmark(ComparedRun[BenchmarkReplay]):
    csv_columns = (
        *("capability", "operation", "fixture_digest", "suite_version", "budget_ref"),
        *("budget_passed", "iterations", *_COUNTS),
        *("average_latency_ms", "delta_average_latency_ms", "p95_latency_ms"),
        *("throughput_per_second", "event_count"),
    )
    shown_columns: ClassVar = {
        "operation": "operation",
        "success_count": "succeeded",
        "error_count": "errors",
        "retry_count": "retries",
        "average_latency_ms": "mean ms",
        "delta_average_latency_ms": "delta ms",
        "p95_latency_ms": "p95 ms",
        "throughput_per_second": "per second",
        "budget_passed": "within budget",
        "event_count": "events",
    }
    plot_caption = "Median latency over the baseline's. To the right is slower."
    advice = (
        "Separate runs cannot show a smaller change of speed. To measure one, run both providers "
        "at once: wf benchmark --provider old=P --provider new=P --paired."
    )

    @property
    def benchmark(self) -> Benchmark:
        return self.replay.benchmark

    @property
    def header(self) -> BenchmarkHeader:
        return self.benchmark.header

    @property
    def provenance(self) -> Provenance:
        return self.benchmark.provenance

    @property
    def operations(self) -> list[str]:
        return list(dict.fromkeys(operation for _, operation in self.header.workloads))

    @property
    def settings(self) -> Mapping[str, object]:
        return {"iterations": self.header.iterations, "warmup": self.header.warmup}

    @property
    def work(self) -> Mapping[str, object]:
        budget = _digest(self.header.budget_file)
        return {**super().work, "budget content": budget, "concurrency": self.header.concurrency}

    @classmethod
    def allowed_differences(cls, runs: Sequence[Self]) -> list[str]:
        """Two files that are laid out differently may still hold the same limits."""
        limits = [run.header.budgets for run in runs if run.header.budget_file]
        return ["budget content"] if all(limits) and len(set(map(digest_json, limits))) == 1 else []

    @property
    def fixture_digest(self) -> str | None:
        return _digest(self.header.input_file) or self.provenance.input_digest

    @property
    def budget_ref(self) -> str | None:
        cited = self.header.budget_file
        return f"{cited['path']}#{_digest(cited)}" if cited else None

    @property
    def violations(self) -> list[BudgetVerdict]:
        return self.benchmark.failed_checks

    @property
    def failure_count(self) -> int:
        return len({(r.operation, error) for r in self.benchmark.results for error in r.errors})

    @property
    def missing_evidence(self) -> list[str]:
        return super().missing_evidence + (["budget_status"] if self.budget_passed is None else [])

    @property
    def gaps(self) -> list[str]:
        return super().gaps or [
            f"in run {self.run.run_id}, every {operation} call to {provider!r} failed"
            for provider, operation in self.benchmark.unmeasured
        ]

    def results_key(self) -> object:
        return list(map(attrgetter("provider", "operation", *_COUNTS), self.benchmark.results))

    def rows(self, baseline: Self) -> Iterator[JSONDict]:
        names = ("provider", "operation", "iterations", *_COUNTS, "event_count")
        figures = ("average_latency_ms", "p95_latency_ms", "throughput_per_second")
        for old, new in self._paired_results(baseline):
            yield {
                **self.shared_columns(),
                **{name: getattr(new, name) for name in (*names, *figures)},
                "budget_ref": self.budget_ref,
                "budget_passed": self.budget_passed,
                "delta_average_latency_ms": difference(
                    old.average_latency_ms if old else None, new.average_latency_ms
                ),
            }

    def findings(self, baseline: Self, tolerance: float) -> Iterator[ResultFinding]:
        return (judge_result(*pair, tolerance) for pair in self._paired_results(baseline))

    @staticmethod
    def plot(findings: Sequence[ResultFinding], tolerance: float | None) -> DifferencePlot | None:
        marks = [
            Mark(found.label, median.candidate / median.baseline, found.status and median.status)
            for found in findings
            for median in found.deltas[:1]
            if median.baseline and median.candidate
        ]
        return ratio_plot(marks, tolerance)

    def _paired_results(
        self, baseline: Self
    ) -> Iterator[tuple[BenchmarkResult | None, BenchmarkResult]]:
        known = {(old.provider, old.operation): old for old in baseline.benchmark.results}
        counterparts = self.counterparts(baseline)
        for result in self.benchmark.results:
            yield known.get((counterparts[result.provider] or "", result.operation)), result

    def _provenance_refs(self) -> list[str]:
        files = [f"{file.kind}:{file.path}#{file.sha256}" for file in self.header.cited_files()]
        return files + super()._provenance_refs()


def _digest(cited: Citation | None) -> str | None:
    return f"sha256:{cited['sha256']}" if cited else None


def judge_result(
    old: BenchmarkResult | None, new: BenchmarkResult, tolerance: float
) -> ResultFinding:
    about = {"provider": new.provider, "operation": new.operation}
    if old is None or not old.iterations or not new.iterations:
        return ResultFinding(about, None, INCONCLUSIVE, "one of the runs made no such call")
    timing = _timing_deltas(old, new, tolerance)
    appeared, vanished = _errors_only_in(new, old), _errors_only_in(old, new)
    errors, retries, successes = (
        _count_delta(metric, old, new) for metric in ("error_count", "retry_count", "success_count")
    )
    if errors.status == REGRESSED:
        appeared = appeared or _errors_only_in(new, None)
    status = (
        REGRESSED if appeared else overall(delta.status for delta in (*timing, errors, retries))
    )
    if appeared or status == errors.status != UNCHANGED:
        reason = (
            f"{new.error_count} of {new.iterations} calls failed, "
            f"against {old.error_count} of {old.iterations}"
        ) + (", and in a new way" if appeared and errors.status != REGRESSED else "")
    else:
        reason = _timing_reason(timing, min(old.success_count, new.success_count), tolerance)
    deltas = [*timing, errors, retries, successes]
    return ResultFinding(about, old.provider, status, reason, deltas, appeared, vanished)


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
    status = overall(delta.status for delta in timing)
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
