"""`wf resume`"""

from functools import partial
from typing import Annotated

import attrs
import typer

from worldforge_host.api.harness import run_and_judge
from worldforge_host.cli import console, options
from worldforge_host.cli.endings import conclude_benchmark, conclude_evaluation
from worldforge_host.cli.placement import Placement
from worldforge_host.cli.running import run_and_report
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.sequels import resuming
from worldforge_host.worlds.forge import WorldForge

_ONLY_IF = "Only needed if the log cannot say where it is."


def command(
    run: options.Run,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help=_ONLY_IF)] = None,
    provider: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_ONLY_IF)] = None,
    settings: options.Options = None,
    workers: options.Workers = None,
    executor: options.ExecutorName = None,
    scheduler: options.Scheduler = None,
    check: Annotated[bool, typer.Option("--check", help="As for eval and benchmark.")] = False,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Continue an evaluation or benchmark that was cut short, and print the report of all of it.

    It repeats nothing that had finished, and refuses if suite, providers or inputs have changed.
    """
    console.reserve_stdout()
    placement = Placement(workers, executor, scheduler)
    with resuming.resumable(run, workspace) as stored:
        forge = WorldForge(
            workspace=stored.log_path.parent, timeout=stored.start.data()["timeout_seconds"]
        )
        chosen = resuming.selections_of(stored, suite, provider or [], settings or [])
        report = partial(
            run_and_report,
            workspace=forge.workspace,
            report_format=report_format,
            write_directory=workspace is not None,
        )
        if stored.start.operation == "evaluation":
            with placement.crew(forge, chosen) as crew:
                replay, mishap = report(
                    resuming.rest_of_evaluation(stored, forge, chosen, crew).run
                )
            raise typer.Exit(conclude_evaluation(replay.subject, mishap, check=check))
        if any(placement):
            raise WorldForgeError("a benchmark runs in one process, and takes no workers")
        plan = resuming.rest_of_benchmark(stored, forge, chosen)
        replay, mishap = report(
            lambda how: run_and_judge(forge, attrs.evolve(plan, invocation=how))
        )
    raise typer.Exit(conclude_benchmark(replay.subject, mishap, check=check))
