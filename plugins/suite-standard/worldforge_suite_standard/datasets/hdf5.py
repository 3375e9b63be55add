"""HDF5 files: plain arrays as D4RL saves them, and stable-worldmodel's index of episodes."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (It registers filters such as Blosc, which large data sets use.)
import numpy as np

from worldforge_suite_standard.datasets.limits import MAX_EPISODES, check_count, check_row_size
from worldforge_suite_standard.datasets.reader import (
    Array,
    DatasetError,
    Reader,
    reading,
    require_numbers,
)

# HDF5 would let its cache of what lies where grow with the file, and each byte costs about ten.
_INDEX_CACHE_BYTES = 1 << 17
_USUAL_OBSERVATIONS = ("pixels", "observation", "state", "proprio")


class Hdf5File:
    """A file that is opened when it is needed, with caches of a fixed size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: Any = None

    @property
    def root(self) -> Any:
        """The top group."""
        if self._file is None:
            with reading(self.path):
                self._file = h5py.File(self.path, "r")
            cache = self._file.id.get_mdc_config()
            cache.set_initial_size = True
            cache.initial_size = cache.min_size = cache.max_size = _INDEX_CACHE_BYTES
            self._file.id.set_mdc_config(cache)
        return self._file

    def close(self) -> None:
        """Close the file, if it is open."""
        if self._file is not None:
            self._file.close()
        self._file = None


class Hdf5Arrays(Hdf5File):
    """An `ArrayFile`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.paths: Sequence[Path] = [path]
        with reading(path):
            self.keys: Collection[str] = list(keys_in_group(self.root))
        self.close()

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """Return an array's shape and type."""
        with reading(f"{key} in {self.path}"):
            return (array := self.root[key]).shape or (), array.dtype

    def read(self, key: str, axes: int, start: int, stop: int) -> Array:
        """Return rows of an array, whose first `axes` axes count as one."""
        with reading(f"{key} in {self.path}"):
            return _merged_rows(self.root[key], axes, start, stop)

    def release(self) -> None:
        """Close the file, which frees its caches."""
        self.close()


def _merged_rows(array: Any, axes: int, start: int, stop: int) -> Array:
    if axes == 1:
        return np.asarray(array[start:stop])
    width = array.shape[1]  # Any further merged axis has the length 1.
    parts = [
        array[row, max(start - row * width, 0) : stop - row * width]
        for row in range(start // width, (stop - 1) // width + 1)
    ]
    return np.concatenate(parts).reshape(-1, *array.shape[axes:])


def keys_in_group(group: Any) -> Iterator[str]:
    for name, member in group.items():
        if isinstance(member, h5py.Group):
            yield from (f"{name}/{key}" for key in keys_in_group(member))
        else:
            yield name


class StableWorldModelReader(Reader):
    """Rows `ep_offset` to `ep_offset + ep_len` are an episode.

    The last row's action is left out. `World.collect` fills it with NaN or with the first action.
    """

    format = "stable-worldmodel HDF5"
    default_action_key = "action"
    packages = ("h5py",)

    def __init__(self, path: Path) -> None:
        self._file = Hdf5File(path)
        try:
            with reading(path):
                self._read_index()
        finally:
            self.close()
        self.numbers = range(len(self._lengths))
        usual = (key for key in _USUAL_OBSERVATIONS if key in self.keys)
        self.default_observation_keys = next(usual, _USUAL_OBSERVATIONS[0])

    def steps(
        self, numbers: Sequence[int], observation_keys: Sequence[str], action_key: str
    ) -> Array:
        path, lengths = self._file.path, self._lengths[numbers]
        ends = self._offsets[numbers] + lengths
        for key in (*observation_keys, action_key):
            with reading(what := f"{key} in {path}"):
                require_numbers((column := self._file.root[key]).dtype, what)
                check_row_size(column.shape[1:], column.dtype, what)
                if len(column) < ends.max():
                    raise DatasetError(
                        f"{what} is cut: it has {len(column)} rows, and episode "
                        f"{numbers[int(ends.argmax())]} ends at {ends.max()}"
                    )
        return np.asarray(lengths - 1)

    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        return [self._file.path]

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        first = int(self._offsets[number])
        with reading(f"{key} of episode {number} in {self._file.path}"):
            return np.asarray(self._file.root[key][first + start : first + stop])

    def close(self) -> None:
        self._file.close()

    def _read_index(self) -> None:
        root, path = self._file.root, self._file.path
        for key in ("ep_len", "ep_offset"):
            if key not in root:
                raise DatasetError(
                    f"{path} has no key {key!r}, so it is not stable-worldmodel's HDF5"
                )
            check_count(root[key].size, MAX_EPISODES, "episodes", path)
        self.keys = [key for key in keys_in_group(root) if key not in ("ep_len", "ep_offset")]
        self._lengths = lengths = root["ep_len"][:].astype(np.int64)
        self._offsets = offsets = root["ep_offset"][:].astype(np.int64)
        if lengths.shape != offsets.shape:
            raise DatasetError(f"ep_len and ep_offset in {path} are of unequal length")
        order = np.argsort(offsets, kind="stable")
        earliest = np.concatenate([[0], (offsets + lengths)[order]])[:-1]
        if (overlaps := offsets[order] < earliest).any():
            number = order[overlaps.argmax()]
            raise DatasetError(f"episode {number} in {path} starts before another has ended")
