"""`wf verify`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from event_store import BrokenChainError, LogReader, verify_run
from worldforge_host.cli import console, options
from worldforge_host.core.errors import MismatchError, WorldForgeError
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import RunInfo, find_run, info_of, locate_run
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.text import visible

_OK, _BROKEN = "ok    ", "BROKEN"


def verify(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="One run to check. Default: all.")
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Check a bundle instead. It needs no log.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare a JSON report with the log instead."),
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check hash chains, blobs and the order of runs. Exit 1 and name the first bad event."""
    if sum(given is not None for given in (run, bundle, report)) > 1:
        raise WorldForgeError("give one of RUN, --bundle and --report")
    file = bundle or report
    lines = _check_file(file, bool(bundle), workspace) if file else _check_log(run, workspace)
    code = ExitCode.FINISHED
    for state, line in lines:
        console.result(visible(f"{state} {line}"))
        code = ExitCode.GATE_REFUSED if state == _BROKEN else code
    raise typer.Exit(code)


def _check_log(run: str | None, workspace: str | None) -> Iterator[tuple[str, str]]:
    place, name = locate_run(run or "", workspace)
    with LogReader(place.log) as log:
        for run_id in log.run_ids() if run is None else [find_run(log, name)]:
            try:
                check = verify_run(log, run_id)
            except BrokenChainError as broken:
                yield _BROKEN, f"{run_id}: event {broken.seq}: {broken.reason}"
                continue
            counts = f"{check.event_count} events, {check.blob_count} blobs"
            if check.omitted_blob_count:
                counts += f" ({check.omitted_blob_count} more were left out of its bundle)"
            yield _OK, f"{_named(info_of(log.run(run_id), RunHeader))}: {counts}, head {check.head}"


def _check_file(path: Path, is_bundle: bool, workspace: str | None) -> Iterator[tuple[str, str]]:
    from worldforge_host.evidence.verifying import verify_bundle, verify_report

    try:
        with RunSources(workspace) as sources:
            if not is_bundle:
                run = info_of(verify_report(path, sources), RunHeader)
                yield _OK, f"{path} is the report of run {_named(run)}, head {run.head}"
                return
            manifest, unchecked = verify_bundle(path, sources)
    except (MismatchError, BrokenChainError) as error:
        yield _BROKEN, str(error)
        return
    for entry in manifest["runs"]:
        yield _OK, f"{entry['run_id']}: rebuilt from its events, head {entry['log_head']}"
    for name in unchecked:
        console.say(f"warning: {name} could not be compared with the events")


def _named(run: RunInfo[RunHeader]) -> str:
    mark = " (no per-call evidence)" if run.imported else ""
    return run.run_id + (mark if run.is_complete else " (incomplete)")
