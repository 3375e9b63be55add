"""The geometry of a plot that a suite attached."""

from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.model.json_values import JSONDict
from worldforge_host.rendering.axes import Axis

_LEFT, _RIGHT, _BOTTOM, _TOP = 64, 344, 190, 10
_SMALLEST_SPAN = 1e-3


class SeriesPlot(NamedTuple):
    across: Axis
    up: Axis
    series: list[tuple[str, list[tuple[float, float]]]]


def series_plot(figure: JSONDict) -> SeriesPlot:
    xs, ys = zip(*(point for each in figure["series"] for point in each["points"]), strict=True)
    width, height = _RIGHT - _LEFT, _BOTTOM - _TOP
    steps = [_span(xs) / width, _span(ys) / height]
    if figure["style"] == "map":
        steps = [max(steps)] * 2
    across, up = (
        _axis(xs, steps[0] * width, _LEFT, _RIGHT),
        _axis(ys, steps[1] * height, _BOTTOM, _TOP),
    )
    series = [
        (each["label"], [(across.at(x), up.at(y)) for x, y in each["points"]])
        for each in figure["series"]
    ]
    return SeriesPlot(across, up, series)


def _span(values: Sequence[float]) -> float:
    """Leave a margin, and never go finer than floats or a reader can tell apart."""
    return 1.12 * max(max(values) - min(values), max(map(abs, values)) * 1e-4) or _SMALLEST_SPAN


def _axis(values: Sequence[float], span: float, start: int, end: int) -> Axis:
    middle, span = (min(values) + max(values)) / 2, max(span, 1e-12)
    return Axis(middle - span / 2, middle + span / 2, start, end)
