"""What is said on stderr when a run has ended, and with which code the command exits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from worldforge_host.cli import console
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.rendering.phrases import ratio

if TYPE_CHECKING:
    from worldforge_host.projections.benchmark import Benchmark
    from worldforge_host.projections.evaluation import Evaluation

_MOST_ERRORS_SHOWN = 5


def conclude_evaluation(
    evaluation: Evaluation, mishap: ExitCode | None, *, check: bool
) -> ExitCode:
    errors = evaluation.in_state("error")
    for cell in errors[:_MOST_ERRORS_SHOWN]:
        assert cell.result is not None
        console.say(f"error in scenario {cell.label!r} of {cell.provider!r}: {cell.result.error}")
    if mishap == ExitCode.INTERRUPTED:
        return mishap
    if check and evaluation.in_state("failed", "error"):
        return ExitCode.GATE_REFUSED
    return ExitCode.EVIDENCE_NOT_WHOLE if mishap or errors else ExitCode.FINISHED


def conclude_benchmark(benchmark: Benchmark, mishap: ExitCode | None, *, check: bool) -> ExitCode:
    for skip in benchmark.skips:
        console.say(f"skipped: {skip['reason']}")
    for each in benchmark.without_success:
        console.say(f"every {each.operation} call to {each.provider!r} failed: {each.errors[0]}")
    for v in benchmark.paired:  # CSV has no place for them.
        console.say(f"{v.operation}: {v.status}, time ratio {ratio(v.ratio)}: {v.reason}")
    is_refused = (benchmark.gate and benchmark.gate.failures) or (check and benchmark.has_regressed)
    if benchmark.run.is_complete and is_refused:
        return ExitCode.GATE_REFUSED
    if benchmark.without_success:
        return mishap or ExitCode.EVIDENCE_NOT_WHOLE
    return mishap or ExitCode.FINISHED
