"""`wf core-performance`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from worldforge_host.cli import console
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.evidence.core_performance import BUDGETS_MS, measure_core, read_budgets
from worldforge_host.model.json_values import indented_json
from worldforge_host.model.workspace import Workspace


def command(
    workspace: Annotated[
        str | None,
        typer.Option(
            "--workspace",
            "--workspace-dir",
            metavar="DIR",
            help="Keep what the checks write here. Default: a temporary folder.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write here, not to stdout.")
    ] = None,
    budget_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON object of milliseconds by check.")
    ] = None,
) -> None:
    """Time five of the host's own code paths, and exit 1 if one is over its budget."""
    budgets = read_budgets(budget_file) if budget_file else BUDGETS_MS
    with TemporaryDirectory(prefix="worldforge-") as temporary:
        place = Workspace.locate(temporary if workspace is None else workspace)
        report = measure_core(place, budgets, is_kept=workspace is not None)
    console.result_to(output, indented_json(report), [budget_file])
    raise typer.Exit(ExitCode.FINISHED if report["passed"] else ExitCode.GATE_REFUSED)
