"""Runs side by side: the work that they share, and one row for each of their results."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import attrs

from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.measurements import BenchmarkResult
from worldforge_host.model.outcomes import ProviderSummary
from worldforge_host.projections.benchmark import Benchmark
from worldforge_host.projections.compared import ComparedRun, check_comparable
from worldforge_host.projections.demo import Demo
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.findings import difference

T = TypeVar("T")

CLAIM_BOUNDARY = (
    "This comparison holds for these runs, on their inputs and machines. It ranks no provider, and "
    "says nothing of physical fidelity, media quality, safety or performance on a real robot."
)
METRIC_SEMANTICS = (
    "The first run is the baseline, and a delta is the later value minus the baseline's. A result "
    "is held against the same provider in the baseline or, without one, against its first."
)


@attrs.frozen
class Comparison:
    runs: Sequence[ComparedRun]

    def __attrs_post_init__(self) -> None:
        check_comparable(self.runs)

    @property
    def kind(self) -> str:
        return str(self.runs[0].manifest["kind"])

    @property
    def context(self) -> JSONDict:
        described = [each.description for each in self.runs]
        lists = ("providers", "capabilities", "operations", "missing_evidence")
        shared = ("fixture_digest", "suite_version")
        return {
            "kind": self.kind,
            **{key: sorted({item for each in described for item in each[key]}) for key in lists},
            **{key: next(filter(None, (each[key] for each in described)), None) for key in shared},
            "budget_refs": sorted({each.budget_ref for each in self.runs if each.budget_ref}),
        }

    def rows_of(self, compared: ComparedRun) -> Iterator[JSONDict]:
        baseline, subject = self.runs[0].subject, compared.subject
        if isinstance(baseline, Benchmark) and isinstance(subject, Benchmark):
            rows = [_result_row(compared, *pair) for pair in paired_results(baseline, subject)]
        elif isinstance(baseline, Evaluation) and isinstance(subject, Evaluation):
            rows = [_summary_row(compared, *pair) for pair in paired_summaries(baseline, subject)]
        else:
            assert isinstance(subject, Demo)
            rows = [_demo_row(compared, subject)]
        return ({"run_id": compared.run.run_id, **row} for row in rows)


def paired_results(
    baseline: Benchmark, candidate: Benchmark
) -> Iterator[tuple[BenchmarkResult | None, BenchmarkResult]]:
    for result in candidate.results:
        alike = [each for each in baseline.results if each.operation == result.operation]
        yield counterpart(result.provider, alike, lambda each: each.provider), result


def paired_summaries(
    baseline: Evaluation, candidate: Evaluation
) -> Iterator[tuple[ProviderSummary | None, ProviderSummary]]:
    known = {summary.provider: summary for summary in baseline.summaries}
    for summary in candidate.summaries:
        name = counterpart(summary.provider, baseline.provenance.providers, str)
        yield known.get(name or ""), summary


def counterpart(provider: str, among: Sequence[T], provider_of: Callable[[T], str]) -> T | None:
    same = (each for each in among if provider_of(each) == provider)
    return next(same, among[0] if among else None)


def _work(compared: ComparedRun) -> JSONDict:
    return {
        "capability": ",".join(compared.capabilities),
        "fixture_digest": compared.fixture_digest,
        "suite_version": compared.suite_version,
    }


def _result_row(
    compared: ComparedRun, baseline: BenchmarkResult | None, result: BenchmarkResult
) -> JSONDict:
    counts = ("iterations", "success_count", "error_count", "retry_count", "event_count")
    figures = ("average_latency_ms", "p95_latency_ms", "throughput_per_second")
    return {
        **_work(compared),
        **{name: getattr(result, name) for name in ("provider", "operation", *counts, *figures)},
        "budget_ref": compared.budget_ref,
        "budget_passed": compared.budget_passed,
        "delta_average_latency_ms": difference(
            baseline.average_latency_ms if baseline else None, result.average_latency_ms
        ),
    }


def _summary_row(
    compared: ComparedRun, baseline: ProviderSummary | None, summary: ProviderSummary
) -> JSONDict:
    counts = ("scenario_count", "passed_scenario_count", "failed_scenario_count")
    return {
        **_work(compared),
        **{name: getattr(summary, name) for name in ("provider", "average_score", *counts)},
        "suite_id": compared.manifest["operation"],
        "delta_average_score": difference(
            baseline.average_score if baseline else None, summary.average_score
        ),
        "event_count": compared.manifest["event_count"],
    }


def _demo_row(compared: ComparedRun, demo: Demo) -> JSONDict:
    return {
        "provider": compared.manifest["provider"],
        "workflow": demo.workflow,
        **{name: demo.summary[name] for name in ("status", "safe_to_attach", "summary")},
    }
