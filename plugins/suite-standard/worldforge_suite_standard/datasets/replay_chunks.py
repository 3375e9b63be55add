"""DreamerV3's replay buffer, which cuts each environment's steps into files of a fixed length."""

import bisect
import itertools
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from worldforge_suite_standard.datasets.array_files import ArrayFile
from worldforge_suite_standard.datasets.npz import NpzFile
from worldforge_suite_standard.datasets.reader import Array, DatasetError

_NAME = re.compile(r"\w+-(?P<id>\w{22})-(?P<successor>\w{22})-(?P<length>\d+)")


class _Chunk(NamedTuple):
    """Early releases of DreamerV3 save uninitialised rows after the first `length`."""

    path: Path
    successor: str
    length: int


def open_folder(paths: Sequence[Path]) -> list[ArrayFile]:
    """Open `.npz` files. Chunks that name each other are joined, so their episodes are whole."""
    files: list[ArrayFile] = []
    chunks: dict[str, _Chunk] = {}
    for path in paths:
        if not (name := _NAME.fullmatch(path.stem)):
            files.append(NpzFile(path))
            continue
        # A checkpoint saves a chunk that is still being filled, which is then saved again.
        chunk = _Chunk(path, name["successor"], int(name["length"]))
        chunks[name["id"]] = max(chunk, chunks.get(name["id"], chunk), key=lambda one: one.length)
    successors = {chunk.successor for chunk in chunks.values()}
    while chunks:
        key, chain = next((key for key in chunks if key not in successors), next(iter(chunks))), []
        while key in chunks:
            chain.append(chunks.pop(key))
            key = chain[-1].successor
        files.append(_Stream(chain))
    return files


class _Stream:
    """An `ArrayFile` of one environment's chunks. Only the chunk that was read last stays open."""

    def __init__(self, chunks: Sequence[_Chunk]) -> None:
        self.paths: Sequence[Path] = [chunk.path for chunk in chunks]
        self._files = list(map(NpzFile, self.paths))
        self._starts = [0, *itertools.accumulate(chunk.length for chunk in chunks)]
        self._open_file = first = self._files[0]
        self.path = first.path
        self.keys: Collection[str] = [
            key for key in first.keys if all(key in file.keys for file in self._files)
        ]

    def header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        shape, dtype = self._files[0].header(key)
        return shape and (self._starts[-1], *shape[1:]), dtype

    def read(self, key: str, axes: int, start: int, stop: int) -> Array:
        row_shape = self.header(key)[0][1:]
        starts = [first * math.prod(row_shape[: axes - 1]) for first in self._starts]
        parts = []
        for index in range(
            bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop)
        ):
            file, first, end = self._opened(index), starts[index], starts[index + 1]
            shape = file.header(key)[0]
            if shape[1:] != row_shape or shape[0] < self._starts[index + 1] - self._starts[index]:
                raise DatasetError(
                    f"{key} in {file.path} has the shape {shape}, which does not fit the length "
                    "in the file's name, or the chunks before it"
                )
            parts.append(file.read(key, axes, max(start, first) - first, min(stop, end) - first))
        return np.concatenate(parts)

    def close(self) -> None:
        """No file stays open between reads."""

    def release(self) -> None:
        self._files[0].release()
        self._open_file.release()

    def _opened(self, index: int) -> NpzFile:
        if self._files[index] is not self._open_file:
            self._open_file.release()
            self._open_file = self._files[index]
        return self._open_file
