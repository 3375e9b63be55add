"""`wf verify`"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from event_store import BrokenChainError, DamagedLogError, LogChangedError, LogReader, verify_run
from worldforge_host.cli import console, options
from worldforge_host.core.errors import MismatchError, WorldForgeError
from worldforge_host.evidence.log_checks import definition_faults
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import (
    RunInfo,
    check_run,
    find_run,
    header_type_of,
    info_of,
    locate_run,
)
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.text import visible_line

_OK, _BROKEN = "ok    ", "BROKEN"
_MOST_TRIES = 10

Line = tuple[str, str]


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
    """Check hash chains, blobs, cited heads and the file itself. Exit 1 and name each fault."""
    if sum(given is not None for given in (run, bundle, report)) > 1:
        raise WorldForgeError("give one of RUN, --bundle and --report")
    if file := bundle or report:
        lines = _when_unchanged(partial(_check_file, file, bool(bundle), workspace))
    else:
        lines = _when_unchanged(partial(_check_log, run, workspace))
    console.results(visible_line(f"{state} {line}") for state, line in lines)
    is_refused = any(state != _OK for state, _ in lines)
    raise typer.Exit(ExitCode.GATE_REFUSED if is_refused else ExitCode.FINISHED)


def _when_unchanged(check: Callable[[], Iterator[Line]]) -> list[Line]:
    """A reader that can take no lock may meet a writer, and must not call that damage."""
    for _ in range(_MOST_TRIES - 1):
        with suppress(LogChangedError):
            return list(check())
    return list(check())


def _check_log(run: str | None, workspace: str | None) -> Iterator[Line]:
    place, name = locate_run(run or "", workspace)
    try:
        with LogReader(place.log) as log:
            for fault in (*definition_faults(log), *(log.storage_faults() if run is None else ())):
                yield _BROKEN, f"{place.log}: {fault}"
            for run_id in log.run_ids() if run is None else [find_run(log, name)]:
                yield _check_run(log, run_id)
    except DamagedLogError as error:
        yield _BROKEN, str(error)


def _check_run(log: LogReader, run_id: str) -> Line:
    try:
        check, run = verify_run(log, run_id), log.run(run_id)
        check_run(run)
        info = info_of(run, header_type_of(run))
    except BrokenChainError as broken:
        fault = f"event {broken.seq}: {broken.reason}" if broken.run_id == run_id else broken
        return _BROKEN, f"{run_id}: {fault}"
    counts = f"{check.event_count} events, {check.blob_count} blobs"
    if check.omitted_blob_count:
        counts += f" ({check.omitted_blob_count} more were left out of its bundle)"
    return _OK, f"{_named(info)}: {counts}, head {check.head}"


def _check_file(path: Path, is_bundle: bool, workspace: str | None) -> Iterator[Line]:
    from worldforge_host.evidence.verifying import verify_bundle, verify_report

    try:
        with RunSources(workspace) as sources:
            if not is_bundle:
                run = info_of(verify_report(path, sources), RunHeader)
                yield _OK, f"{path} is the report of run {_named(run)}, head {run.head}"
                return
            manifest, unchecked = verify_bundle(path, sources)
    except (MismatchError, DamagedLogError) as error:
        yield _BROKEN, str(error)
        return
    for entry in manifest["runs"]:
        yield _OK, f"{entry['run_id']}: rebuilt from its events, head {entry['log_head']}"
    for name in unchecked:
        console.say(f"warning: {name} could not be compared with the events")


def _named(run: RunInfo[RunHeader]) -> str:
    mark = " (no per-call evidence)" if run.imported else ""
    return run.run_id + (mark if run.is_complete else " (incomplete)")
