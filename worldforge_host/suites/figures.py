"""Plots and images that an evaluator attaches to an episode, in the form that the log keeps."""

import struct
import zlib
from collections.abc import Mapping
from typing import Any

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict

MOST_FIGURES = 8
_MOST_PARTS = 8
_MOST_POINTS = 2000
_LONGEST_SIDE = 512
_FARTHEST = 1e100


def plot_figure(title: str, series: Mapping[str, object], x: str, y: str, style: str) -> JSONDict:
    from worldforge_host.core.arrays import checked_array

    if style not in ("lines", "points", "map"):
        checks.refuse("style", "lines, points or map", style)
    lines = []
    for label, points in _parts(series, "series").items():
        within = (-_FARTHEST, _FARTHEST)
        array = checked_array(points, label, ("points", 2), dtype="float64", within=within)
        if len(array) > _MOST_POINTS:
            raise WorldForgeError(
                f"{label} has {len(array)} points, and the limit is {_MOST_POINTS}"
            )
        lines.append({"label": label, "points": array.tolist()})
    labels = {"x": checks.any_text(x, "x"), "y": checks.any_text(y, "y")}
    return {"title": checks.text(title, "title"), "style": style, **labels, "series": lines}


def image_figure(title: str, frames: Mapping[str, object]) -> JSONDict:
    from worldforge_host.core.arrays import checked_array

    images = []
    for label, frame in _parts(frames, "frames").items():
        array = checked_array(frame, label, ("height", "width", 3), dtype="uint8")
        if max(array.shape) > _LONGEST_SIDE:
            raise WorldForgeError(f"{label} is over the limit of {_LONGEST_SIDE} pixels a side")
        images.append({"label": label, "png": _png(array)})
    return {"title": checks.text(title, "title"), "images": images}


def _parts(parts: object, name: str) -> Mapping[str, object]:
    given = checks.mapping(parts, name)
    if not 1 <= len(given) <= _MOST_PARTS:
        raise WorldForgeError(f"{name} must have 1 to {_MOST_PARTS} entries, not {len(given)}")
    return {checks.text(label, f"a key of {name}"): given[label] for label in given}


def _png(pixels: Any) -> bytes:
    """Encode pixels as a PNG. The log stores it, so that no replay depends on zlib's version."""
    height, width, _ = pixels.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    )
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
