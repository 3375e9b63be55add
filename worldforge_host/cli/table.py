"""`wf table`"""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from worldforge_host.cli import console, options
from worldforge_host.compare.table_formats import FORMATS
from worldforge_host.compare.tables import TableSettings, table_of
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import Location
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.results.summary import rows_of_runs


class TableFormat(StrEnum):
    MARKDOWN = "markdown"
    CSV = "csv"
    JSON = "json"
    LATEX = "latex"
    HTML = "html"


def _keys(meaning: str) -> Any:
    return typer.Option(metavar="KEY", help=f"{meaning} Repeatable.")


def table(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Evaluations. A name means all that have it."),
    ],
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the headline.")
    ] = None,
    by: Annotated[list[str] | None, _keys("A tag that tells rows apart. Default: all.")] = None,
    over: Annotated[
        list[str] | None, _keys("A tag to average over: the training seed, then any task.")
    ] = None,
    vary: Annotated[list[str] | None, _keys("A suite's option that may differ.")] = None,
    iqm: Annotated[bool, typer.Option("--iqm", help="Give the interquartile mean.")] = False,
    unpaired: options.Unpaired = False,
    output_format: Annotated[
        TableFormat, typer.Option("--format", help="The format.")
    ] = TableFormat.MARKDOWN,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write here, not to stdout.")
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Tabulate a metric over many evaluations, such as those of a sweep over checkpoints."""
    settings = TableSettings(
        metric=metric,
        by=by or (),
        over=over or (),
        vary=vary or (),
        statistic="iqm" if iqm else "mean",
        unpaired=unpaired,
    )
    raise typer.Exit(print_table(runs, workspace, settings, output_format, output))


def print_table(
    runs: Sequence[str],
    workspace: Location | None,
    settings: TableSettings,
    output_format: str,
    output: Path | None = None,
) -> ExitCode:
    with RunSources(workspace) as sources:
        found = [
            source for name in runs for source in sources.find_each(name, EvaluationHeader.kind)
        ]
        found.sort(key=lambda source: source.run.start.created_at)
        result = table_of(rows_of_runs([source.run for source in found]), settings)
    inputs = [file for source in found if source.saved for file in source.saved.files]
    console.result_to(output, FORMATS[output_format](result), inputs)
    for line in (*result.notes, *result.gaps):
        console.say(line)
    return ExitCode.EVIDENCE_NOT_WHOLE if result.gaps else ExitCode.FINISHED
