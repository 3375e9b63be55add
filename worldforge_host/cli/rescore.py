"""`wf rescore`"""

from typing import Annotated

import typer

from event_store import LogReader
from worldforge_host.api.stored_runs import locate_run
from worldforge_host.cli import console, options
from worldforge_host.cli.endings import conclude_evaluation
from worldforge_host.cli.running import run_and_report
from worldforge_host.projections.runs import checked_run
from worldforge_host.sequels.rescoring import rescoring
from worldforge_host.worlds.forge import WorldForge


def command(
    run: options.Run,
    suite: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The suite to score with. Default: the run's."),
    ] = None,
    settings: options.Options = None,
    check: options.Check = False,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Score an evaluation's recorded responses anew, as a new run. No provider is loaded."""
    console.reserve_stdout()
    place, name = locate_run(run, workspace)
    with LogReader(place.log) as log:
        stored, forge = checked_run(log, name, "evaluation"), WorldForge(workspace=place.root)
        prepared = rescoring(log, stored, forge, suite, settings or [])
        log.release()
        replay, mishap = run_and_report(
            prepared.run, place.root, report_format, write_directory=workspace is not None
        )
    raise typer.Exit(conclude_evaluation(replay.subject, mishap, check=check))
