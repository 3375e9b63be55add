"""The self-checks: `wf demo` and `wf core-performance`."""

from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.core.json_values import indented_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.journal import Invocation
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.testing.core_performance import BUDGETS_MS, measure_core, read_budgets
from worldforge_host.testing.demo import WORKFLOW, run_demo


class Demo(StrEnum):
    CUSTOM_SUITE = WORKFLOW


def demo(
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
    raise typer.Exit(replay.outcome.exit_code())


def core_performance(
    workspace: Annotated[
        str | None,
        typer.Option(
            "--workspace",
            "--workspace-dir",
            metavar="DIR",
            help="Keep what the checks write here. Default: a temporary folder.",
        ),
    ] = None,
    output: options.Output = None,
    budget_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON object of milliseconds by check.")
    ] = None,
) -> None:
    """Time five of the host's own code paths, and exit 1 if one is over its budget."""
    format_of(output, None, ["json"])
    budgets = read_budgets(budget_file) if budget_file else BUDGETS_MS
    with TemporaryDirectory(prefix="worldforge-") as temporary:
        place = Workspace.locate(temporary if workspace is None else workspace)
        report = measure_core(place, budgets, is_kept=workspace is not None)
    console.result_to(output, indented_json(report), [budget_file])
    raise typer.Exit(ExitCode.FINISHED if report["passed"] else ExitCode.GATE_REFUSED)
