"""The main table of a paper, in each format."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from worldforge_host.compare.episodes import grouped
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.ordering import natural_key
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.phrases import declared
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_text, markdown_bold, markdown_table, markdown_text
from worldforge_host.tables import formats, latex
from worldforge_host.tables.paper import BOOTSTRAP, Cell, Paper
from worldforge_host.tables.table import GroupRow

T = TypeVar("T")

_SPREADS = {
    "interval": "the wider side of its 95 % confidence interval",
    "stderr": "its standard error",
    "std": "the standard deviation",
}


def as_json(paper: Paper) -> str:
    settings = paper.tables[0].settings
    return indented_json(
        {
            "schema_version": 1,
            "metrics": [to_stored(table.metric) for table in paper.tables],
            "by": paper.keys,
            "columns": list(dict.fromkeys(cell.title for cell in paper.cells)),
            "over": list(settings.over),
            "spread": settings.spread or "interval",
            "cells": [
                {"keys": cell.row.keys, **_figures(cell), "run_ids": cell.row.run_ids}
                for cell in paper.cells
            ],
            "caption": caption(paper),
            "notes": paper.notes,
            "gaps": paper.gaps,
        }
    )


def as_csv(paper: Paper) -> str:
    """A line for each cell, with all digits."""
    figures = list(map(_figures, paper.cells))
    rows = (
        [*map(formats.csv_key, cell.method), *own.values()]
        for cell, own in zip(paper.cells, figures, strict=True)
    )
    return csv_text([*paper.keys, *figures[0]], rows)


def as_markdown(paper: Paper) -> str:
    table = markdown_table(
        *_grid(paper, str, lambda text, bold: markdown_bold(text) if bold else text)
    )
    return "\n\n".join([table, *map(markdown_text, (caption(paper), *paper.gaps, *paper.notes))])


def as_latex(paper: Paper) -> str:
    def figure(text: str, is_bold: bool) -> str:
        typeset = latex.escaped(text.replace("-", "\N{MINUS SIGN}"))
        return rf"{{\boldmath\textbf{{{typeset}}}}}" if is_bold else typeset

    return "\n".join(
        [
            *map(latex.comment, ("This needs \\usepackage{booktabs}.", *paper.gaps)),
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex.escaped(caption(paper))}}}",
            r"\smallskip",
            *latex.tabular(*_grid(paper, latex.escaped, figure), len(paper.keys)),
            r"\end{table}",
        ]
    )


def as_html(paper: Paper) -> str:
    header, rows = _grid(paper, lambda text: (text, False), lambda text, bold: (text, bold))
    title = f"{', '.join(table.label for table in paper.tables)} by {', '.join(paper.keys)}"
    verdict = Verdict(
        "unfinished" if paper.gaps else "neutral",
        title + ", with gaps" * bool(paper.gaps),
        caption(paper),
    )
    sources = paper.tables[0].rows
    return render(
        "table.html",
        verdict=verdict,
        title=title,
        header=[text for text, _ in header],
        rows=rows,
        answers=[],
        plots=[],
        caption="",
        sources=sources,
        gaps=paper.gaps,
        notes=paper.notes,
    )


FORMATS = {
    "markdown": as_markdown,
    "json": as_json,
    "csv": as_csv,
    "latex": as_latex,
    "html": as_html,
}


def caption(paper: Paper) -> str:
    return " ".join(filter(None, _sentences(paper)))


def _sentences(paper: Paper) -> Iterator[str]:
    first, rows = paper.tables[0], [row for table in paper.tables for row in table.rows]
    named = (f"{one.label} ({declared(one.metric)})".removesuffix(" ()") for one in paper.tables)
    subject = f"{' and '.join(named)} over {_counted(rows, first.settings.over)}"
    spread = first.settings.spread or "interval"
    methods = " or ".join(sorted({row.mean.method for row in rows if row.mean.method}))
    if first.settings.statistic == "iqm":
        yield f"Interquartile mean of {subject}, with its 95 % interval by {BOOTSTRAP}."
    else:
        how = f" ({methods})" if methods and spread == "interval" else ""
        yield f"Mean {subject}, ± {_SPREADS[spread]}{how}."
    yield formats.best_caption(first)
    if paper.overall and first.settings.references:
        yield (
            "IQM is the interquartile mean over all columns, of scores that are normalised by "
            f"reference scores, with its 95 % interval by {BOOTSTRAP}."
        )
    if any(not table.settings.references for table in paper.overall):
        yield "The last column is over all the others, with equal weights."
    if any(cell.is_bold for cell in paper.cells):
        yield "Bold marks the best, and those that are not surely worse at the 5 % level."
    if lacking := max(
        sum(row.lacking for row in table.rows if row.episodes or row.mean.failed)
        for table in paper.tables
    ):
        yield (
            f"A value is missing for {lacking:,} of the episodes. A failure counts as the worst "
            "value or, if there is none, leaves n/a."
        )
    yield formats.imagined_caption(first)


def _counted(rows: Sequence[GroupRow], over: Sequence[str]) -> str:
    known = [row for row in rows if row.mean.value is not None] or rows
    count = _range([row.mean.episodes for row in known])
    if over:
        each = _range([round(row.episodes / max(1, row.mean.episodes)) for row in known])
        return f"{count} runs, one for each {' and '.join(over)}, of {each} episodes each"
    if any(row.mean.units < row.mean.episodes for row in known):
        return f"{count} episodes in {_range([row.mean.units for row in known])} independent units"
    return f"{count} episodes"


def _range(counts: Sequence[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _figures(cell: Cell) -> JSONDict:
    found = formats.figures(cell.table, cell.row)
    value = found.pop(cell.table.settings.statistic)
    if cell.table.settings.statistic == "iqm":
        low, high = cell.interval or (None, None)
        found |= {
            "interval_low": low,
            "interval_high": high,
            "interval_method": cell.interval and BOOTSTRAP,
        }
    own = {
        "column": cell.title,
        "metric": cell.table.metric.name,
        "statistic": cell.table.settings.statistic,
    }
    return own | {"value": value, "spread": cell.spread, "is_bold": cell.is_bold} | found


def _grid(
    paper: Paper, key: Callable[[str], T], figure: Callable[[str, bool], T]
) -> tuple[list[T], list[list[T]]]:
    columns = grouped(paper.cells, lambda cell: (cell.title, id(cell.table)))
    scales = grouped(paper.cells, lambda cell: (id(cell.table), cell.row.task)).values()
    decimals = {
        id(cell): most for own in scales for most in [max(map(_decimals, own))] for cell in own
    }
    shown = [
        {cell.method: figure(_shown(cell, decimals[id(cell)]), cell.is_bold) for cell in cells}
        for cells in columns.values()
    ]
    methods = sorted(
        {cell.method for cell in paper.cells}, key=lambda one: list(map(natural_key, one))
    )
    rows = [
        [*map(key, method), *(own.get(method, key("n/a")) for own in shown)] for method in methods
    ]
    return list(map(key, [*paper.keys, *(title for title, _ in columns)])), rows


def _decimals(cell: Cell) -> int:
    """Show two digits of the spread, but no more than four of the figure."""
    value = cell.row.mean.value
    spread = cell.spread or (cell.interval and (cell.interval[1] - cell.interval[0]) / 2)
    digits = [(abs(value or 0), 4 if spread else 3), (spread or 0, 2)]
    wanted = [count - 1 - math.floor(math.log10(size)) for size, count in digits if size]
    return max(0, min(wanted, default=0))


def _shown(cell: Cell, decimals: int) -> str:
    def written(number: float) -> str:
        return f"{number:z.{decimals}f}" if decimals <= 6 and abs(number) < 1e9 else f"{number:.2e}"

    if (value := cell.row.mean.value) is None:
        return "n/a"
    if cell.interval:
        return f"{written(value)} [{', '.join(map(written, cell.interval))}]"
    return written(value) if cell.spread is None else f"{written(value)} ± {written(cell.spread)}"
