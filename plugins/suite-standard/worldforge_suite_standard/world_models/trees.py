"""Observations as a world model takes them: an array, or a dict of such, stacked over steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host import WorldForgeError

Array = NDArray[Any]
# An array, or a dict of trees.
Tree = Any


def as_tree(observation: Any) -> Tree:
    """Copy an observation. A tuple becomes a dict with the keys "0", "1", and text is left out."""
    if isinstance(observation, tuple):
        observation = {str(index): part for index, part in enumerate(observation)}
    if isinstance(observation, Mapping):
        return {key: as_tree(part) for key, part in observation.items() if not _is_text(part)}
    array = np.array(observation)
    if array.dtype.kind not in "biuf":
        raise WorldForgeError(
            f"a world model needs observations of numbers, not {type(observation).__name__}"
        )
    return array


def mapped(change: Callable[..., Any], *trees: Tree) -> Tree:
    """Apply `change` to the arrays that lie at the same place in each tree."""
    if isinstance(trees[0], dict):
        return {key: mapped(change, *(tree[key] for tree in trees)) for key in trees[0]}
    return change(*trees)


def stacked(trees: Sequence[Tree]) -> Tree:
    """Stack trees of one structure on a new first axis."""
    return mapped(lambda *arrays: np.array(arrays), *trees)


def taken(tree: Tree, index: Any) -> Tree:
    """Index every array."""
    return mapped(lambda array: array[index], tree)


def leaves(tree: Tree, path: str = "") -> dict[str, Array]:
    """Return the arrays by their keys, joined with dots. A bare array has the empty key."""
    if not isinstance(tree, dict):
        return {path: tree}
    return {
        name: array
        for key, part in tree.items()
        for name, array in leaves(part, f"{path}.{key}" if path else str(key)).items()
    }


def holds_nan(tree: Tree) -> bool:
    """Tell whether any number is NaN."""
    return any(np.isnan(array).any() for array in leaves(tree).values())


def are_equal(one: Tree, other: Tree) -> bool:
    """Tell whether two trees hold the same numbers."""
    ours, theirs = leaves(one), leaves(other)
    return ours.keys() == theirs.keys() and all(
        np.array_equal(ours[key], theirs[key], equal_nan=True) for key in ours
    )


def is_image(value: Array) -> bool:
    """Tell whether one observation's array is a picture: uint8 (height, width, 3)."""
    return bool(value.dtype == np.uint8 and value.ndim == 3 and value.shape[-1] == 3)


def _is_text(value: object) -> bool:
    return isinstance(value, str) or getattr(getattr(value, "dtype", None), "kind", None) == "U"
