"""The figures that a report makes of metrics named NAME@H, in the form of an evaluator's own."""

from collections.abc import Iterator
from typing import TypeGuard

from worldforge_host.compare.episodes import grouped
from worldforge_host.compare.statistics import mean
from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.plots import needs_log_scale
from worldforge_host.results.evaluation import Evaluation

_MOST_FIGURES = 6
_DIAGONAL = {"label": "calibrated", "points": [(0, 0), (1, 1)], "is_reference": True}

_Points = list[tuple[int, float]]


def horizon_figures(evaluation: Evaluation) -> Iterator[JSONDict]:
    """Yield a metric's means over the horizon, for each provider and for the copy baseline."""
    curves = _curves(evaluation)
    errors = [name for name in curves if name.endswith("mse") and not name.endswith("copy_mse")]
    shown = [name for name in curves if name in ("action_match", "crps", *errors)]
    for name in shown[:_MOST_FIGURES]:
        lines = dict(curves[name])
        copies = curves.get(f"{name.removesuffix('mse')}copy_mse", {}) if name in errors else {}
        # Providers may differ in it: by their latents, their strides or where they diverged.
        if len(set(map(tuple, copies.values()))) == 1:
            lines["the last observation, repeated"] = next(iter(copies.values()))
        else:
            lines |= {f"{provider}: repeated": curve for provider, curve in copies.items()}

        is_log = name in errors and needs_log_scale([y for one in lines.values() for _, y in one])
        series = [{"label": label, "points": sorted(curve)} for label, curve in lines.items()]
        title = f"Mean {name}{', on a log scale' if is_log else ''}"
        yield _figure(title, "predicted steps", "", series) | {"is_logarithmic": is_log}


def _curves(evaluation: Evaluation) -> dict[str, dict[str, _Points]]:
    """The means at two horizons or more, by metric and provider."""
    curves: dict[str, dict[str, _Points]] = {}
    for metric in evaluation.suite.metrics:
        name, at, horizon = metric.name.rpartition("@")
        for provider in evaluation.providers if at and horizon.isdecimal() else ():
            if (value := evaluation.mean(metric, provider).value) is not None:
                curves.setdefault(name, {}).setdefault(provider, []).append((int(horizon), value))
    return {name: lines for name, lines in curves.items() if max(map(len, lines.values())) > 1}


def calibration_figures(evaluation: Evaluation) -> Iterator[JSONDict]:
    """Yield observed against nominal coverage for each horizon, the longest first."""
    names = (name.partition("@") for name in evaluation.reported_metrics)
    for horizon in [horizon for name, _, horizon in names if name == "coverage90"][:_MOST_FIGURES]:
        series = [_coverage(evaluation, provider, horizon) for provider in evaluation.providers]
        if any(line["points"] for line in series):
            title = f"Calibration at step {horizon}"
            yield _figure(title, "nominal coverage", "observed coverage", [*series, _DIAGONAL])


def _coverage(evaluation: Evaluation, provider: str, horizon: str) -> JSONDict:
    """A provider without samples stays in the legend, so that the others keep their colours."""
    rows = [row for row in evaluation.rows if row.provider == provider]
    curves = list(filter(_is_curve, (row.metrics.get(f"calibration@{horizon}") for row in rows)))
    levels = grouped((item for curve in curves for item in curve.items()), lambda one: int(one[0]))
    points = [(level / 100, mean([y for _, y in levels[level]])) for level in sorted(levels)]
    note = "" if len(curves) == len(rows) else f" ({len(curves):,} of {len(rows):,} starts)"
    return {"label": provider + (note if curves else " (no intervals)"), "points": points}


def _is_curve(reported: object) -> TypeGuard[JSONDict]:
    """Any suite may use the name, so check for shares by their nominal percentage."""
    return isinstance(reported, dict) and all(
        level.isdecimal() and isinstance(share, int | float) for level, share in reported.items()
    )


def _figure(title: str, x: str, y: str, series: list[JSONDict]) -> JSONDict:
    return {"title": title, "style": "lines", "x": x, "y": y, "series": series}
