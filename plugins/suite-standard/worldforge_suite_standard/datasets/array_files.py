"""A file of named arrays, and the rows of those arrays."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from worldforge_suite_standard.datasets.reader import Array

_BLOCK_BYTES = 1 << 18


class ArrayFile(Protocol):
    """An `.npz` or HDF5 file, or several `paths` that are read as one. Errors name `path`."""

    path: Path
    paths: Sequence[Path]
    keys: Collection[str]

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """Return an array's shape and type, without reading its values."""

    def read(self, key: str, axes: int, start: int, stop: int) -> Array:
        """Return rows of an array, whose first `axes` axes count as one."""

    def close(self) -> None:
        """Close the file. A later read opens it again."""

    def release(self) -> None:
        """Close the file, and free what was kept to make reading quick."""


class Rows(NamedTuple):
    """An array with a row for each step. `axes` is 2 if it has an axis of episodes before that."""

    file: ArrayFile
    key: str
    axes: int

    def read(self, start: int, stop: int) -> Array:
        """Return the rows from `start` to before `stop`."""
        return self.file.read(self.key, self.axes, start, stop)

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Yield ranges of rows that together cover the array, and are small enough to hold."""
        shape, dtype = self.file.header(self.key)
        count, row_bytes = math.prod(shape[: self.axes]), math.prod(shape[self.axes :])
        step = max(1, _BLOCK_BYTES // max(1, row_bytes * dtype.itemsize))
        return ((start, min(start + step, count)) for start in range(0, count, step))

    def where_all(self, test: Callable[[Array], Array]) -> Array:
        """Tell for each row whether all its values pass the test."""
        return np.concatenate([all_in_row(test(self.read(*block))) for block in self.blocks()])


def all_in_row(passed: Array) -> Array:
    """Reduce every axis but the first with `all`."""
    return np.asarray(passed.reshape(len(passed), -1).all(axis=1))
