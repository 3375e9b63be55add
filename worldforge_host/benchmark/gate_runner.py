"""Applying budgets to a stored benchmark, as a new run that cites it."""

from collections.abc import Sequence

from worldforge_host.benchmark.budgets import BenchmarkBudget, check_budgets
from worldforge_host.benchmark.files import SourceFile
from worldforge_host.benchmark.projection import Benchmark
from worldforge_host.benchmark.summary import INCOMPLETE_RUN
from worldforge_host.log.headers import GateHeader, Parent
from worldforge_host.log.journal import Invocation, Journal

_PARENT_PROVENANCE_KEYS = (
    "suite_version",
    "capabilities",
    "input_digest",
    "result_digest",
    "claim_boundary",
    "metric_semantics",
    "per_call_evidence",
    "imported",
)


def gate_benchmark(
    benchmark: Benchmark,
    budgets: Sequence[BenchmarkBudget] | SourceFile[list[BenchmarkBudget]],
    journal: Journal,
    invocation: Invocation,
) -> str:
    """Log the verdicts, and return the new run's id."""
    file, entries = (budgets, budgets.value) if isinstance(budgets, SourceFile) else (None, budgets)
    judged = benchmark.run
    header = GateHeader(
        parent=Parent(judged.run_id, judged.head),
        providers=judged.header.providers,
        subject={name: getattr(benchmark.provenance, name) for name in _PARENT_PROVENANCE_KEYS},
        budget_file=file.citation() if file else None,
        budgets=[budget.to_dict() for budget in entries],
        unmeasured=list(map(list, benchmark.unmeasured)),
    )
    verdicts = list(check_budgets(entries, benchmark.results))
    verdicts += [] if judged.is_complete else [INCOMPLETE_RUN]
    with journal.run(header, invocation, {"budget_file": file.content} if file else {}) as writer:
        for verdict in verdicts:
            verdict.append_to(writer)
    return writer.run_id
