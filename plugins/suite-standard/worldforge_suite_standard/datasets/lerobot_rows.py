"""A Parquet file of a LeRobot data set: one episode in version 2, and several in version 3."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldforge_suite_standard.datasets.limits import MAX_ROWS, check_count
from worldforge_suite_standard.datasets.reader import DatasetError, reading

_ROWS_IN_A_BATCH = 256


class DataFile:
    """An open file. If it `is_shared`, the column `episode_index` says whose each row is."""

    def __init__(self, path: Path, is_shared: bool) -> None:
        self.path, self._is_shared = path, is_shared
        with reading(path):
            self._file = file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        self.columns: list[str] = file.schema_arrow.names
        self.row_count: int = file.metadata.num_rows
        check_count(self.row_count, MAX_ROWS, "steps", path)
        self._spans = [(0, math.inf)] * file.num_row_groups
        if is_shared:
            self.require("episode_index")
            place = [column.path for column in file.schema].index("episode_index")
            self._spans = [
                _span_of(file.metadata.row_group(group).column(place).statistics)
                for group in range(file.num_row_groups)
            ]

    def require(self, *columns: str) -> None:
        """Refuse the file if it lacks one of the columns."""
        if missing := set(columns) - set(self.columns):
            raise DatasetError(f"{self.path} has no column {min(missing)}")

    def episodes(self) -> set[int]:
        """Return the episodes that have rows in a shared file."""
        with reading(self.path):
            batches = self._file.iter_batches(columns=["episode_index"], use_threads=False)
            return {number for batch in batches for number in batch[0].unique().to_pylist()}

    def column(self, number: int, key: str, length: int) -> Any:
        """Stream the row groups that may hold an episode, and keep its rows of one column."""
        self.require(key)
        indices = ["episode_index"] * self._is_shared + ["frame_index"] * (
            "frame_index" in self.columns
        )
        groups = [group for group, (low, high) in enumerate(self._spans) if low <= number <= high]
        with reading(self.path):
            columns = list(dict.fromkeys([*indices, key]))
            parts = self._file.iter_batches(_ROWS_IN_A_BATCH, groups, columns, use_threads=False)
            if self._is_shared:
                parts = (part.filter(part["episode_index"].to_numpy() == number) for part in parts)
            if not (kept := list(filter(len, parts))):
                raise DatasetError(f"{self.path} has no rows of episode {number}")
            rows = pa.Table.from_batches(kept)
            frames = rows["frame_index"].to_numpy() if "frame_index" in indices else []
        if len(rows) != length or (np.diff(frames) != 1).any():
            raise DatasetError(
                f"episode {number} must have the frames 0 to {length - 1} in order, as meta/ "
                f"says, and {self.path} has {len(rows)} rows for it"
            )
        return rows[key]

    def close(self) -> None:
        """Close the file."""
        self._file.close()


def _span_of(statistics: Any) -> tuple[int, float]:
    is_known = statistics is not None and statistics.has_min_max
    return (statistics.min, statistics.max) if is_known else (0, math.inf)
