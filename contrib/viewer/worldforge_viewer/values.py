"""Finding the pictures, numbers and texts in a request or a response."""

import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldforge_host import reading

_SMALLEST_SIDE = 8
_CHANNELS = (1, 3, 4)
_LARGEST_STATE = 4096
_LONGEST_TEXT = 4000


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the parts of a nested value under dotted names. A list of plain values is one part."""
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple) and not all(map(_is_plain, value)):
        for index, item in enumerate(value):
            yield from leaves(item, f"{name}[{index}]")
    else:
        yield name, value


def is_picture(value: Any) -> bool:
    """Channels may come first or last, or be left out of bytes. A history may lead."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) >= 3 and shape[-1] in _CHANNELS:
        return min(shape[-3:-1]) >= _SMALLEST_SIDE
    if len(shape) < 2 or min(shape[-2:]) < _SMALLEST_SIDE:
        return False
    return (len(shape) >= 3 and shape[-3] in _CHANNELS) or np.dtype(value.dtype) == np.uint8


def is_stored(value: Any) -> bool:
    return not isinstance(value, reading.LargeArray) or value.is_stored


def as_png(picture: Any) -> bytes:
    """Of a history, show the latest frame. Floats outside 0 to 1 are stretched to fit."""
    pixels = np.asarray(picture)
    if pixels.ndim < 3 or pixels.shape[-1] not in _CHANNELS:
        is_planar = pixels.ndim >= 3 and pixels.shape[-3] == 3
        pixels = np.moveaxis(pixels, -3, -1) if is_planar else pixels[..., None]
    pixels = pixels.reshape(-1, *pixels.shape[-3:])[-1, ..., :3]
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(float), posinf=0, neginf=0)
        low, high = min(pixels.min(), 0), max(pixels.max(), 1)
        pixels = ((pixels - low) / (high - low) * 255).round().astype(np.uint8)
    file = io.BytesIO()
    # Over loopback, compressing would take longer than sending.
    Image.fromarray(pixels.squeeze()).save(file, "PNG", compress_level=0)
    return file.getvalue()


def as_numbers(value: Any) -> NDArray[np.float64] | None:
    """Return a state or an action as floats, or `None` for what a chart cannot show."""
    if not _can_be_plotted(value):
        return None
    try:
        array = np.asarray(value)
    except ValueError:  # A ragged list.
        return None
    return array.astype(float) if array.dtype.kind in "biuf" and array.size else None


def as_text(value: Any) -> str:
    if not hasattr(value, "shape") or isinstance(value, np.generic):
        text = str(value) if isinstance(value, str | np.generic) else _dumped(value)
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} …"
    form = f"{np.dtype(value.dtype).name} {value.shape}"
    if not is_stored(value):
        return f"{form}, of which only a digest was recorded"
    if is_picture(value) or not _is_small(value):
        return form
    return f"{np.array2string(np.asarray(value), separator=', ', threshold=64)}  {form}"


def _dumped(value: Any) -> str:
    def plain(item: Any) -> object:
        return item.item() if isinstance(item, np.generic) else f"{len(item):,} bytes"

    return json.dumps(value, ensure_ascii=False, default=plain)


def _can_be_plotted(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_can_be_plotted, value))
    return _is_plain(value) or (_is_small(value) and is_stored(value) and not is_picture(value))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, np.generic | str | int | float | None)


def _is_small(value: Any) -> bool:
    return hasattr(value, "shape") and bool(np.prod(value.shape) <= _LARGEST_STATE)
