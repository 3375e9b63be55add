"""`wf verify`"""

from typing import Annotated

import typer

from event_store import BrokenChainError, LogReader, verify_run
from worldforge_host.api.stored_runs import locate_run
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.projections.runs import RunInfo, find_run
from worldforge_host.rendering.text import visible


def command(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="One run to check. Default: all.")
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check hash chains, blobs and the order of runs. Exit 1 and name the first bad event."""
    place, name = locate_run(run or "", workspace)
    code = ExitCode.FINISHED
    with LogReader(place.log) as log:
        for run_id in log.run_ids() if run is None else [find_run(log, name)]:
            try:
                check = verify_run(log, run_id)
            except BrokenChainError as broken:
                console.result(visible(f"BROKEN {run_id}: event {broken.seq}: {broken.reason}"))
                code = ExitCode.GATE_REFUSED
                continue
            state = "" if RunInfo.of(log.run(run_id)).is_complete else " (incomplete)"
            counts = f"{check.event_count} events, {check.blob_count} blobs"
            console.result(visible(f"ok     {run_id}{state}: {counts}, head {check.head}"))
    raise typer.Exit(code)
