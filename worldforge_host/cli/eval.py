"""`wf eval`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.api.suites import definition_of, load_suite
from worldforge_host.cli import console, options
from worldforge_host.cli.endings import conclude_evaluation
from worldforge_host.cli.placement import Placement
from worldforge_host.cli.running import run_and_report
from worldforge_host.discovery.selection import Selection, assign_options
from worldforge_host.evaluation.plan import EvaluationPlan
from worldforge_host.evaluation.runner import PreparedEvaluation
from worldforge_host.inputs.datasets import load_dataset_manifest
from worldforge_host.worlds.forge import WorldForge, machinery_of


class Record(StrEnum):
    FULL = "full"
    DIGESTS = "digests"


def command(
    suite: Annotated[
        str, typer.Option(metavar="NAME", help="A registered name, module:attr or file.py:attr.")
    ] = "physics",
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
    workers: options.Workers = None,
    executor: options.ExecutorName = None,
    scheduler: options.Scheduler = None,
    record: Annotated[
        Record, typer.Option(help="Keep large arrays, such as frames, or only their digests.")
    ] = Record.FULL,
    timeout: options.Timeout = None,
    check: options.Check = False,
    state_dir: options.StateDir = None,
) -> None:
    """Run a suite on providers, log every call, and print the report.

    With --workspace, also write the run directory <workspace>/runs/<run-id>.
    """
    console.reserve_stdout()
    datasets = [load_dataset_manifest(path) for path in dataset_manifest or []]
    forge = WorldForge(workspace=workspace, state_dir=state_dir, timeout=timeout)
    roster = machinery_of(forge).roster
    chosen = [
        Selection.parse(text, roster.catalog.names("provider")) for text in providers or ["mock"]
    ]
    chosen_suite, *chosen = assign_options([Selection(suite), *chosen], settings or [])
    definition = definition_of(load_suite(roster.catalog, chosen_suite))
    with Placement(workers, executor, scheduler).crew(forge, [chosen_suite, *chosen]) as crew:
        plan = EvaluationPlan(
            suite=definition,
            providers=[each.alias or each.name for each in chosen]
            if crew
            else roster.select(chosen),
            seed=seed,
            episodes=episodes,
            record=record.value,
            datasets=datasets,
        )
        replay, mishap = run_and_report(
            PreparedEvaluation(forge, plan, crew).run,
            forge.workspace,
            report_format,
            write_directory=workspace is not None,
        )
    raise typer.Exit(conclude_evaluation(replay.subject, mishap, check=check))
