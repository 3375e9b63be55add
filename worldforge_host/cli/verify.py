"""`wf verify` and `wf sign`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from event_store import LogReader
from worldforge_host.cli import console, options
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.evidence.audit import audit_log, run_audit
from worldforge_host.evidence.openssh import AllowedSigners
from worldforge_host.evidence.signatures import sign_run
from worldforge_host.log.journal import Invocation
from worldforge_host.log.runs import find_run, locate_run
from worldforge_host.reports.text import visible_line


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
    signers: options.Signers = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check hash chains, blobs, cited heads and the file itself. Exit 1 and name each fault."""
    if sum(given is not None for given in (run, bundle, report)) > 1:
        raise WorldForgeError("give one of RUN, --bundle and --report")
    if path := bundle or report:
        from worldforge_host.evidence.verifying import audit_bundle, audit_report

        audit = partial(audit_bundle if bundle else audit_report, path)
    else:
        place, name = locate_run(run or "", workspace)
        audit = partial(audit_log, place, None if run is None else name)
    lines = run_audit(audit, workspace, AllowedSigners(signers) if signers else None)
    console.results(visible_line(f"{line.state:6} {line.text}") for line in lines)
    raise typer.Exit(min(filter(None, (line.exit_code for line in lines)), default=0))


def sign(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Ids, names or 'latest'.")],
    key: Annotated[Path, options.KEY],
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check runs and sign their heads. Each signature is logged as a new run that cites one."""
    invocation = Invocation(console.command_line(), lambda run_id: console.say(f"run {run_id}"))
    found = []
    for place, name in (locate_run(run, workspace) for run in runs):
        with LogReader(place.log) as log:
            found.append((place, find_run(log, name)))
    for place, run_id in dict.fromkeys(found):
        signed, event = sign_run(place, run_id, key, invocation)
        console.result(f"signed {signed.run_id}, head {signed.log_head}, with {event.fingerprint}")
