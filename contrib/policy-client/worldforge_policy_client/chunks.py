"""From the `actions` of a reply to a chunk, with its leading axis of steps."""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def numbers_in(reply: Mapping[Any, Any]) -> NDArray[Any]:
    """Return a reply's actions as an array. Raise `ValueError` if they are none."""
    if "actions" not in reply:
        raise ValueError(f"it has no 'actions', only {reprlib.repr(list(reply))}")
    actions = np.asarray(reply["actions"])
    if actions.dtype.kind not in "biuf" or not actions.size:
        raise ValueError(f"its actions must be numbers, not {reprlib.repr(reply['actions'])}")
    return actions


def is_one_action(actions: NDArray[Any], space: Mapping[str, Any] | None) -> bool:
    """Tell one action from a chunk. Where no space says otherwise, an action is a vector."""
    shape = (space or {}).get("shape")
    return actions.ndim <= (1 if shape is None else len(shape))


def as_chunk(actions: NDArray[Any], space: Mapping[str, Any] | None) -> NDArray[Any]:
    """Return the actions as a chunk. Servers answer a discrete space with vectors of floats."""
    chunk = actions[None] if is_one_action(actions, space) else actions
    if space is None or np.dtype(space.get("dtype", float)).kind == "f":
        return chunk
    if space.get("shape") == [] and chunk.shape[1:] == (1,):
        chunk = chunk[:, 0]
    are_whole = (np.abs(chunk) < 2**31).all() and (chunk == np.floor(chunk)).all()
    return chunk.astype(np.int64) if are_whole else chunk
