"""Holding a stored benchmark against budgets."""

from collections.abc import Sequence

from worldforge_host.benchmark.verdicts import run_gate
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.inputs.benchmark_files import SourceFile
from worldforge_host.model.budgets import INCOMPLETE_RUN, BenchmarkBudget, check_budgets
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.benchmark import Benchmark
from worldforge_host.projections.gate import gate_subject
from worldforge_host.recording.journal import Invocation, Journal


def gate_benchmark(
    benchmark: Benchmark,
    budgets: Sequence[BenchmarkBudget] | SourceFile[list[BenchmarkBudget]],
    workspace: Workspace,
    invocation: Invocation,
) -> str:
    """Log the verdicts as a new run that cites the benchmark, and return its id."""
    entries = budgets.value if isinstance(budgets, SourceFile) else budgets
    checks = list(check_budgets(entries, benchmark.results))
    if not benchmark.run.is_complete:
        checks.append(INCOMPLETE_RUN)
    journal = Journal(workspace, lambda: Catalog().observers)
    subject = gate_subject(benchmark.run, benchmark.provenance)
    return run_gate(journal, invocation, subject, budgets, checks)
