"""NumPy's `.npz`: observations of the shape (N, T + 1, ...), and actions of (N, T, ...)."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from worldforge_suite_standard.datasets.reader import (
    Array,
    DatasetError,
    Reader,
    reading,
    require_numbers,
)
from worldforge_suite_standard.datasets.zip_members import ZipMember

_CHANNELS = 3  # Of a picture that has its colours first.


class NpzReader(Reader):
    """`numpy.load` would read each array whole. This reads the rows that are asked for."""

    format = ".npz"

    def __init__(self, path: Path, action_key: str | None) -> None:
        self._path = path
        with reading(path), zipfile.ZipFile(path) as archive:
            members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        self.keys = self._members = {info.filename.removesuffix(".npy"): info for info in members}
        self._arrays: dict[str, _StoredArray] = {}
        # Other arrays, such as statistics, need not have an axis of episodes.
        if (action_key := action_key or self.default_action_key) in self.keys:
            self.numbers = range(self._array(action_key).shape[0])

    def steps(
        self, numbers: Sequence[int], observation_keys: Sequence[str], action_key: str
    ) -> Array:
        shape = self._array(action_key).shape
        for key in observation_keys:
            if (found := self._array(key).shape)[:2] != (shape[0], shape[1] + 1):
                raise DatasetError(
                    f"the lengths in {self._path} do not fit: {action_key} has the shape {shape}, "
                    f"so {key} must have ({shape[0]}, {shape[1] + 1}, ...), not {found}. Each "
                    "episode has one observation more than it has actions, and the axes are "
                    "(episodes, steps, ...), even for one episode"
                )
        self._refuse_if_rows_may_be_steps(observation_keys, action_key)
        return np.broadcast_to(shape[1], len(numbers))

    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        return [self._path]

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        return self._array(key).rows(number, start, stop)

    def close(self) -> None:
        """No file stays open between reads."""

    def _refuse_if_rows_may_be_steps(self, keys: Sequence[str], action_key: str) -> None:
        """A table of steps fits too, if an observation is one longer than an action."""
        shape, observed = self._array(action_key).shape, [self._array(key).shape for key in keys]
        is_discrete = all(self._array(key).dtype.kind != "f" for key in (*keys, action_key))
        may_be_steps = all(
            len(found) == 2 or (len(found) == 4 and found[1] == _CHANNELS) for found in observed
        )
        if len(shape) == 2 and may_be_steps and not is_discrete:
            rows, columns = shape
            raise DatasetError(
                f"{action_key} in {self._path} has the shape {shape}, which may be {rows} "
                f"steps of {columns} numbers, or {rows} episodes of {columns} steps. The axes must "
                f"be (episodes, steps, ...). For steps, save {keys[0]}[None] and "
                f"{action_key}[None, :-1], if they are one episode. For episodes, save "
                f"{action_key}[..., None]"
            )

    def _array(self, key: str) -> "_StoredArray":
        if key not in self._arrays:
            self._arrays[key] = _StoredArray(self._path, self._members[key], key)
        return self._arrays[key]


class _StoredArray:
    def __init__(self, path: Path, info: zipfile.ZipInfo, key: str) -> None:
        self._name = name = f"{key} in {path}"
        with reading(name), zipfile.ZipFile(path) as archive, archive.open(info) as member:
            is_first_version = npy.read_magic(member) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read(member)
            self._header_size = member.tell()
        if self.dtype.hasobject:
            raise DatasetError(
                f"{name} is a pickled array, which is never loaded, as that could run code. "
                "NumPy pickles dicts, and episodes of unequal length. Save arrays of numbers, "
                "one for each key"
            )
        require_numbers(self.dtype, name)
        if len(self.shape) < 2 or 0 in self.shape[1:]:
            raise DatasetError(
                f"{name} must have the shape (episodes, steps, ...), not {self.shape}"
            )
        if info.file_size < self._header_size + math.prod(self.shape) * self.dtype.itemsize:
            raise DatasetError(f"{name} is cut: it is too short for its shape {self.shape}")
        with reading(name):
            self._member = ZipMember(path, info)

    def rows(self, episode: int, start: int, stop: int) -> Array:
        episodes, length, *row_shape = self.shape
        width, count = math.prod(row_shape), stop - start
        if not self._is_fortran:
            values = self._values((episode * length + start) * width, count * width)
            return values.reshape(count, *row_shape)
        # A transposed array is saved with the episodes interleaved.
        rows, span = np.empty((count, width), self.dtype), (count - 1) * episodes + 1
        for column in range(width):
            first = (column * length + start) * episodes + episode
            rows[:, column] = self._values(first, span)[::episodes]
        return rows.reshape(count, *row_shape, order="F").copy()

    def _values(self, first: int, count: int) -> Array:
        size = self.dtype.itemsize
        with reading(self._name):
            content = self._member.read(self._header_size + first * size, count * size)
        return np.frombuffer(content, self.dtype)
