"""Plots over the horizon, for metrics that are named NAME@H: errors, and `action_match`."""

import math
from collections.abc import Iterator

from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.plots import LogAxis, needs_log_scale
from worldforge_host.results.plots import SeriesPlot, series_plot
from worldforge_host.results.projection import Evaluation

_MOST_PLOTS = 6

_Points = list[tuple[int, float]]


def horizon_plots(evaluation: Evaluation) -> Iterator[tuple[JSONDict, SeriesPlot]]:
    """Yield each figure, with a line for each provider. An error has its copy baseline too."""
    curves = _curves(evaluation)
    errors = [name for name in curves if name.endswith("mse") and not name.endswith("copy_mse")]
    shown = [name for name in curves if name in ("action_match", "crps", *errors)]
    for name in shown[:_MOST_PLOTS]:
        lines = dict(curves[name])
        copies = curves.get(f"{name.removesuffix('mse')}copy_mse", {}) if name in errors else {}
        # Providers may differ in it: by their latents, their strides or where they diverged.
        if len(set(map(tuple, copies.values()))) == 1:
            lines["the last observation, repeated"] = next(iter(copies.values()))
        else:
            lines |= {f"{provider}: repeated": curve for provider, curve in copies.items()}
        yield _plot(name, lines)


def _curves(evaluation: Evaluation) -> dict[str, dict[str, _Points]]:
    """The means at two horizons or more, by metric and provider."""
    curves: dict[str, dict[str, _Points]] = {}
    # In the run's order, which gives a provider the colour that it has in the other plots.
    order = evaluation.providers
    summaries = sorted(evaluation.summaries, key=lambda summary: order.index(summary.provider))
    for metric in evaluation.suite.metrics:
        name, at, horizon = metric.name.rpartition("@")
        for summary in summaries if at and horizon.isdecimal() else ():
            if (figures := summary.metrics.get(metric.name)) and figures["mean"] is not None:
                curve = curves.setdefault(name, {}).setdefault(summary.provider, [])
                curve.append((int(horizon), figures["mean"]))
    return {name: lines for name, lines in curves.items() if max(map(len, lines.values())) > 1}


def _plot(name: str, lines: dict[str, _Points]) -> tuple[JSONDict, SeriesPlot]:
    values = [value for curve in lines.values() for _, value in curve]
    is_logarithmic = name.endswith("mse") and needs_log_scale(values)
    scale = math.log10 if is_logarithmic else float
    series = [
        {"label": label, "points": [(horizon, scale(value)) for horizon, value in sorted(curve)]}
        for label, curve in lines.items()
    ]
    title = f"Mean {name}{', on a log scale' if is_logarithmic else ''}"
    figure = {"title": title, "style": "lines", "x": "predicted steps", "y": "", "series": series}
    plot = series_plot(figure)
    return figure, plot._replace(up=LogAxis(*plot.up)) if is_logarithmic else plot
