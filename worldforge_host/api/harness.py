"""`ProviderBenchmarkHarness`: running a benchmark, and judging it by what the log says."""

from collections.abc import Callable, Sequence
from typing import Any

from event_store import LogReader, RunWriter
from worldforge_host.api.benchmark_report import BenchmarkReplay, BenchmarkReport
from worldforge_host.api.stored_runs import opened_run
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.runner import run_benchmark_plan
from worldforge_host.benchmark.verdicts import append_checks, append_paired_verdict
from worldforge_host.model import checks
from worldforge_host.model.benchmark_inputs import BenchmarkInputs
from worldforge_host.model.budgets import check_budgets
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.profiles import OPERATIONS
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.benchmark import measurements_of
from worldforge_host.projections.paired import judge_pairs
from worldforge_host.worlds.forge import WorldForge, machinery_of


class ProviderBenchmarkHarness:
    benchmarkable_operations = OPERATIONS

    def __init__(self, forge: WorldForge | None = None) -> None:
        self._forge = forge or WorldForge()

    def supported_operations(self, provider: str) -> list[str]:
        return machinery_of(self._forge).roster.get(provider).operations

    def run(
        self,
        providers: str | Sequence[str],
        *,
        operations: Sequence[str] | None = None,
        iterations: int = 5,
        concurrency: int = 1,
        inputs: BenchmarkInputs | None = None,
        on_sample: Callable[[JSONDict], object] | None = None,
        warmup: int = 0,
    ) -> BenchmarkReport:
        """Time `iterations` calls of each operation of each provider, on `concurrency` threads.

        An exception in a call is a counted error. `on_sample` is told of each counted call, on
        the thread that made it, one at a time.
        """
        plan = BenchmarkPlan(
            providers=checks.names(providers, "providers"),
            operations=checks.names(operations or [], "operations"),
            iterations=iterations,
            concurrency=concurrency,
            warmup=warmup,
            inputs=inputs,
            on_sample=on_sample,
        )
        with opened_run(run_and_judge(self._forge, plan), self._forge.workspace) as stored:
            replayed = BenchmarkReplay(stored)
        replayed.keep_in(Workspace(self._forge.workspace))
        return replayed.report


def run_benchmark(
    providers: str | Sequence[str], *, forge: WorldForge | None = None, **settings: Any
) -> BenchmarkReport:
    """Short for `ProviderBenchmarkHarness(forge).run(providers, **settings)`."""
    return ProviderBenchmarkHarness(forge).run(providers, **settings)


def run_and_judge(forge: WorldForge, plan: BenchmarkPlan) -> str:
    """Run a plan and return the run's id. The verdicts rest on the figures that a replay gives."""

    def conclude(writer: RunWriter) -> None:
        with LogReader(Workspace(forge.workspace).log) as log:
            run = log.run(writer.run_id)
            verdicts = list(judge_pairs(run)) if plan.pairing else []
            results = [each.result for each in measurements_of(run)] if plan.budget_file else []
        for verdict in verdicts:
            append_paired_verdict(writer, verdict._asdict())
        if plan.budget_file:
            skipped = [skip.provider for skip in plan.skips]
            append_checks(writer, check_budgets(plan.budget_file.value, results, skipped))

    return run_benchmark_plan(forge, plan, conclude)
