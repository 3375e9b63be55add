"""The layout of a paper's table: a line for each method, and a figure ± its spread in each cell."""

import math
from collections.abc import Iterator, Sequence

from worldforge_host.compare.episodes import grouped
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.ordering import natural_key
from worldforge_host.reports.phrases import declared
from worldforge_host.tables.document import Bold, Document, TableAnswer
from worldforge_host.tables.formats import details_of, provisos
from worldforge_host.tables.paper import BOOTSTRAP, Cell, cells_of
from worldforge_host.tables.table import GroupRow, MetricTable

_SPREADS = {
    "interval": "the wider side of its 95 % confidence interval",
    "stderr": "its standard error",
    "std": "the standard deviation",
}


def document_of(tables: Sequence[MetricTable]) -> Document:
    first, notes = tables[0], [*tables[0].notes]
    cells = list(cells_of(tables, notes))
    keys = [key for key in first.columns if key != first.settings.column]
    title = f"{', '.join(table.label for table in tables)} by {', '.join(keys)}"

    texts = {}
    for same_scale in grouped(cells, lambda cell: (id(cell.table), cell.row.task)).values():
        decimals = max(map(_decimals, same_scale))
        for cell in same_scale:
            text = _shown(cell, decimals)
            texts[cell.method, cell.column] = Bold(text) if cell.is_bold else text
    columns = dict.fromkeys(cell.column for cell in cells)
    methods = sorted({cell.method for cell in cells}, key=lambda one: list(map(natural_key, one)))
    return Document(
        first,
        title,
        keys,
        header=[*keys, *(heading for heading, _ in columns)],
        lines=[[*one, *(texts.get((one, column), "n/a") for column in columns)] for one in methods],
        records=[(cell.row, _record(cell)) for cell in cells],
        caption=" ".join(filter(None, _caption(tables, cells))),
        answer=TableAnswer(title),
        notes=notes,
        gaps=list(dict.fromkeys(gap for cell in cells for gap in cell.table.gaps)),
    )


def _caption(tables: Sequence[MetricTable], cells: Sequence[Cell]) -> Iterator[str]:
    settings, rows = tables[0].settings, [row for table in tables for row in table.rows]
    named = (f"{one.label} ({declared(one.metric)})".removesuffix(" ()") for one in tables)
    subject = f"{' and '.join(named)} over {_counted(rows, settings.over)}"
    spread = settings.spread or "interval"
    methods = " or ".join(sorted({row.mean.method for row in rows if row.mean.method}))
    if settings.statistic == "iqm":
        yield f"Interquartile mean of {subject}, with its 95 % interval by {BOOTSTRAP}."
    else:
        how = f" ({methods})" if methods and spread == "interval" else ""
        yield f"Mean {subject}, ± {_SPREADS[spread]}{how}."
    overall = [cell.table.settings for cell in cells if cell.is_overall]
    if any(one.references for one in overall):
        yield (
            "IQM is the interquartile mean over all columns, of scores that are normalised by "
            f"reference scores, with its 95 % interval by {BOOTSTRAP}."
        )
    if any(not one.references for one in overall):
        yield "The last column is over all the others, with equal weights."
    if any(cell.is_bold for cell in cells):
        yield "Bold marks the best, and those that are not surely worse at the 5 % level."
    if lacking := max(
        sum(row.lacking for row in table.rows if row.episodes or row.mean.failed)
        for table in tables
    ):
        yield (
            f"A value is missing for {lacking:,} of the episodes. A failure counts as the worst "
            "value or, if there is none, leaves n/a."
        )
    yield from provisos(tables[0])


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


def _record(cell: Cell) -> JSONDict:
    return {
        "column": cell.title,
        "metric": cell.table.metric.name,
        "statistic": cell.table.settings.statistic,
        "value": cell.row.mean.value,
        "spread": cell.spread,
        "is_bold": cell.is_bold,
        **details_of(cell.table, cell.row),
    }


def _decimals(cell: Cell) -> int:
    """Show two digits of the spread, but no more than four of the figure."""
    value, interval = cell.row.mean.value, cell.row.mean.interval
    is_iqm = cell.table.settings.statistic == "iqm"
    spread = (interval[1] - interval[0]) / 2 if is_iqm and interval else cell.spread
    digits = [(abs(value or 0), 4 if spread else 3), (spread or 0, 2)]
    wanted = [count - 1 - math.floor(math.log10(size)) for size, count in digits if size]
    return max(0, min(wanted, default=0))


def _shown(cell: Cell, decimals: int) -> str:
    def written(number: float) -> str:
        return f"{number:z.{decimals}f}" if decimals <= 6 and abs(number) < 1e9 else f"{number:.2e}"

    value, interval = cell.row.mean.value, cell.row.mean.interval
    if value is None:
        return "n/a"
    if cell.table.settings.statistic == "iqm" and interval:
        return f"{written(value)} [{', '.join(map(written, interval))}]"
    return written(value) if cell.spread is None else f"{written(value)} ± {written(cell.spread)}"
