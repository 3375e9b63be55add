"""The geometry of a failure's plot: where each object started, should be, and was predicted."""

from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.model.json_values import JSONDict
from worldforge_host.rendering.axes import Axis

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

    def axis(values: Sequence[float], start: int, end: int) -> Axis:
        middle, reach = (min(values) + max(values)) / 2, per_pixel * abs(end - start) / 2
        return Axis(middle - reach, middle + reach, start, end)

    across, upward = axis(xs, _LEFT, _RIGHT), axis(ys, _BOTTOM, _TOP)
    tracks = []
    for marks in positions:
        placed = {role: bounded(marks[role]) for role in _ROLES if marks[role]}
        pixels = {role: (across.at(x), upward.at(y)) for role, (x, y) in placed.items()}
        tracks.append(Track(marks["label"], pixels))
    return View(title, across, upward, tracks)
