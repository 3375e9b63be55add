"""What a run should have shown, what went wrong in it, and where to look first."""

from collections import Counter
from collections.abc import Iterator

from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.benchmark import Benchmark
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.gate import Gate

_MOST_FAILURES_NAMED = 10
_EXPECTED = {
    "eval": "Every scenario finishes and passes.",
    "benchmark": "Every call succeeds, within the budget if there is one.",
    "drift": "The provider answers each recorded request as before.",
    "gate": "The benchmark meets every limit of the budget.",
}
_FAILED = {"drift": "the provider's answers differ from the recorded ones"}
_FIRST_STEPS = {
    "eval": "Read {run}/reports/report.failure_gallery.md, then the failed scenario's calls.",
    "benchmark": "Read {run}/reports/report.md, and hold its host against the budget's.",
    "drift": "Read the first difference in {run}/reports/report.md.",
}


def triage(manifest: JSONDict, subject: object) -> JSONDict:
    failures = list(_failures_of(subject))
    if manifest["status"] not in ("completed", "passed", "failed"):
        failures.insert(0, f"the run's status is {manifest['status']}")
    elif manifest["status"] == "failed" and not failures:
        failures.append(_FAILED.get(manifest["kind"], "the run's budget or check failed"))
    named = "; ".join(failures[:_MOST_FAILURES_NAMED])
    if len(failures) > _MOST_FAILURES_NAMED:
        named += f"; and {len(failures) - _MOST_FAILURES_NAMED} more"
    step = _FIRST_STEPS.get(manifest["kind"]) if failures else None
    return {
        "expected_signal": _EXPECTED.get(manifest["kind"], "The run finishes."),
        "observed_failure": named or "None: the run finished without a failure.",
        "first_triage_step": (
            step or "Read {run}/run_manifest.json and the reports that it lists."
        ).format(run=f"runs/{manifest['run_id']}"),
    }


def _failures_of(subject: object) -> Iterator[str]:
    if isinstance(subject, Evaluation):
        for cell in subject.in_state("failed", "error"):
            why = cell.result and (cell.result.error or f"score {cell.result.score:.2f}")
            yield f"{cell.provider} failed {cell.label} ({why})"
    elif isinstance(subject, Benchmark):
        yield from _failures_of(subject.gate)
        yield from _benchmark_failures(subject)
    elif isinstance(subject, Gate):
        for c in subject.failures:
            observed = "missing" if c.observed is None else f"{c.observed:.6g}"
            yield f"{c.provider} {c.operation}: {c.metric} is {observed}, and must be {c.condition}"


def _benchmark_failures(benchmark: Benchmark) -> Iterator[str]:
    for verdict in benchmark.paired:
        if verdict.status == "regressed":
            yield f"{verdict.provider} {verdict.operation} regressed: {verdict.reason}"
    for r in benchmark.results:
        for error, _ in Counter(r.errors).most_common(1):
            share = f"{r.error_count} of {r.iterations} calls failed"
            yield f"{r.provider} {r.operation}: {share} ({error})"
