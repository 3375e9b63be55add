"""A metric over many evaluations, such as those of a run's checkpoints, as a curve."""

import math
from collections import defaultdict

from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import JSONDict, WorldForgeError, reading
from worldforge_viewer.addresses import address, run_address, words
from worldforge_viewer.responses import log_of, page


def show(request: Request) -> Response:
    log, query = log_of(request), request.query_params
    if not (names := query.getlist("run")):
        raise WorldForgeError("a curve takes one run at least: tick some in the list of runs")
    run = log.run(names[0])
    shared = {"names": names, "metrics": list(run.metrics), "tags": list(run.entry.tags)}
    try:
        table = log.table(
            names,
            metric=query.get("metric") or None,
            over=list(filter(None, query.getlist("over"))),
            vary=words(query.get("vary")),
        )
    except WorldForgeError as refusal:
        return page(request, "sweep.html", status=400, table=None, refusal=str(refusal), **shared)
    plot = _plot(table, query.get("along"))
    return page(request, "sweep.html", status=200, table=table, plot=plot, **shared)


def _plot(table: reading.Table, along: str | None) -> JSONDict:
    """Plot along the column that has the most values, with a curve for the others."""
    columns = {
        key: list(dict.fromkeys(row.keys[key] for row in table.rows)) for key in table.columns
    }
    numeric = [key for key, texts in columns.items() if all(map(_is_number, texts))]
    if along not in columns:
        along = max(reversed(numeric or table.columns), key=lambda key: len(columns[key]))
    curves = defaultdict(list)
    for row in table.rows:
        label = ", ".join(f"{key}={value}" for key, value in row.keys.items() if key != along)
        x = float(row.keys[along]) if along in numeric else columns[along].index(row.keys[along])
        low, high = row.interval or (None, None)
        point = {"x": x, "y": row.mean, "low": low, "high": high, "link": _link(row)}
        curves[label or table.metric].append(point)
    return {
        "x": along,
        "y": table.metric,
        "names": None if along in numeric else columns[along],
        "curves": list(curves.items()),
    }


def _link(row: reading.TableRow) -> str:
    first, *others = row.run_ids
    return address("/sweep", {"run": row.run_ids}) if others else run_address(first)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
