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
    SourceFlags,
    parse_seeds,
    refuse_check_if_measured,
)
from worldforge_host.cli.config import load_config, with_config
from worldforge_host.cli.running import run_and_report
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.evaluation.datasets import load_dataset_manifest
from worldforge_host.evaluation.requirements import parse_requirement
from worldforge_host.evaluation.runner import EpisodeExecutor, EvaluationPlan, PreparedEvaluation
from worldforge_host.evaluation.suites import definition_of, load_suite
from worldforge_host.log.labels import Labels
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


def _default_suites(named: ProviderFlags, source: SourceFlags) -> list[str]:
    """Return the suite that the flags imply, or a policy's and a world model's if they cannot."""
    for_policies = source.suite_like("control")
    if named.models or (source.dataset and not any(named)):
        return ["prediction"]
    if named.policies or (source.env and not any(named)):
        return [for_policies]
    return [for_policies, "prediction"] if any(source) else ["physics"]


def _default_provider(suite: str, source: SourceFlags) -> str:
    if suite in ("prediction", "mpc"):
        return "copy"
    return "random" if source.env else "mock"


def _suite_for(session: Session, suites: list[Selection], built: list[str] | None) -> Selection:
    """Of a policy's suite and a world model's, take the first unless only the second can run."""
    if all(suite.options for suite in suites) and suites[1:]:
        raise WorldForgeError("options are given for two suites. Choose one with --suite")
    offered = [session.providers.get(name).capabilities for name in built or ()]
    are_policies = all("policy" in capabilities for capabilities in offered)
    are_models = all("rollout" in capabilities for capabilities in offered)
    return suites[-1] if are_models and not are_policies else suites[0]


def evaluate(
    context: typer.Context,
    suite: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A name, module:attr or file.py:attr. Default: prediction for a world model; "
            "control for a policy, or imitation with --dataset; else physics.",
        ),
    ] = None,
    environment: options.Environment = None,
    dataset: options.Dataset = None,
    policies: options.Policies = None,
    models: options.Models = None,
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
        Record | None,
        typer.Option(
            help="Keep large arrays, such as frames, or only their digests. Default: full; for "
            "mpc, digests."
        ),
    ] = None,
    timeout: options.Timeout = None,
    load_timeout: options.LoadTimeout = None,
    check: options.Check = False,
    state_dir: options.StateDir = None,
    name: options.Name = None,
    tags: options.Tags = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=load_config,
            is_eager=True,
            help="A TOML file of these flags, which any flag overrides.",
        ),
    ] = None,
) -> None:
    """Run a suite on providers, log every call, and print the report.

    With --workspace, also write the run directory <workspace>/runs/<run-id>.
    """
    console.reserve_stdout()
    settings = with_config(context, "settings", settings)
    labels = Labels.from_flags(name, with_config(context, "tags", tags))
    datasets = [load_dataset_manifest(path) for path in dataset_manifest or []]
    session = Session(workspace, state_dir=state_dir, timeout=timeout, load_timeout=load_timeout)
    named, source = ProviderFlags(providers, policies, models), SourceFlags(environment, dataset)
    where = WorkerFlags(workers, executor, scheduler)
    possible = [suite] if suite else _default_suites(named, source)
    chosen = named.selections(session, _default_provider(possible[0], source))
    chosen = assign_options([*map(Selection, possible), *chosen], settings or [])
    suites, chosen = chosen[: len(possible)], chosen[len(possible) :]
    # Options for a suite say which is meant. Only workers may be able to build the providers.
    suites = [one for one in suites if one.options] or suites
    built = session.providers.select(chosen) if suites[1:] and not any(where) else None
    chosen_suite = source.given_to(_suite_for(session, suites, built))
    definition = definition_of(load_suite(session.catalog, chosen_suite))
    with where.pool(session, [chosen_suite, *chosen]) as pool:
        plan = EvaluationPlan(
            suite=definition,
            providers=[one.alias or one.name for one in chosen]
            if pool
            else built or session.providers.select(chosen),
            seed=seed,
            episodes=episodes,
            record=record.value if record else None,
            seeds=None if seeds is None else parse_seeds(seeds),
            requirements=list(map(parse_requirement, requirements or [])),
            datasets=datasets,
        )
        prepared = PreparedEvaluation(session, plan, pool)
        refuse_check_if_measured(prepared.header, check=check)
        ending = run_and_report(
            prepared.run,
            session.workspace,
            report_format,
            write_directory=workspace is not None,
            labels=labels,
        )
    ending.exit(check=check)
