"""`wf table`"""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer

from worldforge_host.cli import console, options
from worldforge_host.core import checks
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.labels import Labels
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.results.summary import rows_of_runs
from worldforge_host.tables.references import read_references
from worldforge_host.tables.report import FORMATS, Tabulation
from worldforge_host.tables.settings import Spread, TableSettings

TableFormat = StrEnum("TableFormat", FORMATS)  # type: ignore[misc]
SpreadChoice = StrEnum("SpreadChoice", get_args(Spread))  # type: ignore[misc]


def _key(meaning: str) -> Any:
    return typer.Option(metavar="KEY", help=meaning)


def table(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Evaluations. A name means all that have it."),
    ],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Default: the headline. Repeat it for a column each."),
    ] = None,
    by: Annotated[
        list[str] | None, _key("What tells rows apart. Repeatable. Default: every tag.")
    ] = None,
    columns: Annotated[
        str | None, _key("What tells columns apart, such as env or scenario.")
    ] = None,
    over: Annotated[
        list[str] | None,
        _key("What to average over: the training seed, then any task. Repeatable."),
    ] = None,
    best: Annotated[
        str | None, _key("Take the best of these, such as step, without its luck.")
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="KEY=VALUE", help="Only runs with this value. Repeatable."),
    ] = None,
    vary: Annotated[list[str] | None, _key("A suite's option that may differ. Repeatable.")] = None,
    spread: Annotated[
        SpreadChoice | None, typer.Option(help="What follows each mean's ±. Default: interval.")
    ] = None,
    iqm: Annotated[bool, typer.Option("--iqm", help="Give the interquartile mean.")] = False,
    reference_scores: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CSV file of env, low and high, for one scale."),
    ] = None,
    unpaired: options.Unpaired = False,
    output_format: Annotated[TableFormat | None, options.FORMAT_BY_SUFFIX] = None,
    output: options.Output = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Tabulate or plot metrics over many evaluations, such as those of a sweep.

    A KEY is a tag, a recorded option, provider, name, run, env, suite or scenario.
    """
    file_format = format_of(output, output_format, FORMATS)
    checks.unique(metric or [], "the metric")
    if iqm and spread not in (None, "interval"):
        checks.refuse("--spread", "interval with --iqm", str(spread))
    wanted = TableSettings(
        metrics=metric or (),
        by=by or (),
        column=columns,
        over=over or (),
        best=best,
        only=_values_by_key(tags or ()),
        vary=vary or (),
        statistic="iqm" if iqm else "mean",
        spread=cast("Spread | None", spread),
        references=read_references(reference_scores) if reference_scores else {},
        unpaired=unpaired,
    )
    with RunSources(workspace) as sources:
        found = [one for name in runs for one in sources.find_each(name, EvaluationHeader.kind)]
        found.sort(key=lambda source: source.run.start.created_at)
        result = Tabulation(rows_of_runs([source.run for source in found]), wanted)
    inputs = [file for source in found if source.saved for file in source.saved.files]
    raise typer.Exit(print_table(result, file_format, output, [*inputs, reference_scores]))


def print_table(
    result: Tabulation, file_format: str, output: Path | None, inputs: Sequence[Path | None] = ()
) -> ExitCode:
    console.result_to(output, result.written(file_format), inputs)
    for line in (*result.document.notes, *result.document.gaps):
        console.say(line)
    return ExitCode.EVIDENCE_NOT_WHOLE if result.document.gaps else ExitCode.FINISHED


def _values_by_key(tags: Sequence[str]) -> dict[str, list[str]]:
    """Unlike a run's own tags, these may repeat a key."""
    given = [Labels.from_flags(None, [tag]).tags for tag in tags]
    return {key: [other[key] for other in given if key in other] for tag in given for key in tag}
