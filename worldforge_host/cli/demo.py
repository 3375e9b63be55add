"""`wf demo`"""

from enum import StrEnum
from typing import Annotated

import typer

from worldforge_host.api.demo import WORKFLOW, run_demo
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.model.workspace import Workspace
from worldforge_host.recording.journal import Invocation


class Demo(StrEnum):
    CUSTOM_SUITE = WORKFLOW


def command(
    name: Annotated[Demo, typer.Argument(help="The demo to run.")],
    workspace: Annotated[
        str | None,
        typer.Option(
            "--workspace",
            "--workspace-dir",
            metavar="DIR",
            help="The demo gets a folder in here. Default: <workspace>/demo-showcases.",
        ),
    ] = None,
    output_format: options.ListingFormat = options.ListFormat.MARKDOWN,
    overwrite: options.Overwrite = False,
) -> None:
    """Run a custom suite with one deliberate failure, and write every report that it gives."""
    root = Workspace.locate(workspace).root
    place = Workspace((root / "demo-showcases" if workspace is None else root) / name)
    replay = run_demo(place, Invocation(console.command_line()), overwrite=overwrite)
    console.result(replay.printed(output_format))
    console.say(f"wrote {place.root}")
    has_passed = replay.manifest["status"] == "passed"
    raise typer.Exit(ExitCode.FINISHED if has_passed else ExitCode.EVIDENCE_NOT_WHOLE)
