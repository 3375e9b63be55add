"""`wf plugins check`"""

from pathlib import Path
from typing import Annotated

import attrs
import typer

from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.discovery.selection import Selection, assign_options
from worldforge_host.inputs.benchmark_files import read_inputs_file
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import indented_json
from worldforge_host.recording.journal import Invocation
from worldforge_host.rendering.text import visible
from worldforge_host.testing.conformance import run_checks
from worldforge_host.worlds.forge import WorldForge, machinery_of


def command(
    name: Annotated[
        str, typer.Argument(help="A registered provider, module:attr or file.py:attr.")
    ],
    settings: options.Options = None,
    live: Annotated[bool, typer.Option("--live", help="Call it even if it is remote.")] = False,
    input_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Inputs that it can take, as for benchmarks."),
    ] = None,
    timeout: options.Timeout = None,
    output_format: options.ListingFormat = options.ListFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check that a provider keeps its contract. If not, say how to fix it, and exit 1."""
    console.reserve_stdout()
    inputs = read_inputs_file(input_file).value if input_file else None
    roster, recorder = machinery_of(WorldForge(workspace=workspace, timeout=timeout))
    if name in set(roster.catalog.names("suite")) - set(roster.catalog.names("provider")):
        raise WorldForgeError(f"{name!r} is a suite. Try it with `wf eval --suite {name}`")
    (chosen,) = roster.select(assign_options([Selection(name)], settings or []))
    invocation = Invocation(console.command_line())
    results = run_checks(roster.get(chosen), recorder, invocation, inputs, live=live)
    is_unchecked = all(each.status == "skipped" for each in results)
    if output_format == options.ListFormat.JSON:
        console.result(indented_json(list(map(attrs.asdict, results))))
    elif not is_unchecked:
        for each in results:
            status = "FAILED" if each.status == "failed" else each.status
            line = f"{status:8}{each.operation:8}{each.check}" + (
                f": {each.detail}" if each.detail else ""
            )
            console.result(visible(line + (f"\n{'':16}Fix: {each.fix}" if each.fix else "")))
    if is_unchecked:
        console.say(f"nothing was checked: {results[0].detail}")
        raise typer.Exit(ExitCode.EVIDENCE_NOT_WHOLE)
    has_failed = any(each.status == "failed" for each in results)
    raise typer.Exit(ExitCode.GATE_REFUSED if has_failed else ExitCode.FINISHED)
