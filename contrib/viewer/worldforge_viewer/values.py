"""Finding the parts of a request or a response, and turning them into numbers or text."""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host import reading

_MOST_NUMBERS = 4096
_LONGEST_TEXT = 40_000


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


def parts_of(observation: Any) -> dict[str, Any]:
    """Name an observation's parts. LeRobot's keys begin with the word already."""
    found = () if observation is None else leaves(observation, "observation")
    return {name.replace("observation.observation.", "observation."): part for name, part in found}


def is_stored(value: Any) -> bool:
    return not isinstance(value, reading.LargeArray) or value.is_stored


def as_numbers(value: Any) -> NDArray[np.float64] | None:
    """Return a value as floats, or `None` if it is no array of numbers."""
    try:
        array = np.asarray(value)
    except (ValueError, reading.OmittedBlobError):  # It is a ragged list, or not in the log.
        return None
    return array.astype(float) if array.dtype.kind in "biuf" and array.size else None


def is_small(value: Any) -> bool:
    return math.prod(getattr(value, "shape", ())) <= _MOST_NUMBERS


def as_text(value: Any) -> str:
    if not hasattr(value, "shape") or isinstance(value, np.generic):
        text = str(value) if isinstance(value, str | np.generic) else _dumped(value)
        cut = len(text) - _LONGEST_TEXT
        return f"{text[:_LONGEST_TEXT]} … and {cut:,} more characters" if cut > 0 else text
    form = f"{np.dtype(value.dtype).name} {value.shape}"
    if not is_stored(value):
        return f"{form}, of which only a digest was recorded"
    if not is_small(value):
        return f"{form}, which is too large to list here"
    try:
        numbers = np.array2string(np.asarray(value), 120, separator=", ", threshold=sys.maxsize)
    except reading.OmittedBlobError:
        return f"{form}, which is no longer in the log"
    return f"{form}\n{numbers}" if "\n" in numbers else f"{numbers}  {form}"


def _dumped(value: Any) -> str:
    def plain(item: Any) -> object:
        return item.item() if hasattr(item, "item") else f"{len(item):,} bytes"

    return json.dumps(value, ensure_ascii=False, default=plain)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    is_scalar = isinstance(value, np.ndarray) and not value.ndim
    return is_scalar or isinstance(value, np.generic | str | int | float | None)
