"""Minari: a group of one HDF5 file for each episode, or a folder of Arrow or Parquet files."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from worldforge_suite_standard.datasets.decoding import arrow_rows, decode_images, read_json
from worldforge_suite_standard.datasets.hdf5 import Hdf5File, keys_in_group
from worldforge_suite_standard.datasets.limits import MAX_EPISODES, check_count, check_row_size
from worldforge_suite_standard.datasets.reader import (
    Array,
    DatasetError,
    Reader,
    reading,
    require_numbers,
)

_JPEG_START = b"\xff\xd8\xff"


def open_minari(folder: Path) -> Reader:
    """Open the folder `data` of a Minari data set."""
    metadata = read_json(path := folder / "metadata.json")
    with reading(path):
        storage = metadata.get("data_format", "hdf5")
        if storage not in ("hdf5", "arrow", "parquet"):
            raise DatasetError(f"{path} has the unknown data_format {storage!r}")
        if storage != "hdf5" and not {"observation_space", "action_space"} <= set(metadata):
            raise DatasetError(f"{path} must have observation_space and action_space")
        return (_Hdf5Reader if storage == "hdf5" else _ArrowReader)(folder, metadata, storage)


class _MinariReader(Reader):
    packages = ("h5py", "pillow", "pyarrow")

    def __init__(self, folder: Path, metadata: dict[str, Any], storage: str) -> None:
        self._folder, self._storage = folder, storage
        self.provenance = metadata.get("worldforge", {})
        self.format, self.numbers = f"Minari, {storage}", range(metadata["total_episodes"])
        check_count(metadata["total_episodes"], MAX_EPISODES, "episodes", folder)
        self.keys = self._spaces = {
            key: space
            for group in ("observation", "action")
            if f"{group}_space" in metadata  # Otherwise Minari builds the environment to ask it.
            for key, space in _leaves(f"{group}s", json.loads(metadata[f"{group}_space"]))
        }

    def steps(
        self, numbers: Sequence[int], observation_keys: Sequence[str], action_key: str
    ) -> Array:
        for key in {*observation_keys, action_key} & set(self._spaces):
            space, what = self._spaces[key], f"{key} in {self._folder}"
            with reading(what):
                check_row_size(space.get("shape", ()), np.dtype(space.get("dtype", "u1")), what)
        counts = (self._steps_of(number, observation_keys, action_key) for number in numbers)
        return np.fromiter(counts, np.int64)

    @abstractmethod
    def _steps_of(self, number: int, observation_keys: Sequence[str], action_key: str) -> int: ...


class _Hdf5Reader(_MinariReader):
    def __init__(self, folder: Path, metadata: dict[str, Any], storage: str) -> None:
        super().__init__(folder, metadata, storage)
        self._file = Hdf5File(folder / "main_data.hdf5")
        if self.numbers:
            with reading(f"episode 0 in {self._file.path}"):
                self.keys = list(keys_in_group(self._file.root["episode_0"]))

    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        return [self._folder / "metadata.json", self._file.path]

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        with reading(what := self._name_of(number, key)):
            column = self._file.root[f"episode_{number}/{key}"]
            if h5py.check_string_dtype(column.dtype):
                return np.array(column.asstr("utf-8")[start:stop], str)
            rows = column[start:stop]
            return decode_images(map(bytes, rows), what) if self._is_jpeg(key, column) else rows

    def close(self) -> None:
        self._file.close()

    def _steps_of(self, number: int, observation_keys: Sequence[str], action_key: str) -> int:
        steps = self._length(number, action_key)
        for key in observation_keys:
            if (length := self._length(number, key)) != steps + 1:
                raise DatasetError(
                    f"{self._name_of(number, key)} has {length} rows. It must have {steps + 1}, "
                    f"one more than {action_key}"
                )
        return steps

    def _length(self, number: int, key: str) -> int:
        with reading(what := self._name_of(number, key)):
            if (column := self._file.root.get(f"episode_{number}/{key}")) is None:
                raise DatasetError(f"{what} is missing")
            check_row_size(column.shape[1:], column.dtype, what)
            if not (h5py.check_string_dtype(column.dtype) or self._is_jpeg(key, column)):
                require_numbers(column.dtype, what)
            return len(column)

    def _is_jpeg(self, key: str, column: Any) -> bool:
        """Older data sets hold raw pixels, and do not say so. An encoded frame has one axis."""
        if column.ndim > 2 or np.uint8 not in (column.dtype, h5py.check_vlen_dtype(column.dtype)):
            return False
        if key in self._spaces:
            return len(self._spaces[key].get("shape", ())) >= 2
        return len(column) > 0 and column[0].tobytes().startswith(_JPEG_START)

    def _name_of(self, number: int, key: str) -> str:
        return f"{key} of episode {number} in {self._file.path}"


class _ArrowReader(_MinariReader):
    """The actions have a last row of padding, which is never asked for."""

    _loaded: tuple[int, Any] | None = None

    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        return [self._folder / "metadata.json", *map(self._file_of, numbers)]

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        import pyarrow as pa

        with reading(what := f"{key} in {self._file_of(number)}"):
            top, *parts = key.split("/")
            column = self._table_of(number)[top][start:stop].combine_chunks()
            for part in parts:
                column = column.field(part.removeprefix("_index_"))
            if pa.types.is_binary(column.type):
                return decode_images(column.to_pylist(), what)
            return arrow_rows(pa.chunked_array([column]), _shape_of(self._spaces[key]), what)

    def close(self) -> None:
        self._loaded = None

    def _steps_of(self, number: int, observation_keys: Sequence[str], action_key: str) -> int:
        with reading(self._file_of(number)):
            return len(self._table_of(number)) - 1

    def _file_of(self, number: int) -> Path:
        return self._folder / str(number) / f"part-0.{self._storage}"

    def _table_of(self, number: int) -> Any:
        from pyarrow import feather, parquet

        if self._loaded is None or self._loaded[0] != number:
            read = feather.read_table if self._storage == "arrow" else parquet.read_table
            columns = ["observations", "actions"]
            self._loaded = number, read(self._file_of(number), columns=columns, use_threads=False)
        return self._loaded[1]


def _leaves(key: str, space: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the spaces within a space, by the keys that HDF5 has for them."""
    parts = space.get("subspaces")
    if isinstance(parts, list):
        parts = {f"_index_{position}": part for position, part in enumerate(parts)}
    if parts is None:
        yield key, space
    for name, part in (parts or {}).items():
        yield from _leaves(f"{key}/{name}", part)


def _shape_of(space: dict[str, Any]) -> Sequence[int]:
    if space["type"] == "MultiBinary":
        return list(np.atleast_1d(space["n"]))
    return np.shape(space["nvec"]) if "nvec" in space else tuple(space.get("shape", ()))
