"""Telling which arrays are pictures, and drawing them."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_CHANNELS = (1, 3, 4)
_SMALLEST_SIDE = 7
# Without a channel axis, a smaller array of floats is more often a table of numbers.
_SMALLEST_SIDE_OF_DEPTH = 16
_MOST_TILES = 16


def is_picture(value: Any) -> bool:
    """Channels may come first or last, or be left out. Axes in front hold several frames."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) < 2 or np.dtype(value.dtype).kind not in "biuf" or 0 in shape:
        return False
    if has_channels(shape):
        return min(shape[-3:-1] if shape[-1] in _CHANNELS else shape[-2:]) >= _SMALLEST_SIDE
    is_bytes = np.dtype(value.dtype) == np.uint8
    sides = shape[-3:-1] if _is_stacked_last(shape) else shape[-2:]
    return min(sides) >= (_SMALLEST_SIDE if is_bytes else _SMALLEST_SIDE_OF_DEPTH)


def has_channels(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and (shape[-1] in _CHANNELS or shape[-3] in _CHANNELS)


def is_stack(first: Any, earlier: Any, later: Any) -> bool:
    """Tell stacked grey frames from colours, by an episode's first picture and two in a row.

    The frames of a stack move up by one from step to step, and begin as copies of the first.
    """
    start, before, after = map(_planes, (first, earlier, later))
    if before.shape != after.shape:
        return False
    has_moved = np.array_equal(before[:, 1:], after[:, :-1]) and (after != after[:, :1]).any()
    is_planar = np.shape(first)[-1] not in _CHANNELS
    return bool(has_moved or (is_planar and (start == start[:, :1]).all() and np.ptp(start) > 0))


def as_png(picture: Any, *, is_apart: bool = False) -> tuple[bytes, str]:
    """Return a picture with its frames in a grid, and a remark on how to read it."""
    planes, remarks = _planes(picture), []
    is_colour = planes.shape[1] == 3 or (planes.shape[1] == 4 and picture.shape[-1] == 4)
    if is_colour and not is_apart:
        remarks += ["without its fourth channel"] * (planes.shape[1] == 4)
        frames = np.moveaxis(planes[:, :3], 1, -1)
    else:
        frames = planes.reshape(-1, *planes.shape[2:], 1)
    if len(frames) > 1:
        cut = f"the last {_MOST_TILES} of " * (len(frames) > _MOST_TILES)
        remarks.append(f"{cut}{len(frames)} frames")
    frames = frames[-_MOST_TILES:]
    if frames.dtype != np.uint8:
        is_finite = np.isfinite(frames := frames.astype(float))
        low = frames.min(where=is_finite, initial=0)
        high = frames.max(where=is_finite, initial=1)
        remarks.append(f"black is {low:.4g} and white is {high:.4g}")
        remarks += ["what is not finite is black"] * (not is_finite.all())
        frames = (np.where(is_finite, frames - low, 0) / (high - low) * 255).round()
    file = io.BytesIO()
    # Over loopback, compressing would take longer than sending.
    Image.fromarray(_grid(frames.astype(np.uint8)).squeeze()).save(file, "PNG", compress_level=0)
    return file.getvalue(), ", ".join(remarks)


def _is_stacked_last(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and (shape[-1] in _CHANNELS or shape[-1] < min(shape[-3:-1]))


def _planes(picture: Any) -> NDArray[Any]:
    """Return the array as (frames, channels, height, width)."""
    pixels = np.asarray(picture)
    pixels = np.moveaxis(pixels, -1, -3) if _is_stacked_last(pixels.shape) else pixels
    return pixels.reshape(-1, *pixels.shape[-3:]) if pixels.ndim > 2 else pixels[None, None]


def _grid(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    columns = min(len(frames), 4)
    padded = np.pad(frames, [(0, -len(frames) % columns), (0, 0), (0, 0), (0, 0)])
    return np.vstack([np.hstack(row) for row in padded.reshape(-1, columns, *frames.shape[1:])])
