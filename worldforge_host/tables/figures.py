"""Draws panels with matplotlib, at a size for a paper."""

import io
import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.reports.text import visible_line
from worldforge_host.tables.curves import Panel, Point

# Neighbours differ in lightness. Markers and dashes tell all of them apart without any colour.
_COLOURS = ("#004488", "#DDAA33", "#BB5566", "#000000", "#66CCEE", "#228833", "#999999")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_PANEL_INCHES, _PANELS_IN_A_ROW, _MOST_PANELS = (3.4, 2.6), 3, 60
_MOST_MARKERS = 12
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "worldforge",
    "text.usetex": False,
}
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def draw(panels: Sequence[Panel], file_format: str, remark: str = "") -> bytes:
    """`remark` is printed above the panels."""
    if not panels:
        raise WorldForgeError("no row has a value to draw. The table says why")
    if len(panels) > _MOST_PANELS:
        raise WorldForgeError(
            f"a figure takes {_MOST_PANELS} panels at most, and this has {len(panels)}. "
            "Choose some with --tag KEY=VALUE"
        )
    import matplotlib
    from matplotlib.figure import Figure

    labels = dict.fromkeys(label for panel in panels for label in panel.curves)
    looks = zip(cycle(_COLOURS), cycle(_MARKERS), cycle(_DASHES))
    styles = {
        label: {"color": colour, "marker": marker, "linestyle": dashes}
        for label, (colour, marker, dashes) in zip(labels, looks, strict=False)
    }
    columns = 2 if len(panels) == 4 else min(len(panels), _PANELS_IN_A_ROW)
    rows, (width, height) = math.ceil(len(panels) / columns), _PANEL_INCHES
    across = max(1, int(columns * width * 12 // (10 + max(map(len, labels)))))
    legend_height = 0.2 * math.ceil(len(labels) / across)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((columns * width, rows * height + legend_height), layout="constrained")
        lines: dict[str, Any] = {}
        for place, panel in enumerate(panels, 1):
            lines |= _draw_panel(figure.add_subplot(rows, columns, place), panel, styles)
        if any(lines):
            texts = list(map(_text, lines))
            figure.legend(
                [*lines.values()],
                texts,
                loc="outside lower center",
                ncols=across,
                frameon=False,
                handlelength=3,
            )
        if remark:
            figure.suptitle(_text(remark), fontsize=8)
        file = io.BytesIO()
        figure.savefig(
            file,
            format=file_format,
            dpi=200,
            bbox_inches="tight",
            metadata=_UNDATED.get(file_format),
        )
    return file.getvalue()


def _draw_panel(axes: Any, panel: Panel, styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
    lines = {}
    for place, (label, points) in enumerate(panel.curves.items()):
        # Side by side, so that no bar hides another.
        shift = 0.5 * ((place + 0.5) / len(panel.curves) - 0.5) if panel.names else 0
        lines[label] = _draw_curve(axes, points, styles[label], shift, is_line=not panel.names)
    if panel.names:
        is_crowded = sum(map(len, panel.names)) > 30
        slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(range(len(panel.names)), list(map(_text, panel.names)), **slant)
        axes.set_xlim(-0.5, len(panel.names) - 0.5)
    else:
        are_whole = all(point.x % 1 == 0 for points in panel.curves.values() for point in points)
        axes.locator_params(axis="x", nbins=5, integer=are_whole)
        axes.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
    axes.set(
        title=_text(panel.title),
        xlabel=_text(panel.across),
        ylabel=_text(f"{panel.up} (95 % interval)"),
    )
    if panel.is_logarithmic:
        axes.set_yscale("log")
    return lines


def _draw_curve(
    axes: Any, points: Sequence[Point], style: dict[str, Any], shift: float, *, is_line: bool
) -> Any:
    xs, ys, lows, highs = zip(*((x + shift, *rest) for x, *rest in points), strict=True)
    if is_line and points[1:]:
        axes.fill_between(xs, lows, highs, color=style["color"], alpha=0.18, linewidth=0)
    else:
        axes.vlines(xs, lows, highs, color=style["color"])
        style = style | {"linestyle": ""}
    return axes.plot(
        xs, ys, markevery=math.ceil(len(xs) / _MOST_MARKERS) if is_line else 1, **style
    )[0]


def _text(text: str) -> str:
    """Between two dollar signs, matplotlib would read a formula."""
    return visible_line(text).replace("$", r"\$")
