"""The geometry of a benchmark's plots. Their size does not grow with the number of calls."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldforge_host.benchmark.measurements import Floats, percentile
from worldforge_host.benchmark.paired import LEAST_EFFECT
from worldforge_host.log.events import PairedVerdict
from worldforge_host.reports.plots import Axis, DifferencePlot, Mark, ratio_plot

_LEFT, _RIGHT, _BOTTOM, _TOP = 48, 344, 160, 24
_MOST_BARS = 40
_MOST_POINTS = 120


class Histogram(NamedTuple):
    """A latency histogram. A bar is (x, y, width, height). `beyond` counts off-axis calls."""

    across: Axis
    up: Axis
    bars: list[tuple[float, float, float, float]]
    markers: list[tuple[str, float]]
    beyond: int


class Timeline(NamedTuple):
    """Latency over time. A point is x, then the y of the median, p5 and p95 of a call group."""

    across: Axis
    up: Axis
    points: list[tuple[float, float, float, float]]
    failures: list[float]
    group_size: int


def ratios(paired: Sequence[PairedVerdict]) -> DifferencePlot | None:
    marks = [
        Mark(one.operation, one.ratio, one.status, one.ratio_low, one.ratio_high)
        for one in paired
        if one.ratio
    ]
    return ratio_plot(marks, LEAST_EFFECT)


def histogram(series: Floats) -> Histogram | None:
    ordered = np.sort(series[~np.isnan(series)])
    if not len(ordered):
        return None
    # A few outliers would squeeze all other calls into one bar.
    low, high = float(ordered[0]), float(ordered[math.ceil(0.99 * (len(ordered) - 1))])
    margin = max(high - low, high / 100, 1e-6) / 20
    across = Axis(max(0.0, low - margin), high + margin, _LEFT, _RIGHT)
    bins = min(_MOST_BARS, max(10, math.isqrt(len(ordered)) * 2))
    counts, edges = np.histogram(ordered, bins, (across.low, across.high))
    up = Axis(0, max(5.0, float(counts.max()) * 1.1), _BOTTOM, _TOP)
    width = round((_RIGHT - _LEFT) / bins - 1, 1)
    bars = [
        (across.at(edge), up.at(count), width, round(_BOTTOM - up.at(count), 1))
        for count, edge in zip(counts.tolist(), edges.tolist(), strict=False)
        if count
    ]
    markers = [(f"p{n}", across.at(percentile(ordered, n / 100) or 0)) for n in (50, 95)]
    return Histogram(across, up, bars, markers, len(ordered) - int(counts.sum()))


def timeline(series: Floats) -> Timeline | None:
    if np.isnan(series).all():
        return None
    group_size = math.ceil(len(series) / _MOST_POINTS)
    across = Axis(0, max(5, len(series) + 1), _LEFT, _RIGHT)
    summaries, failures = [], []
    for start in range(0, len(series), group_size):
        group = series[start : start + group_size]
        x, ordered = across.at(start + (len(group) + 1) / 2), np.sort(group[~np.isnan(group)])
        if len(ordered) < len(group):
            failures.append(x)
        if len(ordered):
            summaries.append((x, *(percentile(ordered, share) or 0 for share in (0.5, 0.05, 0.95))))
    up = Axis(0, max(1e-6, *(summary[3] for summary in summaries)) * 1.1, _BOTTOM, _TOP)
    points = [(x, up.at(median), up.at(low), up.at(high)) for x, median, low, high in summaries]
    return Timeline(across, up, points, failures, group_size)
