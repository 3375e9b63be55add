"""Placing numbers along an axis of an SVG plot."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """Return the pixel and the label of each round value."""
        rough = (self.high - self.low) / most
        magnitude = 10 ** math.floor(math.log10(rough))
        step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= rough)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(multiple * step), f"{multiple * step:,.7g}") for multiple in multiples]


class LogAxis(Axis):
    """An axis whose values are logarithms, and whose labels are not."""

    def ticks(self, most: int = 6) -> list[tuple[float, str]]:
        powers = range(math.ceil(self.low), math.floor(self.high) + 1)
        every = math.ceil(len(powers) / most) or 1
        return [(self.at(power), f"{10.0**power:g}") for power in powers[::every]]


def needs_log_scale(values: Sequence[float]) -> bool:
    """Tell whether values are positive, and so far apart that a linear axis hides the small."""
    return 0 < 100 * min(values) < max(values) < 1e100


def axis_around(values: Sequence[float], start: float, end: float) -> Axis:
    """Return an axis that shows all values with a margin, however close together they lie."""
    low, high = max(min(values), -1e300), min(max(values), 1e300)
    margin = 0.05 * max(high - low, max(-low, high) * 1e-4) or 1.0
    return Axis(low - margin, high + margin, start, end)


_LEFT, _RIGHT, _TOP, _ROW = 230, 640, 8, 22
_MOST_ROWS = 40
_LONGEST_LABEL = 42
_FARTHEST = 1e300
_LEAST_TICK_GAP = 45
_ROUND_RATIOS_BELOW = (0.95, 0.9, 0.8, 0.5, 0.2, 0.1, 0.01, 0.001)
_ROUND_RATIOS_ABOVE = (1.05, 1.1, 1.25, 2, 5, 10, 100, 1000)


class Mark(NamedTuple):
    """A difference, with its verdict and interval if it has them."""

    label: str
    value: float
    status: str | None = None
    low: float | None = None
    high: float | None = None


class DifferencePlot(NamedTuple):
    """A row is a mark, its label, its y, and the x of its value, low and high."""

    rows: list[tuple[Mark, str, float, float, float, float]]
    ticks: list[tuple[float, str]]
    origin: float
    band: tuple[float, float] | None
    bottom: float
    left_out: int


def ratio_plot(marks: Sequence[Mark], tolerance: float | None = None) -> DifferencePlot | None:
    """Plot ratios on a log scale, so that twice as fast lies as far out as twice as slow."""
    ends = [end for mark in marks for end in (mark.value, mark.low, mark.high) if end]
    reach = 1.15 * max(abs(math.log(end)) for end in (*ends, tolerance or 1.1))
    axis = Axis(-reach, reach, _LEFT, _RIGHT)
    ticks = [(axis.at(0), "1\N{MULTIPLICATION SIGN}")]
    for side in (_ROUND_RATIOS_BELOW, _ROUND_RATIOS_ABOVE):
        last = axis.at(0)
        for ratio in side:
            x = axis.at(math.log(ratio))
            if abs(x - last) >= _LEAST_TICK_GAP and _LEFT <= x <= _RIGHT:
                ticks.append((last := x, f"{ratio:g}\N{MULTIPLICATION SIGN}"))
    band = (axis.at(-math.log(tolerance)), axis.at(math.log(tolerance))) if tolerance else None
    return _plot(marks, math.log, axis, ticks, band)


def delta_plot(marks: Sequence[Mark]) -> DifferencePlot | None:
    ends = [end for mark in marks for end in (mark.value, mark.low, mark.high) if end]
    reach = min(max(map(abs, ends), default=0.05), _FARTHEST) * 1.15
    reach = max(reach, 1 / _FARTHEST)
    axis = Axis(-reach, reach, _LEFT, _RIGHT)
    return _plot(marks, lambda value: max(-reach, min(value, reach)), axis, axis.ticks(7), None)


def _plot(
    marks: Sequence[Mark],
    scale: Callable[[float], float],
    axis: Axis,
    ticks: list[tuple[float, str]],
    band: tuple[float, float] | None,
) -> DifferencePlot | None:
    if not marks:
        return None
    shown = marks
    if len(marks) > _MOST_ROWS:
        shown = sorted(marks, key=lambda mark: -abs(scale(mark.value)))[:_MOST_ROWS]
    rows = []
    for number, mark in enumerate(shown):
        ends = (mark.value if end is None else end for end in (mark.value, mark.low, mark.high))
        x, low, high = (axis.at(scale(end)) for end in ends)
        label = mark.label
        if len(label) > _LONGEST_LABEL:
            label = f"…{label[1 - _LONGEST_LABEL :]}"
        rows.append((mark, label, _TOP + _ROW * (number + 0.5), x, low, high))
    bottom = _TOP + _ROW * len(rows)
    return DifferencePlot(rows, ticks, axis.at(0), band, bottom, len(marks) - len(rows))
