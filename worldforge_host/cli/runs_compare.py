"""`wf runs compare`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.evidence.comparing import compared_run, regression_between
from worldforge_host.evidence.sources import RunSources
from worldforge_host.model import checks
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import indented_json
from worldforge_host.projections.comparison import Comparison
from worldforge_host.projections.findings import REGRESSED
from worldforge_host.projections.timing_changes import DEFAULT_TOLERANCE
from worldforge_host.rendering import comparison, regression


class Mode(StrEnum):
    COMPARISON = "comparison"
    REGRESSION = "regression"


class Format(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


def command(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...",
            help="Ids, run directories, reports or bundles. The baseline is first.",
        ),
    ],
    mode: Annotated[
        Mode | None, typer.Option(help="Default: comparison; with --check, regression.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="FACTOR", help="The least change of speed that counts.")
    ] = DEFAULT_TOLERANCE,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 on a regression.")] = False,
    output_format: Annotated[
        Format, typer.Option("--format", help="The format.")
    ] = Format.MARKDOWN,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write here, not to stdout.")
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Put runs side by side, or judge a candidate against a baseline."""
    if len(runs) < 2:
        raise WorldForgeError("a comparison takes two runs at least")
    if check and mode == Mode.COMPARISON:
        raise WorldForgeError("--check goes with --mode regression")
    if checks.number(tolerance, "--tolerance") < 1:
        checks.refuse("--tolerance", "a factor of 1 or more, such as 1.5", tolerance)
    with RunSources(workspace) as sources:
        found = [sources.find(name) for name in runs]
        compared = list(map(compared_run, found))
    is_judged = check or mode == Mode.REGRESSION
    subject: Any = regression_between(compared, tolerance) if is_judged else Comparison(compared)
    rendering = regression if is_judged else comparison
    if output_format == Format.JSON:
        text = indented_json(rendering.as_dict(subject))
    else:
        text = getattr(rendering, f"as_{output_format}")(subject)
    console.result_to(
        output, text, [file for each in found if each.saved for file in each.saved.files]
    )
    gaps = [gap for each in compared for gap in each.gaps]
    for gap in gaps:
        console.say(gap)
    if check and subject.status == REGRESSED:
        raise typer.Exit(ExitCode.GATE_REFUSED)
    raise typer.Exit(ExitCode.EVIDENCE_NOT_WHOLE if gaps else ExitCode.FINISHED)
