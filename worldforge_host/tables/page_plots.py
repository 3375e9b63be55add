"""The geometry of a table's curves on its HTML page, which needs no plotting library."""

import math
from typing import NamedTuple

from worldforge_host.reports.plots import Axis, LogAxis, axis_around
from worldforge_host.tables.curves import Panel, Point

_LEFT, _RIGHT, _BOTTOM, _TOP = 64, 640, 250, 12
_MOST_NAMED_TICKS = 12


class CurvePlot(NamedTuple):
    """A panel, with its points in pixels."""

    panel: Panel
    ticks: list[tuple[float, str]]
    across: Axis
    up: Axis
    curves: dict[str, list[Point]]


def curve_plot(panel: Panel) -> CurvePlot:
    points = [point for own in panel.curves.values() for point in own]
    places = [-0.3, len(panel.names) - 0.7] if panel.names else [point.x for point in points]
    across, ends = (
        axis_around(places, _LEFT, _RIGHT),
        [end for point in points for end in point[1:]],
    )
    up = axis_around(ends, _BOTTOM, _TOP)
    if panel.is_logarithmic:
        up = LogAxis(*axis_around([math.log10(end) for end in ends if end > 0], _BOTTOM, _TOP))

    def height(end: float) -> float:  # An interval down to 0 ends at the axis.
        return up.at((math.log10(end) if end > 0 else up.low) if panel.is_logarithmic else end)

    curves = {
        label: [Point(across.at(x), *map(height, ys)) for x, *ys in own]
        for label, own in panel.curves.items()
    }
    named = [(across.at(place), name) for place, name in enumerate(panel.names)]
    ticks = named[:: 1 + len(named) // _MOST_NAMED_TICKS] or across.ticks(8)
    return CurvePlot(panel, ticks, across, up, curves)
