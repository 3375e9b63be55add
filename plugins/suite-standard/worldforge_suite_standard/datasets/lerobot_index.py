"""The folder `meta` of a LeRobot data set: its features, its tasks, and where episodes lie."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from worldforge_suite_standard.datasets.decoding import read_json
from worldforge_suite_standard.datasets.limits import (
    MAX_EPISODES,
    MAX_METADATA_BYTES,
    check_count,
    check_size,
)
from worldforge_suite_standard.datasets.reader import Array, DatasetError, reading

_VERSIONS = ("v2.0", "v2.1", "v3.0")
_GR00T_TASK_COLUMNS = (
    "annotation.human.action.task_description",
    "annotation.human.task_description",
)
_PLACE_COLUMNS = ("episode_index", "length", "chunk_index", "file_index", "from_timestamp")


class LeRobotIndex:
    """Version 2 has files for each episode. In version 3, episodes share them.

    GR00T's variant of version 2 adds `meta/modality.json`. `moved` has the data files of episodes
    that are not where the index says.
    """

    def __init__(self, root: Path) -> None:
        self._root, info_file = root, root / "meta/info.json"
        self._info = info = read_json(info_file)
        modality_file = root / "meta/modality.json"
        with reading(info_file):
            self.version: str = info.get("codebase_version", "v2.0")
            if self.version not in _VERSIONS:
                known = ", ".join(_VERSIONS)
                raise DatasetError(f"{root} is LeRobot {self.version}. These can be read: {known}")
            if (storage := info.get("storage_format")) not in (None, "lerobot"):
                raise DatasetError(f"{root} is stored as {storage}. Only Parquet can be read")
            self.is_shared = self.version == "v3.0"
            self.is_gr00t = not self.is_shared and modality_file.is_file()
            self.fps = float(info.get("fps", 30) if self.is_gr00t else info["fps"])
            self.features: dict[str, dict[str, Any]] = dict(info["features"])
            # GR00T's loader ignores the count, so its data sets often have a stale one.
            declared = None if self.is_gr00t else int(info["total_episodes"])
        self.files = [info_file]
        self.moved: dict[int, Path] = {}
        # Text is left out, as a provider could take it for the instruction.
        self.observation_keys = [
            key
            for key, feature in self.features.items()
            if key.startswith("observation.") and feature.get("dtype") not in ("string", "language")
        ]
        self.task_columns = [*_GR00T_TASK_COLUMNS, "task_index"]
        if self.is_gr00t:
            self._apply_modalities(modality_file)
        self._columns = self._episodes_of_v3() if self.is_shared else self._episodes_of_v2()
        self._order = np.argsort(self._columns["episode_index"])
        self._sorted = self._columns["episode_index"][self._order]
        self.numbers: list[int] = np.unique(self._sorted).tolist()
        if len(self.numbers) != len(self._sorted) or declared not in (None, len(self.numbers)):
            raise DatasetError(
                f"{info_file} counts {info.get('total_episodes')} episodes, and the list of them "
                f"beside it has {len(self._sorted)} rows for {len(self.numbers)}. It may be cut"
            )
        self.tasks = self._tasks_of_v3() if self.is_shared else self._tasks_of_v2()

    def length(self, number: int) -> int:
        """Count an episode's frames."""
        return int(self._value("length", number))

    def data_file(self, number: int) -> Path:
        """Return the Parquet file with an episode's rows."""
        return self.moved.get(number) or self._file("data_path", "data", number)

    def video_file(self, number: int, key: str) -> Path:
        """Return the video with an episode's frames."""
        return self._file("video_path", f"videos/{key}", number, video_key=key)

    def video_start(self, number: int, key: str) -> float:
        """Return the time in its video at which an episode starts."""
        return self._value(f"videos/{key}/from_timestamp", number) if self.is_shared else 0.0

    def _apply_modalities(self, path: Path) -> None:
        """GR00T reads the columns and cameras that this file names, whatever `info.json` lists."""
        self.files.append(path)
        modalities = read_json(path)
        with reading(path):
            cameras = [
                entry.get("original_key", f"observation.images.{name}")
                for name, entry in modalities.get("video", {}).items()
            ]
            annotations = {
                f"annotation.{name}": entry.get("original_key") or f"annotation.{name}"
                for name, entry in modalities.get("annotation", {}).items()
            }
            self.task_columns = [annotations.get(column, column) for column in self.task_columns]
            self.observation_keys = [
                key
                for key in self.observation_keys
                if not cameras or key in cameras or self.features[key].get("dtype") != "video"
            ]
        if "observation.state" not in self.features and modalities.get("state"):
            self.observation_keys.append("observation.state")
        self.features = {"observation.state": {}, "action": {}} | self.features

    def _value(self, column: str, number: int) -> float:
        if column not in self._columns:
            raise DatasetError(f"{self._root / 'meta/episodes'} has no column {column}")
        return float(self._columns[column][self._order[np.searchsorted(self._sorted, number)]])

    def _file(self, template: str, columns: str, number: int, **fields: object) -> Path:
        with reading(self.files[0]):
            if self.is_shared:
                for name in ("chunk_index", "file_index"):
                    fields[name] = int(self._value(f"{columns}/{name}", number))
            else:
                chunk = number // self._info["chunks_size"]
                fields |= {"episode_index": number, "episode_chunk": chunk}
            path = Path(self._info[template].format(**fields))
        if path.is_absolute() or ".." in path.parts:
            raise DatasetError(f"{template} in {self.files[0]} leads out of the data set")
        return self._root / path

    def _episodes_of_v2(self) -> dict[str, Array]:
        with reading(path := self._root / "meta/episodes.jsonl"):
            rows = [(row["episode_index"], row["length"]) for row in self._lines(path)]
            numbers, lengths = np.array(rows, np.int64).reshape(-1, 2).T
        return {"episode_index": numbers, "length": lengths}

    def _tasks_of_v2(self) -> dict[int, str]:
        with reading(path := self._root / "meta/tasks.jsonl"):
            return {row["task_index"]: row["task"] for row in self._lines(path)}

    def _lines(self, path: Path) -> Iterator[Any]:
        self.files.append(path)
        check_size(path.stat().st_size, MAX_METADATA_BYTES, str(path))
        with path.open("rb") as file:
            yield from map(json.loads, filter(bytes.strip, file))

    def _episodes_of_v3(self) -> dict[str, Array]:
        folder = self._root / "meta/episodes"
        if not (paths := sorted(folder.glob("*/*.parquet"))):
            raise DatasetError(f"{folder} lists no episodes. Was the data set finalized?")
        self.files += paths
        parts: dict[str, list[Array]] = {"episode_index": []}
        count = 0
        for path in paths:
            with reading(path), pq.ParquetFile(path) as file:
                count += file.metadata.num_rows
                check_count(count, MAX_EPISODES, "episodes", folder)
                # The other columns are statistics, and far larger.
                names = [name for name in file.schema_arrow.names if name.endswith(_PLACE_COLUMNS)]
                table = file.read(names, use_threads=False)
                for name in names:
                    parts.setdefault(name, []).append(table[name].to_numpy())
        with reading(folder):
            return {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def _tasks_of_v3(self) -> dict[int, str]:
        self.files.append(path := self._root / "meta/tasks.parquet")
        with reading(path), pq.ParquetFile(path) as file:
            check_count(file.metadata.num_rows, MAX_EPISODES, "tasks", path)
            columns = file.read().to_pydict()
            # Early releases left the index of pandas, which holds the texts, without a name.
            texts = columns["task"] if "task" in columns else columns["__index_level_0__"]
            return dict(zip(columns["task_index"], texts, strict=True))
