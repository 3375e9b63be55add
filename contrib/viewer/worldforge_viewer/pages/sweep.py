"""A metric over many evaluations as curves: along a run's checkpoints, or a perturbation."""

import math
from collections import defaultdict
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import JSONDict, WorldForgeError, reading
from worldforge_viewer.addresses import address, pair_address, run_address, words
from worldforge_viewer.responses import log_of, page


def show(request: Request) -> Response:
    log, query = log_of(request), request.query_params
    if not (names := query.getlist("run")):
        raise WorldForgeError("a curve takes one run at least: tick some in the list of runs")
    try:
        table = log.table(
            names,
            metric=query.get("metric") or None,
            over=list(filter(None, query.getlist("over"))),
            vary=words(query.get("vary")),
        )
    except WorldForgeError as refusal:
        shown = {"names": names, "run": log.run(names[0]), "refusal": str(refusal)}
        return page(request, "sweep.html", status=400, table=None, **shown)
    plots = [
        _plot(table, [row for row in table.rows if row.factor in (None, factor)], factor)
        for factor in table.factors
    ]
    plots = plots or [_plot(table, table.rows, _along(table, query.get("along")))]
    run = log.run(table.rows[0].run_ids[-1])
    return page(request, "sweep.html", names=names, run=run, table=table, plots=plots, link=_link)


def _along(table: reading.Table, wanted: str | None) -> str:
    """By default, plot along the column of numbers that has the most values."""
    texts = {key: {row.keys[key] for row in table.rows} for key in table.columns}
    numeric = [key for key in texts if all(map(_is_number, texts[key]))]
    longest = max(reversed(numeric or table.columns), key=lambda key: len(texts[key]))
    return wanted if wanted in texts else longest


def _plot(table: reading.Table, rows: Sequence[reading.TableRow], along: str) -> JSONDict:
    texts = list(dict.fromkeys(row.keys[along] for row in rows))
    is_numeric = all(map(_is_number, texts))
    places = {text: float(text) if is_numeric else place for place, text in enumerate(texts)}
    if is_logarithmic := 0 < min(places.values()) <= max(places.values()) / 100:
        places = {text: math.log10(place) for text, place in places.items()}
    curves = defaultdict(list)
    for row in rows:
        others = [key for key in row.keys if key not in (along, *table.factors)]
        label = ", ".join(f"{key}={row.keys[key]}" for key in others)
        low, high = row.interval or (None, None)
        point = {"x": places[row.keys[along]], "y": row.mean, "low": low, "high": high}
        curves[label or table.metric].append(point | {"link": _link(row)})
    return {
        "x": along + ", on a logarithmic axis" * is_logarithmic,
        "y": table.metric,
        "ticks": sorted((place, text) for text, place in places.items()),
        "curves": list(curves.items()),
    }


def _link(row: reading.TableRow) -> str:
    """A perturbed row opens the start that lost most, clean and perturbed."""
    if row.drop and row.drop.pairs:
        return pair_address(row.drop.worst_first[0])
    first, *others = row.run_ids
    return address("/sweep", {"run": row.run_ids}) if others else run_address(first)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
