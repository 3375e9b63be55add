"""`wf eval`"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from worldforge_host.cli import console, options
from worldforge_host.cli.choices import (
    ProviderFlags,
    parse_seeds,
    refuse_check_if_measured,
    with_environment,
)
from worldforge_host.cli.running import run_and_report
from worldforge_host.evaluation.datasets import load_dataset_manifest
from worldforge_host.evaluation.requirements import parse_requirement
from worldforge_host.evaluation.runner import EpisodeExecutor, EvaluationPlan, PreparedEvaluation
from worldforge_host.evaluation.suites import definition_of, load_suite
from worldforge_host.plugins.selection import Selection, assign_options
from worldforge_host.providers.session import Session


class WorkerFlags(NamedTuple):
    """Where an evaluation's episodes run, as its flags say."""

    workers: int | None
    executor: str | None
    scheduler: str | None

    def pool(
        self, session: Session, chosen: Sequence[Selection]
    ) -> AbstractContextManager[EpisodeExecutor | None]:
        """Start workers for a suite and its providers. With no flag, this process does the work."""
        if not any(self):
            return nullcontext()
        from worldforge_host.evaluation.pool import LOCAL, WorkerPool

        for selection in chosen:  # The command line is logged here, secrets and all.
            session.journal.redactor.learn(selection.options)
        return WorkerPool(
            session,
            chosen,
            executor=self.executor or LOCAL,
            workers=self.workers,
            scheduler=self.scheduler,
        )


class Record(StrEnum):
    FULL = "full"
    DIGESTS = "digests"


def evaluate(
    suite: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A name, module:attr or file.py:attr. Default: physics; with --env, control.",
        ),
    ] = None,
    environment: options.Environment = None,
    policies: options.Policies = None,
    providers: options.Providers = None,
    settings: options.Options = None,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
    dataset_manifest: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A dataset manifest to check and cite. Repeatable."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Each episode's seed derives from this.")
    ] = 0,
    episodes: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Trials of each scenario. Default: the suite's."),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Exactly these seeds, one for each episode: 0-49,1000."),
    ] = None,
    requirements: options.Requirements = None,
    workers: options.Workers = None,
    executor: options.ExecutorName = None,
    scheduler: options.Scheduler = None,
    record: Annotated[
        Record, typer.Option(help="Keep large arrays, such as frames, or only their digests.")
    ] = Record.FULL,
    timeout: options.Timeout = None,
    load_timeout: options.LoadTimeout = None,
    check: options.Check = False,
    state_dir: options.StateDir = None,
) -> None:
    """Run a suite on providers, log every call, and print the report.

    With --workspace, also write the run directory <workspace>/runs/<run-id>.
    """
    console.reserve_stdout()
    datasets = [load_dataset_manifest(path) for path in dataset_manifest or []]
    session = Session(workspace, state_dir=state_dir, timeout=timeout, load_timeout=load_timeout)
    if suite is None:
        suite = "control" if environment or policies else "physics"
    chosen = ProviderFlags(providers, policies).selections(
        session, "random" if environment else "mock"
    )
    chosen_suite, *chosen = assign_options([Selection(suite), *chosen], settings or [])
    chosen_suite = with_environment(chosen_suite, environment)
    definition = definition_of(load_suite(session.catalog, chosen_suite))
    with WorkerFlags(workers, executor, scheduler).pool(session, [chosen_suite, *chosen]) as pool:
        plan = EvaluationPlan(
            suite=definition,
            providers=[one.alias or one.name for one in chosen]
            if pool
            else session.providers.select(chosen),
            seed=seed,
            episodes=episodes,
            record=record.value,
            seeds=None if seeds is None else parse_seeds(seeds),
            requirements=list(map(parse_requirement, requirements or [])),
            datasets=datasets,
        )
        prepared = PreparedEvaluation(session, plan, pool)
        refuse_check_if_measured(prepared.header, check=check)
        ending = run_and_report(
            prepared.run, session.workspace, report_format, write_directory=workspace is not None
        )
    ending.exit(check=check)
