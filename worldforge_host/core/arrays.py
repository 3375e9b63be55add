"""Validates a model's inputs. Most runtimes silently accept a wrong shape or dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host.core.errors import WorldForgeError

Shape = Sequence[int | str]


def as_array(value: Any) -> NDArray[Any]:
    """Like `np.asarray`, but also for a tensor on a GPU, with gradients, or in bfloat16."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(getattr(value, "dtype", "")).startswith(("torch.bfloat", "torch.float8")):
            value = value.float()  # NumPy lacks these types, and this loses nothing.
    return np.asarray(value)


def checked_array(
    value: object,
    name: str,
    *shapes: Shape,
    dtype: str = "float32",
    within: tuple[float, float] | None = None,
) -> NDArray[Any]:
    """Convert nested lists, an array or a tensor to a new, finite array of one of the `shapes`.

    A named dimension, such as `"steps"`, may have any size from 1. Floats are converted to another
    float type, but never to integers, nor integers to floats. Raises `WorldForgeError` with what
    was expected and what was found.
    """
    wanted = f"{name} must be {dtype} with the shape {' or '.join(map(shape_text, shapes))}"
    if value is None:
        raise WorldForgeError(f"{wanted}, and is missing")
    try:
        array = as_array(value)
    except (TypeError, ValueError, RuntimeError):
        raise WorldForgeError(f"{wanted}, and is no regular array") from None
    target = np.dtype(dtype)
    kinds = "f" if target.kind == "f" else "iu"
    if isinstance(value, list | tuple):  # JSON writes 1.0 as 1.
        kinds += "iu"
    if array.dtype.kind not in kinds or not any(_fits(array.shape, shape) for shape in shapes):
        raise WorldForgeError(f"{wanted}, not {array.dtype} with {shape_text(array.shape)}")
    limits = np.finfo(target) if target.kind == "f" else np.iinfo(target)
    low, high = within or (float(limits.min), float(limits.max))
    least, most = float(array.min()), float(array.max())
    if not np.isfinite([least, most]).all():
        raise WorldForgeError(f"{name} must be finite")
    if least < low or most > high:
        raise WorldForgeError(f"{name} must be from {low:g} to {high:g}, not {least:g} to {most:g}")
    return np.array(array, dtype=target, order="C")


def _fits(actual: Sequence[int], shape: Shape) -> bool:
    return len(actual) == len(shape) and all(
        size >= 1 if isinstance(wanted, str) else size == wanted
        for size, wanted in zip(actual, shape, strict=True)
    )


def shape_text(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))})"
