"""Stacks observations or actions on a first axis, and splits a stack into its rows again."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import type_name

# A larger array counts as an image, whatever its type.
_MOST_VALUES = 1024


def stacked(rows: Sequence[Any]) -> Any:
    """Return one array, or a dict or tuple of stacks. Text and unlike rows stay a list."""
    import numpy as np

    first = rows[0]
    if isinstance(first, Mapping):
        if all(isinstance(row, Mapping) and row.keys() == first.keys() for row in rows):
            return {key: stacked([row[key] for row in rows]) for key in first}
    elif isinstance(first, tuple):
        if all(isinstance(row, tuple) and len(row) == len(first) for row in rows):
            return tuple(map(stacked, zip(*rows, strict=True)))
    elif (torch := sys.modules.get("torch")) and isinstance(first, torch.Tensor):
        if all(isinstance(row, torch.Tensor) and row.shape == first.shape for row in rows):
            return torch.stack(list(rows))
    else:
        try:
            if (array := np.array(rows)).dtype.kind in "biufc":
                return array
        except ValueError:  # The shapes differ.
            pass
    return list(rows)


def row_count(stack: Any) -> int:
    """Return the length of a stack's first axis, or raise if its parts do not share one."""
    if isinstance(stack, list) or getattr(stack, "shape", None):
        return len(stack)
    if not isinstance(stack, Mapping | tuple):
        raise WorldForgeError(f"{type_name(stack)} has no axis of rows")
    parts = stack.values() if isinstance(stack, Mapping) else stack
    counts = {row_count(part) for part in parts if not _is_empty(part)}
    if len(counts) > 1:
        raise WorldForgeError(f"its parts have {' and '.join(map(str, sorted(counts)))} rows")
    return counts.pop() if counts else 0


def row_of(stack: Any, index: int) -> Any:
    if isinstance(stack, Mapping):
        return {key: row_of(part, index) for key, part in stack.items()}
    if isinstance(stack, tuple):
        return tuple(row_of(part, index) for part in stack)
    return stack[index]


def rows_of(stack: Any) -> list[Any]:
    if isinstance(stack, Mapping | tuple):
        return [row_of(stack, index) for index in range(row_count(stack))]
    return list(stack)


def _is_empty(part: Any) -> bool:
    return isinstance(part, Mapping | tuple) and not row_count(part)


def without_images(observation: Any) -> Any:
    """Copy an observation's text and small arrays, or return `None` if it has none."""
    import numpy as np

    if isinstance(observation, Mapping):
        kept = {key: without_images(part) for key, part in observation.items()}
        return {key: part for key, part in kept.items() if part is not None} or None
    if isinstance(observation, tuple):
        parts = tuple(map(without_images, observation))
        return parts if any(part is not None for part in parts) else None
    if isinstance(observation, str):
        return observation
    if math.prod(getattr(observation, "shape", ())) > _MOST_VALUES:  # Spares reading it.
        return None
    try:
        array = np.asarray(observation)
    except (TypeError, ValueError, RuntimeError):  # It is ragged, or on a GPU.
        return None
    is_image = array.size > _MOST_VALUES or (array.ndim > 1 and array.dtype == np.uint8)
    return None if is_image or array.dtype.kind not in "biufc" else array.copy()
