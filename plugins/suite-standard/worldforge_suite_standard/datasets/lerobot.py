"""LeRobot v2 and v3.0, and GR00T's variant: rows in Parquet, frames in videos or among the rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldforge_suite_standard.datasets import lerobot_depth as depth
from worldforge_suite_standard.datasets.decoding import arrow_rows, decode_images, read_json
from worldforge_suite_standard.datasets.lerobot_index import LeRobotIndex
from worldforge_suite_standard.datasets.lerobot_rows import DataFile
from worldforge_suite_standard.datasets.limits import check_row_size
from worldforge_suite_standard.datasets.reader import Array, DatasetError, Reader, reading
from worldforge_suite_standard.datasets.video import Video


class LeRobotReader(Reader):
    """Keeps one episode's rows, with its images still encoded, and one video for each camera.

    `download_data` fetches the whole folder `data`, if the data set is on the Hub.
    """

    default_action_key = "action"
    acts_last = True
    packages = ("av", "pillow", "pyarrow")

    def __init__(self, root: Path, download_data: Callable[[], None]) -> None:
        self._root, self._download_data = root, download_data
        self._index = index = LeRobotIndex(root)
        self.format, self.numbers = f"LeRobot {index.version}", index.numbers
        self.keys = self._features = index.features
        self.default_observation_keys = (
            ",".join(f"{key}={key}" for key in index.observation_keys) or "observation.state"
        )
        if (exported := root / "meta/worldforge.json").is_file():
            self.provenance = read_json(exported)
        self._episode: int | None = None
        self._columns: dict[str, Any] = {}
        self._data: DataFile | None = None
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
            if self._features[key].get("dtype") == "language":
                raise DatasetError(f"the key {key} cannot be read: it holds lists of messages")
            with reading(what := f"{key} in {self._index.files[0]}"):
                check_row_size(self._features[key].get("shape") or (), np.dtype(np.uint8), what)
        if self._index.is_shared:
            self._find_moved_episodes(numbers)
        for path in self.files(numbers, keys)[len(self._index.files) :]:
            if path.suffix == ".parquet":
                self._opened(path).require(*(key for key in keys if not self._is_video(key)))
            else:
                Video(path, self._index.fps).close()
        lengths = np.fromiter(map(self._index.length, numbers), np.int64)
        if self._index.is_gr00t:  # GR00T's loader stops at the end of the shorter one.
            lengths = np.minimum(lengths, [self._file_of(number).row_count for number in numbers])
        return lengths - 1

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        if self._is_video(key):
            return self._frames(number, key, start, stop)
        rows, feature = self._column(number, key)[start:stop], self._features[key]
        with reading(what := f"{key} of episode {number} in {self._index.data_file(number)}"):
            if feature.get("dtype") != "image":
                # GR00T's loader never looks at the declared shape, so it is often wrong.
                is_strict = not self._index.is_gr00t
                is_scalar = (feature.get("info") or {}).get("is_scalar")
                shape = () if is_scalar else feature.get("shape")
                return arrow_rows(rows, shape, what, is_strict=is_strict)
            if None in (files := [image["bytes"] for image in rows.to_pylist()]):
                raise DatasetError(f"{what} holds only the paths of images, and not the images")
            images = decode_images(files, what)
        images = images[..., None] if images.ndim == 3 else images
        is_depth = images.dtype.itemsize > 1 or depth.is_depth_map(feature)
        return depth.depth_of_images(images, feature) if is_depth else images

    def instruction(self, number: int, step: int) -> str | None:
        columns = self._file_of(number).columns
        if not (column := next(filter(columns.__contains__, self._index.task_columns), None)):
            return None
        (task,) = np.ravel(self._column(number, column)[step].as_py()).tolist()
        if task not in self._index.tasks:
            raise DatasetError(f"episode {number} has the task {task}, which meta/ does not list")
        return self._index.tasks[task] or None

    def dimension_names(self, key: str) -> list[str] | None:
        names, shape = self._features[key].get("names"), self._features[key].get("shape") or ()
        if isinstance(names, Mapping) and len(names) == 1:  # Such as {"motors": [...]}.
            (names,) = names.values()
        if not isinstance(names, list) or len(names) != math.prod(shape):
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

    def _find_moved_episodes(self, numbers: Sequence[int]) -> None:
        """LeRobot reads every file in `data`, so its index may name a wrong one."""
        named = {number: self._index.data_file(number) for number in numbers}
        held = {
            path: self._opened(path).episodes() for path in set(named.values()) if path.exists()
        }
        lost = {number for number, path in named.items() if number not in held.get(path, ())}
        if lost:
            self._download_data()
            for path in sorted(self._root.glob("data/*/*.parquet")):
                self._index.moved |= dict.fromkeys(lost & self._opened(path).episodes(), path)

    def _frames(self, number: int, key: str, start: int, stop: int) -> Array:
        path, feature = self._index.video_file(number, key), self._features[key]
        if key in self._videos and self._videos[key].path != path:
            self._videos.pop(key).close()
        is_depth = depth.is_depth_map(feature)
        if key not in self._videos:
            pixel_format = depth.VIDEO_PIXEL_FORMAT if is_depth else "rgb24"
            self._videos[key] = Video(path, self._index.fps, pixel_format)
        times = self._frame_times(number, key)[start:stop]
        if len(times) < stop - start:
            raise DatasetError(f"{path} has no frame {stop - 1}. It may be cut")
        frames = np.stack([self._videos[key].frame_at(time) for time in times])
        return depth.depth_of_video(frames, feature) if is_depth else frames

    def _frame_times(self, number: int, key: str) -> list[float]:
        """LeRobot finds a row's frame by its timestamp, and GR00T by the row's position."""
        if key not in (columns := self._columns_of(number)):
            file = self._file_of(number)
            times = self._videos[key].frame_times() if self._index.is_gr00t else None
            if times is None or (len(times) != file.row_count and "timestamp" in file.columns):
                stamps = arrow_rows(
                    self._column(number, "timestamp"), (), f"timestamp in {file.path}"
                )
                times = (self._index.video_start(number, key) + stamps.astype(float)).tolist()
            columns[key] = times
        found: list[float] = columns[key]
        return found

    def _column(self, number: int, key: str) -> Any:
        if key not in (columns := self._columns_of(number)):
            file = self._file_of(number)
            length = file.row_count if self._index.is_gr00t else self._index.length(number)
            columns[key] = file.column(number, key, length)
        return columns[key]

    def _columns_of(self, number: int) -> dict[str, Any]:
        if number != self._episode:
            self._episode, self._columns = number, {}
        return self._columns

    def _file_of(self, number: int) -> DataFile:
        return self._opened(self._index.data_file(number))

    def _opened(self, path: Path) -> DataFile:
        if self._data is None or self._data.path != path:
            earlier, self._data = self._data, DataFile(path, self._index.is_shared)
            if earlier is not None:
                earlier.close()
        return self._data
