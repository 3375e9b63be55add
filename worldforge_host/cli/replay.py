"""`wf replay`"""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.api.replays import replay_run
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.cli.running import print_report, warn_if_incomplete
from worldforge_host.model.errors import WorldForgeError


def command(
    run: options.Run,
    report_format: Annotated[
        options.ReportFormat | None,
        typer.Option(
            "--format", help="The format to print. Default: markdown, or none with --output."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write the run directory's files here."),
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check a run's chain and rebuild its report from the log alone."""
    replay = replay_run(run, workspace)
    if output is not None:
        try:
            replay.write_directory(output)
        except NotADirectoryError:
            raise WorldForgeError(f"--output {output} lies under a file") from None
        console.say(f"wrote {output}")
    if report_format or output is None:
        print_report(replay, report_format or options.ReportFormat.MARKDOWN)
    else:
        warn_if_incomplete(replay)
    raise typer.Exit(ExitCode.FINISHED if replay.run.is_complete else ExitCode.EVIDENCE_NOT_WHOLE)
