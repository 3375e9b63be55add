"""A table of evaluations in each format."""

import math
from collections import defaultdict
from typing import NamedTuple

from worldforge_host.compare import wording
from worldforge_host.compare.tables import Table, TableRow
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.ordering import as_number, natural_key
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.commands import rerun_command
from worldforge_host.reports.outcome import NOT_COMPARABLE, Verdict
from worldforge_host.reports.phrases import declared, figure, pairs, span
from worldforge_host.reports.plots import Axis, LogAxis, axis_around, needs_log_scale
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import (
    csv_lines,
    markdown_code,
    markdown_table,
    markdown_text,
    visible,
)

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
    is_logarithmic: bool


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
            "answer": verdict_of(table).detail,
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
    _, answer, command = _answer(table)
    lines = [markdown_text(line) for line in (caption(table), *table.gaps, *table.notes)]
    lines.append(markdown_text(answer) + (f" {markdown_code(command)}" if command else ""))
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
    methods = wording.methods([row.mean for row in table.rows])
    rows = [value.row for row in table.rows for entry in row.entries for value in entry.values]
    imagined = wording.imagined_notice(rows)
    if diverged := sum(row.has_diverged for row in rows):
        imagined += f" It diverged in {diverged:,} episodes, which count as failures."
    sentences = f"{table.metric.name}: {declared(table.metric)}. n counts {counted}.", methods
    return " ".join(filter(None, (*sentences, imagined)))


def curve_plot(table: Table) -> CurvePlot | None:
    """Plot along the last column of numbers, or else the last, with a curve for the others."""
    if not (
        rows := [
            (row.keys, row.mean.value, row.mean.interval)
            for row in table.rows
            if row.mean.value is not None
        ]
    ):
        return None
    numeric = [
        key for key in table.columns if all(as_number(keys[key]) is not None for keys, *_ in rows)
    ]
    key = (numeric or table.columns)[-1]
    names = sorted({keys[key] for keys, *_ in rows}, key=natural_key)
    places = {name: float(name) if numeric else place for place, name in enumerate(names)}
    ends = [end for _, value, interval in rows for end in (value, *(interval or ()))]
    across, up = axis_around(list(places.values()), _LEFT, _RIGHT), axis_around(ends, _BOTTOM, _TOP)
    # Errors often fall by orders of magnitude in training. An interval down to 0 ends at the axis.
    means = [value for _, value, _ in rows]
    if is_logarithmic := table.metric.higher_is_better is False and needs_log_scale(means):
        up = LogAxis(*axis_around([math.log10(end) for end in ends if end > 0], _BOTTOM, _TOP))

    def height(end: float) -> float:
        return up.at((math.log10(end) if end > 0 else up.low) if is_logarithmic else end)

    curves = defaultdict(list)
    for keys, value, interval in rows:
        heights = [height(end) for end in (value, *(interval or [value] * 2))]
        label = pairs({other: keys[other] for other in keys if other != key})
        curves[label].append((across.at(places[keys[key]]), heights[0], heights[1], heights[2]))
    named = [
        (across.at(places[name]), name) for name in names[:: 1 + len(names) // _MOST_NAMED_TICKS]
    ]
    drawn = [Curve(label, sorted(points)) for label, points in curves.items()]
    return CurvePlot(key, across.ticks(8) if numeric else named, across, up, drawn, is_logarithmic)


def verdict_of(table: Table) -> Verdict:
    title, answer, command = _answer(table)
    detail = f"{answer} {command or ''}".strip()
    if table.gaps:
        return Verdict("unfinished", f"{title}, with gaps", detail)
    return Verdict("neutral", title, detail)


def _answer(table: Table) -> tuple[str, str, str | None]:
    """Return a title, who leads and how surely, and a command that tests that on fresh seeds."""
    title = f"{table.metric.name} by {', '.join(table.columns)}"
    found = table.leader()
    if not (found and found[1]):
        return (
            title,
            "No row is called best: that takes two means of a metric with a direction.",
            None,
        )

    leader, against = found
    is_best, answer = wording.lead(f"The row {pairs(leader.keys)}", against)
    if is_best:
        closest = min(against, key=lambda place: against[place].gain)
        evidence = f"Against {pairs(table.rows[closest].keys)}: {wording.reason(against[closest])}."
        return f"Best at {pairs(leader.keys)}", f"{answer} {evidence}", None
    if table.metric.name.startswith("action_match@") and any(
        one.gain == 0 for one in against.values()
    ):
        answer += (
            f" Their errors may differ: see --metric mse@{table.metric.name.partition('@')[2]}."
        )

    entry = leader.entries[-1]
    if (
        table.settings.over
        or entry.run.imported
        or any(one.status == NOT_COMPARABLE for one in against.values())
    ):
        return title, answer, None
    command = rerun_command(entry.run, [entry.values[0].row.provider], "--fresh-seeds")
    return title, f"{answer} Its lead is partly luck, so measure it again on fresh seeds:", command


def _figures(table: Table, row: TableRow) -> JSONDict:
    low, high = row.mean.interval or (None, None)
    model = row.entries[-1].run.header.imagined_by
    return {
        **({"imagined_by": model} if model else {}),
        table.settings.statistic: row.mean.value,
        "interval_low": low,
        "interval_high": high,
        "count": row.mean.episodes,
        "episodes": row.episodes,
        "episodes_without_value": row.lacking,
        "interval_method": row.mean.method,
        "mean_of_the_rest": row.mean.of_the_rest,
    }


def _csv_key(text: str) -> object:
    """As text, a negative number would be guarded like a formula."""
    number = as_number(text)
    return number if number is not None and number < 0 else text


def _shown(table: Table) -> tuple[list[str], list[list[str]]]:
    name = "IQM" if table.settings.statistic == "iqm" else "mean"
    imagined = "imagined " if table.rows[0].entries[-1].run.header.simulator else ""
    header = [*table.columns, f"{name} {imagined}{table.metric.name}", "95 % interval", "n"]
    has_gaps = any(row.lacking for row in table.rows)
    rows = [
        [
            *row.keys.values(),
            figure(row.mean.value) if row.mean.value is not None else wording.shown(row.mean),
            span(row.mean.interval),
            str(row.mean.episodes),
            *([str(row.lacking)] if has_gaps else []),
        ]
        for row in table.rows
    ]
    return header + (["episodes without a value"] if has_gaps else []), rows
