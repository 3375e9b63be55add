"""`wf runs compare`"""

from enum import StrEnum
from typing import Annotated, Any

import typer

from worldforge_host.cli import console, options
from worldforge_host.compare import regression_formats, side_by_side as comparison
from worldforge_host.compare.findings import DEFAULT_TOLERANCE, Criteria
from worldforge_host.compare.regression import Regression
from worldforge_host.compare.side_by_side import SideBySide
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.evidence.compared_runs import compared_run
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.outcome import NOT_COMPARABLE, ExitCode


class Mode(StrEnum):
    COMPARISON = "comparison"
    REGRESSION = "regression"


def _pair(text: str) -> tuple[str, str]:
    new, _, old = text.partition("=")
    return (new, old) if new and old else checks.refuse("--pair", "NEW=OLD, such as v2=v1", text)


def compare(
    context: typer.Context,
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...",
            help="Ids, run directories, reports or bundles. The baseline is first.",
        ),
    ],
    mode: Annotated[
        Mode | None,
        typer.Option(
            help="Default: regression with --check, or for two runs on a metric; else comparison."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Default: the headline. For an undeclared one, NAME:higher or NAME:lower.",
        ),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="DIFFERENCE",
            help="A smaller one is unchanged. Default: 5 % of the baseline's mean.",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="Let a suite's option, episodes or seed differ. Repeatable."
        ),
    ] = None,
    pair: Annotated[
        list[str] | None,
        typer.Option(metavar="NEW=OLD", help="Which of the baseline's providers to compare with."),
    ] = None,
    unpaired: options.Unpaired = False,
    tolerance: Annotated[
        float, typer.Option(metavar="FACTOR", help="The least change of speed that counts.")
    ] = DEFAULT_TOLERANCE,
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit 1 on a regression, and 3 while one is not ruled out."),
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="As --check, and exit 1 if inconclusive too.")
    ] = False,
    output_format: Annotated[options.ReportFormat | None, options.FORMAT_BY_SUFFIX] = None,
    output: options.Output = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Put runs side by side, or judge a candidate against a baseline."""
    if len(runs) < 2:
        raise WorldForgeError("a comparison takes two runs at least")
    check, file_format = (
        check or strict,
        format_of(output, output_format, list(options.ReportFormat)),
    )
    needs_verdict = check or file_format == options.ReportFormat.JUNIT
    if needs_verdict and mode == Mode.COMPARISON:
        raise WorldForgeError("--check, --strict and JUnit go with --mode regression")
    if margin is not None:
        checks.non_negative(margin, "--margin")
    criteria = Criteria(metric, margin, vary or (), dict(map(_pair, pair or ())), unpaired)
    if checks.number(tolerance, "--tolerance") < 1:
        checks.refuse("--tolerance", "a factor of 1 or more, such as 1.5", tolerance)
    sources = context.with_resource(RunSources(workspace))
    found = [sources.find(name) for name in runs]
    compared = [compared_run(source).judged_by(criteria) for source in found]
    sources.release()
    is_default = mode is None and len(compared) == 2 and compared[0].defaults_to_regression_mode
    is_judged = needs_verdict or is_default or mode == Mode.REGRESSION
    if is_judged and len(compared) != 2:
        raise WorldForgeError(f"a regression check takes two runs, not {len(compared)}")
    subject: Any = (
        Regression(compared[0], compared[1], tolerance, strict)
        if is_judged
        else SideBySide(compared)
    )
    rendering = regression_formats if is_judged else comparison
    if file_format == options.ReportFormat.JSON:
        text = indented_json(rendering.as_dict(subject))
    else:
        text = getattr(rendering, f"as_{file_format}")(subject)
    console.result_to(
        output, text, [file for item in found if item.saved for file in item.saved.files]
    )
    gaps = [gap for run in compared for gap in run.gaps]
    for remark in (*gaps, *(() if is_judged else subject.unmatched)):
        console.say(remark)
    code = ExitCode.EVIDENCE_NOT_WHOLE if gaps else ExitCode.FINISHED
    code = _conclude(subject, check=check) if is_judged else code
    if check:
        from worldforge_host.cli.gates import logged

        code = logged("runs compare", code, found, workspace, **_verdict(subject))
    raise typer.Exit(code)


def _verdict(regression: Regression) -> JSONDict:
    judged = next((finding.judged for finding in regression.findings if finding.judged), None)
    is_timed = regression.candidate.run.kind == BenchmarkHeader.kind
    return {
        "status": regression.status,
        "detail": regression_formats.verdict_of(regression).detail,
        "metric": judged and judged.metric.name,
        "margin": judged.margin if judged else regression.tolerance if is_timed else None,
        "findings": list(map(regression_formats.finding_dict, regression.findings)),
    }


def _conclude(regression: Regression, *, check: bool) -> ExitCode:
    """Say why there is no verdict, as the report may have gone to a file."""
    for finding in regression.findings:
        is_undecided = check and finding.is_undecided and not regression.fails(finding)
        if is_undecided or finding.status == NOT_COMPARABLE:
            console.say(f"no verdict on {finding.label}: {finding.reason}")
    return regression.exit_code(check=check)
