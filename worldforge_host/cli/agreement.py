"""`wf agreement`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.cli.gates import logged
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.sim_to_real.trial_files import SUFFIXES


class Format(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


def judge_models(
    real: Annotated[
        str, typer.Argument(metavar="REAL", help="A run, or a CSV file of real trials.")
    ],
    imagined: Annotated[
        list[str], typer.Argument(metavar="IMAGINED...", help="A run or CSV file for each model.")
    ],
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Default: the headline. For an undeclared one, NAME:higher or NAME:lower.",
        ),
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar='"FIGURE OP VALUE"',
            help='Exit 1 unless this holds for every model, such as "mmrv <= 0.05". Repeatable.',
        ),
    ] = None,
    output_format: Annotated[Format | None, options.FORMAT_BY_SUFFIX] = None,
    output: options.Output = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Say whether world models rank policies as reality does, and estimate the real means."""
    from worldforge_host.sim_to_real.report import agreement  # It needs NumPy, and help does not.

    file_format = format_of(output, output_format, list(Format))
    report = agreement(real, *imagined, metric=metric, require=require or (), workspace=workspace)
    console.result_to(output, getattr(report, f"to_{file_format}")(), report.files)
    for line in (*report.gaps, *report.unmet):
        console.say(line)
    code = ExitCode.EVIDENCE_NOT_WHOLE if report.gaps else ExitCode.FINISHED
    code = ExitCode.GATE_REFUSED if report.unmet else code
    if require:
        with RunSources(workspace) as sources:
            names = [
                name for name in (real, *imagined) if Path(name).suffix.lower() not in SUFFIXES
            ]
            runs = [sources.find(name, EvaluationHeader.kind) for name in names]
            status, detail = (
                "not met" if report.unmet else "met",
                "; ".join(report.unmet or require),
            )
            code = logged("agreement", code, runs, workspace, status=status, detail=detail)
    raise typer.Exit(code)
