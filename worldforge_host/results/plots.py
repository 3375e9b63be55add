"""The geometry of an evaluation's plots: a failure's positions, and an evaluator's own series."""

from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.plots import Axis

_ROLES = ("start", "goal", "predicted")
_LEFT, _RIGHT, _BOTTOM, _TOP = 44, 344, 220, 20
_MOST_OBJECTS = 8
_SMALLEST_SPAN = 0.2
_FARTHEST = 1e100


class Track(NamedTuple):
    label: str
    points: dict[str, tuple[float, float]]


class View(NamedTuple):
    title: str
    across: Axis
    up: Axis
    tracks: list[Track]


def position_views(positions: Sequence[JSONDict]) -> list[View]:
    """Return the view from the side and, if anything differs in z, the view from above."""
    positions = positions[:_MOST_OBJECTS]
    points = [marks[role] for marks in positions for role in _ROLES if marks[role]]
    if not points:
        return []
    views = [_view("From the side: x across, y up (m)", positions, points, 1)]
    if max(point[2] for point in points) - min(point[2] for point in points) > 1e-3:
        views.append(_view("From above: x across, z up (m)", positions, points, 2))
    return views


def _view(title: str, positions: Sequence[JSONDict], points: list[list[float]], up: int) -> View:
    def bounded(point: list[float]) -> tuple[float, float]:
        x, y = (max(-_FARTHEST, min(_FARTHEST, point[axis])) for axis in (0, up))
        return x, y

    xs, ys = zip(*map(bounded, points), strict=True)
    width, height = _RIGHT - _LEFT, _BOTTOM - _TOP
    # One scale for both axes, so that distances look true; never finer than floats can tell apart.
    span = max(_SMALLEST_SPAN, max(map(abs, xs + ys)) * 1e-6)
    per_pixel = 1.55 * max((max(xs) - min(xs)) / width, (max(ys) - min(ys)) / height, span / height)

    across = _axis(xs, per_pixel * width, _LEFT, _RIGHT)
    upward = _axis(ys, per_pixel * height, _BOTTOM, _TOP)
    tracks = []
    for marks in positions:
        placed = {role: bounded(marks[role]) for role in _ROLES if marks[role]}
        pixels = {role: (across.at(x), upward.at(y)) for role, (x, y) in placed.items()}
        tracks.append(Track(marks["label"], pixels))
    return View(title, across, upward, tracks)


_SERIES_FRAME = (64, 344, 190, 10)
_SMALLEST_SERIES_SPAN = 1e-3


class SeriesPlot(NamedTuple):
    across: Axis
    up: Axis
    series: list[tuple[str, list[tuple[float, float]]]]


def series_plot(figure: JSONDict) -> SeriesPlot:
    xs, ys = zip(*(point for line in figure["series"] for point in line["points"]), strict=True)
    left, right, bottom, top = _SERIES_FRAME
    width, height = right - left, bottom - top
    steps = [_span(xs) / width, _span(ys) / height]
    if figure["style"] == "map":
        steps = [max(steps)] * 2
    across, up = (
        _axis(xs, steps[0] * width, left, right),
        _axis(ys, steps[1] * height, bottom, top),
    )
    series = [
        (line["label"], [(across.at(x), up.at(y)) for x, y in line["points"]])
        for line in figure["series"]
    ]
    return SeriesPlot(across, up, series)


def _span(values: Sequence[float]) -> float:
    """Leave a margin, and never go finer than floats or a reader can tell apart."""
    return (
        1.12 * max(max(values) - min(values), max(map(abs, values)) * 1e-4) or _SMALLEST_SERIES_SPAN
    )


def _axis(values: Sequence[float], span: float, start: int, end: int) -> Axis:
    middle, span = (min(values) + max(values)) / 2, max(span, 1e-12)
    return Axis(middle - span / 2, middle + span / 2, start, end)
