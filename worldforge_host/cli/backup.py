"""`wf backup`"""

from pathlib import Path
from typing import Annotated

import typer

from event_store import LogReader
from worldforge_host.cli import console, options
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.workspace import Workspace


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The copy. It must not exist yet.")],
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Copy the log, even a live one, into one self-contained file."""
    with LogReader(Workspace.locate(workspace).log) as log:
        try:
            log.backup(file)
        except FileExistsError:
            raise WorldForgeError(
                f"{file} already exists; a backup never replaces a file"
            ) from None
        console.say(f"wrote {file}, with {len(log.run_ids())} runs")
