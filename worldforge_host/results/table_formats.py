"""A table of evaluations in each format."""

from collections import defaultdict
from typing import NamedTuple

from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.ordering import as_number, natural_key
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.phrases import declared, figure, pairs, span
from worldforge_host.reports.plots import Axis, axis_around
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_lines, markdown_table, markdown_text, visible
from worldforge_host.results.tables import Table, TableRow

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_LEFT, _RIGHT, _BOTTOM, _TOP = 64, 640, 250, 12
_MOST_NAMED_TICKS = 12


class Curve(NamedTuple):
    """A point is its x, and the y of its figure and of its interval's two ends."""

    label: str
    points: list[tuple[float, float, float, float]]


class CurvePlot(NamedTuple):
    key: str
    ticks: list[tuple[float, str]]
    across: Axis
    up: Axis
    curves: list[Curve]


def as_json(table: Table) -> str:
    return indented_json(
        {
            "schema_version": 1,
            "metric": to_stored(table.metric),
            "statistic": table.settings.statistic,
            "by": table.columns,
            "over": list(table.settings.over),
            "rows": [
                {"keys": row.keys, **_figures(table, row), "run_ids": row.run_ids}
                for row in table.rows
            ],
            "notes": table.notes,
            "gaps": table.gaps,
        }
    )


def as_csv(table: Table) -> str:
    header = [*table.columns, *_figures(table, table.rows[0])]
    rows = (
        [*map(_csv_key, row.keys.values()), *_figures(table, row).values()] for row in table.rows
    )
    return "\r\n".join(csv_lines(header, rows))


def as_markdown(table: Table) -> str:
    lines = [markdown_text(line) for line in (caption(table), *table.gaps, *table.notes)]
    return "\n\n".join([markdown_table(*_shown(table)), *lines])


def as_latex(table: Table) -> str:
    """For the package booktabs."""
    header, rows = _shown(table)
    lines = [
        " & ".join(visible(cell).translate(_LATEX) for cell in row) + r" \\"
        for row in (header, *rows)
    ]
    alignment = ("l" * len(table.columns)).ljust(len(header), "r")
    return "\n".join(
        [
            *(f"% {' '.join(visible(line).split())}" for line in (caption(table), *table.gaps)),
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
            r"\end{tabular}",
        ]
    )


def as_html(table: Table) -> str:
    header, rows = _shown(table)
    values = {"table": table, "header": header, "rows": rows, "caption": caption(table)}
    return render("table.html", verdict=verdict_of(table), plot=curve_plot(table), **values)


FORMATS = {
    "markdown": as_markdown,
    "json": as_json,
    "csv": as_csv,
    "latex": as_latex,
    "html": as_html,
}


def caption(table: Table) -> str:
    over = table.settings.over
    counted = f"runs, one for each {' and '.join(over)}" if over else "episodes"
    return (
        f"{table.metric.name}: {declared(table.metric)}. Intervals are at 95 %, over n {counted}."
    )


def curve_plot(table: Table) -> CurvePlot | None:
    """Plot along the last column of numbers, or else the last, with a curve for the others."""
    if not (rows := [(row.keys, row.estimate) for row in table.rows if row.estimate]):
        return None
    numeric = [
        key for key in table.columns if all(as_number(keys[key]) is not None for keys, _ in rows)
    ]
    key = (numeric or table.columns)[-1]
    names = sorted({keys[key] for keys, _ in rows}, key=natural_key)
    places = {name: float(name) if numeric else place for place, name in enumerate(names)}
    ends = [end for _, found in rows for end in (found.value, *(found.interval or ()))]
    across, up = axis_around(list(places.values()), _LEFT, _RIGHT), axis_around(ends, _BOTTOM, _TOP)
    curves = defaultdict(list)
    for keys, found in rows:
        heights = [up.at(end) for end in (found.value, *(found.interval or [found.value] * 2))]
        label = pairs({other: keys[other] for other in keys if other != key})
        curves[label].append((across.at(places[keys[key]]), heights[0], heights[1], heights[2]))
    named = [
        (across.at(places[name]), name) for name in names[:: 1 + len(names) // _MOST_NAMED_TICKS]
    ]
    drawn = [Curve(label, sorted(points)) for label, points in curves.items()]
    return CurvePlot(key, across.ticks(8) if numeric else named, across, up, drawn)


def verdict_of(table: Table) -> Verdict:
    metric = table.metric
    measured = [(row.keys, row.estimate.value) for row in table.rows if row.estimate]
    if metric.higher_is_better is None:
        title = f"{metric.name} by {', '.join(table.columns)}"
        detail = "No row is called best, as the suite does not say which way is better."
    else:
        pick = max if metric.higher_is_better else min
        keys, best = pick(measured, key=lambda row: row[1], default=({}, None))
        title = f"Best at {pairs(keys)}"
        detail = (
            f"{metric.name} is {figure(best)} there. The best of many rows is partly lucky: "
            "confirm it on other seeds."
        )
    if table.gaps:
        return Verdict("unfinished", f"{title}, with gaps", detail)
    return Verdict("neutral", title, detail)


def _figures(table: Table, row: TableRow) -> JSONDict:
    found = row.estimate
    low, high = (found and found.interval) or (None, None)
    return {
        table.settings.statistic: found.value if found else None,
        "interval_low": low,
        "interval_high": high,
        "count": found.size if found else 0,
        "episodes": row.episodes,
        "episodes_without_value": row.lacking,
    }


def _csv_key(text: str) -> object:
    """As text, a negative number would be guarded like a formula."""
    number = as_number(text)
    return number if number is not None and number < 0 else text


def _shown(table: Table) -> tuple[list[str], list[list[str]]]:
    name = "IQM" if table.settings.statistic == "iqm" else "mean"
    header = [*table.columns, f"{name} {table.metric.name}", "95 % interval", "n"]
    has_gaps = any(row.lacking for row in table.rows)
    rows = [
        [
            *row.keys.values(),
            figure(row.estimate.value if row.estimate else None),
            span(row.estimate.interval if row.estimate else None),
            str(row.estimate.size if row.estimate else 0),
            *([str(row.lacking)] if has_gaps else []),
        ]
        for row in table.rows
    ]
    return header + (["episodes without a value"] if has_gaps else []), rows
