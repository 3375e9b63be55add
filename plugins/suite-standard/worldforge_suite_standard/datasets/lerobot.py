"""LeRobot v2.1 and v3.0: rows in Parquet files, and frames in videos or among the rows."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldforge_suite_standard.datasets.decoding import arrow_rows, decode_images
from worldforge_suite_standard.datasets.lerobot_index import LeRobotIndex
from worldforge_suite_standard.datasets.reader import Array, DatasetError, Reader, reading
from worldforge_suite_standard.datasets.video import Video

_ROWS_IN_A_BATCH = 256
_NOT_NUMBERS = ("string", "language")


class LeRobotReader(Reader):
    """Keeps one episode's rows, with its images still encoded, and one video for each camera."""

    default_action_key = "action"
    acts_last = True
    packages = ("av", "pillow", "pyarrow")

    def __init__(self, root: Path) -> None:
        self._index = index = LeRobotIndex(root)
        self.format, self.numbers = f"LeRobot {index.version}", index.numbers
        self.keys = self._features = index.features
        observed = [key for key in self.keys if key.startswith("observation.")]
        self.default_observation_keys = (
            ",".join(f"{key}={key}" for key in observed if not self._why_unreadable(key))
            or "observation.state"
        )
        self._episode: int | None = None
        self._columns: dict[str, Any] = {}
        self._data: _DataFile | None = None
        self._videos: dict[str, Video] = {}

    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        index, cameras = self._index, list(filter(self._is_video, keys))
        files = {index.data_file(number) for number in numbers}
        files |= {index.video_file(number, key) for number in numbers for key in cameras}
        return [*index.files, *sorted(files)]

    def steps(
        self, numbers: Sequence[int], observation_keys: Sequence[str], action_key: str
    ) -> Array:
        keys = [*observation_keys, action_key]
        for key in keys:
            if reason := self._why_unreadable(key):
                raise DatasetError(f"the key {key} cannot be read: {reason}")
        columns = [key for key in keys if not self._is_video(key)]
        for path in self.files(numbers, keys)[len(self._index.files) :]:
            if path.suffix != ".parquet":
                Video(path, self._index.fps).close()
                continue
            with reading(path), pq.ParquetFile(path) as file:
                if missing := set(columns) - set(file.schema_arrow.names):
                    raise DatasetError(f"{path} has no column {min(missing)}")
        return np.fromiter(map(self._index.length, numbers), np.int64) - 1

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        if self._is_video(key):
            return self._frames(number, key, start, stop)
        rows, feature = self._column(number, key)[start:stop], self._features[key]
        with reading(what := f"{key} of episode {number} in {self._index.data_file(number)}"):
            if feature["dtype"] == "image":
                return decode_images((image["bytes"] for image in rows.to_pylist()), as_rgb=True)
            return arrow_rows(rows, feature["shape"], what)

    def instruction(self, number: int, step: int) -> str | None:
        task = self._column(number, "task_index")[step].as_py()
        if task not in self._index.tasks:
            raise DatasetError(f"episode {number} has the task {task}, which meta/ does not list")
        return self._index.tasks[task]

    def dimension_names(self, key: str) -> list[str] | None:
        names = self._features[key].get("names")
        if isinstance(names, Mapping) and len(names) == 1:  # Such as {"motors": [...]}.
            (names,) = names.values()
        if not isinstance(names, list) or len(names) != math.prod(self._features[key]["shape"]):
            return None
        return list(map(str, names))

    def close(self) -> None:
        if self._data is not None:
            self._data.close()
        self._episode, self._columns, self._data = None, {}, None
        while self._videos:
            self._videos.popitem()[1].close()

    def _is_video(self, key: str) -> bool:
        return self._features[key].get("dtype") == "video"

    def _why_unreadable(self, key: str) -> str | None:
        feature = self._features[key]
        notes = (feature.get("info") or {}) | (feature.get("video_info") or {})
        if notes.get("is_depth_map") or notes.get("video.is_depth_map"):
            return "it is a depth map"
        return "it is text" if feature.get("dtype") in _NOT_NUMBERS else None

    def _frames(self, number: int, key: str, start: int, stop: int) -> Array:
        path = self._index.video_file(number, key)
        if key in self._videos and self._videos[key].path != path:
            self._videos.pop(key).close()
        if key not in self._videos:
            self._videos[key] = Video(path, self._index.fps)
        first = self._index.video_start(number, key)
        times = self._column(number, "timestamp")[start:stop].to_pylist()
        return np.stack([self._videos[key].frame_at(first + time) for time in times])

    def _column(self, number: int, key: str) -> Any:
        if number != self._episode:
            self._episode, self._columns = number, {}
        if key not in self._columns:
            with reading(path := self._index.data_file(number)):
                rows = self._opened(path).rows_of(number, key)
                frames, length = rows["frame_index"].to_numpy(), self._index.length(number)
            if not np.array_equal(frames, np.arange(length)):
                raise DatasetError(
                    f"episode {number} must have the frames 0 to {length - 1} in order, as meta/ "
                    f"says, and {path} has {len(frames)} rows for it"
                )
            self._columns[key] = rows[key]
        return self._columns[key]

    def _opened(self, path: Path) -> "_DataFile":
        if self._data is None or self._data.path != path:
            earlier, self._data = self._data, _DataFile(path)
            if earlier is not None:
                earlier.close()
        return self._data


class _DataFile:
    """An open Parquet file, which episodes may share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        place = [column.path for column in file.schema].index("episode_index")
        self._spans = [
            _span_of(file.metadata.row_group(group).column(place).statistics)
            for group in range(file.num_row_groups)
        ]

    def rows_of(self, number: int, key: str) -> Any:
        """Stream the row groups that may hold an episode, and keep its rows."""
        columns = list(dict.fromkeys(["episode_index", "frame_index", key]))
        groups = [group for group, (low, high) in enumerate(self._spans) if low <= number <= high]
        batches = self._file.iter_batches(_ROWS_IN_A_BATCH, groups, columns, use_threads=False)
        parts = (batch.filter(batch["episode_index"].to_numpy() == number) for batch in batches)
        if not (kept := list(filter(len, parts))):
            raise DatasetError(f"{self.path} has no rows of episode {number}")
        return pa.Table.from_batches(kept)

    def close(self) -> None:
        self._file.close()


def _span_of(statistics: Any) -> tuple[float, float]:
    is_known = statistics is not None and statistics.has_min_max
    return (statistics.min, statistics.max) if is_known else (0, math.inf)
