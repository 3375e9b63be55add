"""`wf runs import`"""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.evidence.importing import import_runs
from worldforge_host.evidence.sources import RunSources
from worldforge_host.model.errors import WorldForgeError


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Reports, run directories, folders of those, or bundles."
        ),
    ],
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Bring runs into the log, each once. If one is refused, none is imported."""
    for path in paths:
        if not path.exists():
            raise WorldForgeError(f"there is no file or folder {path}")
    with RunSources(workspace) as sources:
        found = [each for path in paths for each in sources.find_all(path)]
        runs = [run for each in found for run in (*each.ancestors(), each.run)]
        sources.release()
        arrivals = import_runs(runs, sources.workspace, console.command_line())
    lines: dict[str, str] = {}  # A run comes up again for each other that cites it.
    for arrival, run in zip(arrivals, runs, strict=True):
        state = "imported" if arrival.is_new else "present "
        mark = " (no per-call evidence)" if "imported" in run.start.data() else ""
        lines.setdefault(
            arrival.run_id, f"{state} {arrival.run_id}{mark if arrival.is_new else ''}"
        )
    for line in lines.values():
        console.result(line)
