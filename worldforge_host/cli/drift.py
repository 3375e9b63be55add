"""`wf drift`"""

from typing import Annotated

import typer

from event_store import LogReader
from worldforge_host.api.stored_runs import locate_run
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.cli.running import run_and_report
from worldforge_host.discovery.selection import Selection, assign_options
from worldforge_host.model import checks
from worldforge_host.model.differences import Tolerance
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.projections.drift import covers_the_run, has_evidence
from worldforge_host.projections.runs import JUDGING, checked_run
from worldforge_host.sequels.drifting import Drift
from worldforge_host.sequels.rescoring import run_with_calls
from worldforge_host.worlds.forge import WorldForge, machinery_of


def command(
    run: options.Run,
    provider: Annotated[
        list[str], typer.Option(metavar="[ALIAS=]NAME", help="The provider to ask.")
    ],
    settings: options.Options = None,
    recorded: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="Whose calls to send, if the run had several."),
    ] = None,
    atol: Annotated[float, typer.Option(metavar="X", help="The absolute tolerance.")] = 1e-8,
    rtol: Annotated[float, typer.Option(metavar="X", help="The relative tolerance.")] = 1e-5,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Leave out a field, such as '*metadata'. Repeatable."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit 1 if any answer differs, 3 if any is not compared."),
    ] = False,
    timeout: options.Timeout = None,
    report_format: options.PageFormatFlag = options.PageFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Send a run's recorded requests to a provider, and report where its answers differ."""
    console.reserve_stdout()
    if len(provider) > 1:
        raise WorldForgeError("give one --provider, and run the command again for the next")
    limits = checks.non_negative(atol, "--atol"), checks.non_negative(rtol, "--rtol")
    place, name = locate_run(run, workspace)
    forge = WorldForge(workspace=place.root, timeout=timeout)
    roster = machinery_of(forge).roster
    with LogReader(place.log) as log:
        stored = run_with_calls(log, checked_run(log, name, passing_over=JUDGING))
        log.release()
        chosen = Selection.parse(provider[0], roster.catalog.names("provider"))
        (asked,) = roster.select(assign_options([chosen], settings or []))
        drift = Drift(stored, forge, asked, recorded, Tolerance(*limits, ignore or ()))
        replay, mishap = run_and_report(
            drift.run, place.root, report_format, write_directory=workspace is not None
        )
    if check and replay.subject["differing_count"] and mishap != ExitCode.INTERRUPTED:
        raise typer.Exit(ExitCode.GATE_REFUSED)
    is_enough = has_evidence(replay.subject) and (covers_the_run(replay.subject) or not check)
    raise typer.Exit(mishap or (ExitCode.FINISHED if is_enough else ExitCode.EVIDENCE_NOT_WHOLE))
