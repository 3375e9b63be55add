"""`ProviderBenchmarkHarness`: running a benchmark, and judging it by what the log says."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from event_store import LogReader, RunWriter
from worldforge_host.benchmark.budgets import check_budgets
from worldforge_host.benchmark.measurements import measurements_of
from worldforge_host.benchmark.paired import judge_pairs
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.report import BenchmarkReplay, BenchmarkReport
from worldforge_host.benchmark.runner import run_benchmark_plan
from worldforge_host.core import checks
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import Event
from worldforge_host.log.runs import opened_run
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs
from worldforge_host.providers.forge import WorldForge
from worldforge_host.providers.session import Session


class ProviderBenchmarkHarness:
    """Times the providers of a forge, or the installed ones, and logs every call."""

    def __init__(self, forge: WorldForge | None = None) -> None:
        self._session = forge.session if forge else Session()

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

        An exception in a call counts as an error. `on_sample` is called after each counted call, on
        the thread that made it, and never concurrently.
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
        workspace = self._session.workspace
        with opened_run(run_and_judge(self._session, plan), workspace.root) as stored:
            replayed = BenchmarkReplay(stored)
        replayed.keep_in(workspace)
        return attrs.evolve(replayed.report, third_party=self._session.catalog.third_party)


def run_benchmark(
    providers: str | Sequence[str], *, forge: WorldForge | None = None, **settings: Any
) -> BenchmarkReport:
    """Short for `ProviderBenchmarkHarness(forge).run(providers, **settings)`."""
    return ProviderBenchmarkHarness(forge).run(providers, **settings)


def run_and_judge(session: Session, plan: BenchmarkPlan) -> str:
    """Run a plan and return the run's id. Verdicts are computed from the log, as in a replay."""

    def conclude(writer: RunWriter) -> None:
        with LogReader(session.workspace.log) as log:
            run = log.run(writer.run_id)
            verdicts: list[Event] = list(judge_pairs(run)) if plan.pairing else []
            if plan.budget_file:
                results = [measured.result for measured in measurements_of(run)]
                skipped = [skip.provider for skip in plan.skips]
                verdicts += check_budgets(plan.budget_file.value, results, skipped)
        for verdict in verdicts:
            verdict.append_to(writer)

    return run_benchmark_plan(session, plan, conclude)
