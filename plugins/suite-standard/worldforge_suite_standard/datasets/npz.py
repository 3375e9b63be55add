"""NumPy's `.npz`. `numpy.load` would read each array whole, and this reads only some rows."""

import math
import zipfile
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from worldforge_suite_standard.datasets.limits import MAX_READ_BYTES, check_size
from worldforge_suite_standard.datasets.reader import Array, DatasetError, reading
from worldforge_suite_standard.datasets.zip_members import ZipMember


class NpzFile:
    """An `ArrayFile`. The first read of an array checks its checksum."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.paths: Sequence[Path] = [path]
        with reading(path), zipfile.ZipFile(path) as archive:
            members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        self._members = {info.filename.removesuffix(".npy"): info for info in members}
        self.keys: Collection[str] = self._members
        self._arrays: dict[str, _StoredArray] = {}

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """Return an array's shape and type."""
        return self._array(key).shape, self._array(key).dtype

    def read(self, key: str, axes: int, start: int, stop: int) -> Array:
        """Return rows of an array, whose first `axes` axes count as one."""
        return self._array(key).rows(axes, start, stop)

    def close(self) -> None:
        """No file stays open between reads."""

    def release(self) -> None:
        """Free the decompressors. The next read checks the checksum again."""
        self._arrays.clear()

    def _array(self, key: str) -> "_StoredArray":
        if key not in self._arrays:
            self._arrays[key] = _StoredArray(self.path, self._members[key], key)
        return self._arrays[key]


class _StoredArray:
    def __init__(self, path: Path, info: zipfile.ZipInfo, key: str) -> None:
        self._path, self._info, self._name = path, info, f"{key} in {path}"
        with reading(self._name), zipfile.ZipFile(path) as archive, archive.open(info) as member:
            is_first_version = npy.read_magic(member) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read(member)
            self._header_size = member.tell()
        size = math.prod(self.shape) * self.dtype.itemsize
        if not self.dtype.hasobject and info.file_size < self._header_size + size:
            raise DatasetError(f"{self._name} is cut: it is too short for its shape {self.shape}")

    def rows(self, axes: int, start: int, stop: int) -> Array:
        row_shape = self.shape[axes:]
        if self._is_fortran:
            return self._whole.reshape(-1, *row_shape)[start:stop].copy()
        width = math.prod(row_shape)
        return self._values(start * width, (stop - start) * width).reshape(-1, *row_shape)

    @cached_property
    def _whole(self) -> Array:
        """In Fortran's order, each row is spread over the whole array."""
        advice = "Save it through numpy.ascontiguousarray"
        what = f"the transposed array {self._name}"
        check_size(self._info.file_size, MAX_READ_BYTES, what, advice)
        return self._values(0, math.prod(self.shape)).reshape(self.shape, order="F").copy()

    @cached_property
    def _member(self) -> ZipMember:
        return ZipMember(self._path, self._info)

    def _values(self, first: int, count: int) -> Array:
        size = self.dtype.itemsize
        with reading(self._name):
            content = self._member.read(self._header_size + first * size, count * size)
        return np.frombuffer(content, self.dtype)
