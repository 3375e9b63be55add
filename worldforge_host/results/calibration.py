"""Plots of observed against nominal coverage, for episodes that report `calibration@H`."""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from worldforge_host.compare.statistics import mean
from worldforge_host.core.json_values import JSONDict
from worldforge_host.results.plots import SeriesPlot, series_plot
from worldforge_host.results.projection import Evaluation

_MOST_PLOTS = 6
_DIAGONAL = {"label": "calibrated", "points": [(0, 0), (1, 1)], "is_reference": True}


def calibration_plots(evaluation: Evaluation) -> Iterator[tuple[JSONDict, SeriesPlot]]:
    """Yield a figure for each horizon, the longest first, with a line for each provider."""
    names = (name.partition("@") for name in evaluation.reported_metrics)
    for horizon in [horizon for name, _, horizon in names if name == "coverage90"][:_MOST_PLOTS]:
        series = [_line(evaluation, provider, horizon) for provider in evaluation.providers]
        if any(line["points"] for line in series):
            figure = {"title": f"Calibration at step {horizon}", "style": "lines"}
            labels = {"x": "nominal coverage", "y": "observed coverage"}
            drawn = {**figure, **labels, "series": [*series, _DIAGONAL]}
            yield drawn, series_plot(drawn)


def _line(evaluation: Evaluation, provider: str, horizon: str) -> JSONDict:
    """A provider without samples stays in the legend, so that the others keep their colours."""
    rows = [row for row in evaluation.rows if row.provider == provider]
    reported = (row.metrics.get(f"calibration@{horizon}") for row in rows)
    curves = [curve for curve in reported if _is_curve(curve)]
    note = "" if len(curves) == len(rows) else f" ({len(curves):,} of {len(rows):,} starts)"
    return {"label": provider + (note if curves else " (no intervals)"), "points": _mean(curves)}


def _is_curve(reported: object) -> TypeGuard[JSONDict]:
    """Any suite may use the name, so check for shares by their nominal percentage."""
    return isinstance(reported, dict) and all(
        level.isdecimal() and isinstance(share, int | float) for level, share in reported.items()
    )


def _mean(curves: Sequence[JSONDict]) -> list[tuple[float, float]]:
    levels = sorted({level for curve in curves for level in curve}, key=int)
    return [
        (int(level) / 100, mean([curve[level] for curve in curves if level in curve]))
        for level in levels
    ]
