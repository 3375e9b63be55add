"""`wf agreement`"""

from enum import StrEnum
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.cli.gates import logged
from worldforge_host.evidence.sources import RunSources
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.outcome import ExitCode

_FORMATS = ("markdown", "json", "csv", "html")
AgreementFormat = StrEnum("AgreementFormat", _FORMATS)  # type: ignore[misc]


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
            help='Such as "mmrv <= 0.05". Exit 1 if a model misses it, 3 if unsure. Repeatable.',
        ),
    ] = None,
    output_format: Annotated[AgreementFormat | None, options.FORMAT_BY_SUFFIX] = None,
    output: options.Output = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Say whether world models rank policies as reality does, and estimate the real means."""
    # These need NumPy, and help does not.
    from worldforge_host.sim_to_real.report import report_on
    from worldforge_host.sim_to_real.sources import open_source

    file_format = format_of(output, output_format, _FORMATS)
    with RunSources(workspace) as runs:
        opened = [open_source(name, runs) for name in (real, *imagined)]
        report = report_on(opened, metric, require or ())
        inputs = [file for one in opened for file in one.files]
        console.result_to(output, getattr(report, f"to_{file_format}")(), inputs)
        for line in (*report.gaps, *report.unmet):
            console.say(line)
        code = report.exit_code
        if require:
            judged = [one.found for one in opened if one.found]
            status = "not surely met" if report.unmet else "met"
            status = "not met" if code == ExitCode.GATE_REFUSED else status
            detail = "; ".join(report.unmet or require)
            code = logged("agreement", code, judged, workspace, status=status, detail=detail)
    raise typer.Exit(code)
