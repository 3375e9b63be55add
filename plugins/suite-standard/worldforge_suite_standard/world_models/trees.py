"""Observations as a world model takes them: an array, or a dict of such, stacked over steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host import WorldForgeError

Array = NDArray[Any]
# An array, or a dict of trees.
Tree = Any

# Smaller arrays are more often tables of numbers than pictures.
_SMALLEST_SIDE = 7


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


def shaped_like(observation: Any, tree: Tree) -> Any:
    """Undo `as_tree`: return the tree's values in an observation's form, and with its text."""
    if type(observation) is np.ndarray or isinstance(observation, np.generic):
        return tree if observation.ndim else tree[()]
    if isinstance(observation, Mapping):
        return {
            key: shaped_like(part, tree[key]) if key in tree else part
            for key, part in observation.items()
        }
    if isinstance(observation, tuple):
        by_index = {str(index): part for index, part in enumerate(observation)}
        return tuple(shaped_like(by_index, tree).values())
    return tree.tolist() if isinstance(observation, int | float | list) else tree


def rows(tree: Tree) -> list[Tree]:
    """Split a tree along its first axis."""
    if not isinstance(tree, dict):
        return list(tree)
    columns = zip(*map(rows, tree.values()), strict=True)
    return [dict(zip(tree, row, strict=True)) for row in columns]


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
    """Tell whether one observation's array is a picture, or a stack of pictures.

    That is uint8 with a height and a width, or floats from 0 to 1 with a channel axis too.
    """
    if value.dtype == np.uint8:
        return value.ndim > 2 or (value.ndim == 2 and min(value.shape) >= _SMALLEST_SIDE)
    if value.dtype.kind != "f" or value.ndim < 3:
        return False
    sides = channels_last(value).shape[:2]
    return bool(min(sides) >= _SMALLEST_SIDE and value.min() >= 0 and value.max() <= 1)


def channels_last(image: Array) -> Array:
    """Return (height, width, channels). The frames of a stack become further channels."""
    is_last = image.ndim > 2 and (image.shape[-1] == 3 or image.shape[-1] < image.shape[-3])
    planes = np.moveaxis(image, -1, -3) if is_last else image
    return np.moveaxis(planes.reshape(-1, *planes.shape[-2:]), 0, -1)


def as_pixels(images: Array, like: Array) -> Array:
    """Return a stack of images, each like this true one, with channels last and from 0 to 255."""
    pixels = np.array([channels_last(image) for image in images])
    return pixels if like.dtype == np.uint8 else pixels * 255.0


def _is_text(value: object) -> bool:
    return isinstance(value, str) or getattr(getattr(value, "dtype", None), "kind", None) == "U"
