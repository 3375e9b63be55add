"""The geometry of an evaluation's plots: a failure's positions, and a figure's series."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.plots import Axis, LogAxis

_ROLES = ("start", "goal", "predicted")
_MOST_OBJECTS = 8
_FARTHEST = 1e100
# The pixels at which each axis starts and ends.
_POSITIONS_FRAME = (44, 344), (220, 20)
_SERIES_FRAME = (64, 344), (190, 10)

Point = tuple[float, float]


class Plot(NamedTuple):
    """Two axes, and the pixels of each labelled series. Those of an object are keyed by role."""

    title: str
    across: Axis
    up: Axis
    series: Sequence[tuple[str, list[Point] | dict[str, Point]]]


def position_views(positions: Sequence[JSONDict]) -> list[Plot]:
    """Return the view from the side and, if anything differs in z, the view from above."""
    positions = positions[:_MOST_OBJECTS]
    if not (zs := [marks[role][2] for marks in positions for role in _ROLES if marks[role]]):
        return []
    views = [_view("From the side: x across, y up (m)", positions, 1)]
    if max(zs) - min(zs) > 1e-3:
        views.append(_view("From above: x across, z up (m)", positions, 2))
    return views


def _view(title: str, positions: Sequence[JSONDict], upward: int) -> Plot:
    def bounded(point: list[float]) -> Point:
        x, y = (max(-_FARTHEST, min(_FARTHEST, point[axis])) for axis in (0, upward))
        return x, y

    objects = [{role: bounded(one[role]) for role in _ROLES if one[role]} for one in positions]
    points = [point for marks in objects for point in marks.values()]
    across, up = _axes(points, _POSITIONS_FRAME, 1.55, least_span=0.2, is_map=True)
    tracks = [
        (one["label"], {role: (across.at(x), up.at(y)) for role, (x, y) in marks.items()})
        for one, marks in zip(positions, objects, strict=True)
    ]
    return Plot(title, across, up, tracks)


def series_plot(figure: JSONDict) -> Plot:
    is_logarithmic = figure.get("is_logarithmic")
    scale = math.log10 if is_logarithmic else float
    lines = [(one["label"], [(x, scale(y)) for x, y in one["points"]]) for one in figure["series"]]
    points = [point for _, line in lines for point in line]
    across, up = _axes(points, _SERIES_FRAME, 1.12, least_span=0, is_map=figure["style"] == "map")
    series = [(label, [(across.at(x), up.at(y)) for x, y in line]) for label, line in lines]
    return Plot(figure["title"], across, LogAxis(*up) if is_logarithmic else up, series)


def _axes(
    points: Sequence[Point], frame: Sequence[Point], room: float, *, least_span: float, is_map: bool
) -> list[Axis]:
    """Fit both axes around the points. A map has one scale for both, so distances look true."""
    middles, scales = [], []
    for values, (start, end) in zip(zip(*points, strict=True), frame, strict=True):
        # Never go finer than floats or a reader can tell apart.
        span = max(max(values) - min(values), max(map(abs, values)) * 1e-4, least_span)
        middles.append((min(values) + max(values)) / 2)
        scales.append(max(room * span or 1e-3, 1e-12) / abs(end - start))

    axes = []
    for middle, scale, (start, end) in zip(middles, scales, frame, strict=True):
        half = (max(scales) if is_map else scale) * abs(end - start) / 2
        axes.append(Axis(middle - half, middle + half, start, end))
    return axes
