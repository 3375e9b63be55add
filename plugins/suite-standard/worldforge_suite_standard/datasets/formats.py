"""From what `--dataset` names to the reader of its format."""

import os
import re
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets import hub
from worldforge_suite_standard.datasets.array_files import ArrayFile
from worldforge_suite_standard.datasets.arrays import ArrayReader
from worldforge_suite_standard.datasets.choices import (
    choose_episodes,
    choose_observations,
    keys_in,
    require_key,
)
from worldforge_suite_standard.datasets.dataset import Dataset
from worldforge_suite_standard.datasets.npz import NpzFile
from worldforge_suite_standard.datasets.reader import DatasetError, Reader
from worldforge_suite_standard.datasets.replay_chunks import open_folder
from worldforge_suite_standard.datasets.sources import find_source

_HDF5_SUFFIXES = (".h5", ".hdf5")


def open_dataset(
    source: str | os.PathLike[str],
    *,
    episodes: str | None = None,
    observation_keys: str | None = None,
    action_key: str | None = None,
    revision: str | None = None,
    action_alignment: str | None = None,
    episode_length: int | None = None,
) -> Dataset:
    """Open a file, a folder, a Minari id, or the id of a LeRobot data set at a `revision`.

    `episodes` is such as `40-49,60` or `last:10`. `observation_keys` is one key, for an array, or
    several with commas, for a dict. `NAME=KEY` renames one. `action_alignment` (`same_row` or
    `next_row`) and `episode_length` say what plain arrays leave open. Raises `DatasetError`.
    """
    with ExitStack() as unless_opened:
        try:
            path, origin = find_source(os.fspath(source), revision)
            reader = _library_reader(path, origin)
            if reader is None:
                reader = ArrayReader(path, _array_files(path), action_alignment, episode_length)
        except ModuleNotFoundError as error:
            raise DatasetError(
                f"reading {source} needs {error.name}. From a clone of the host, run "
                "`pip install './plugins/suite-standard[datasets]'`"
            ) from error
        unless_opened.callback(reader.close)
        name, keys = origin.name, reader.keys
        if (
            not isinstance(reader, ArrayReader)
            and (action_alignment, episode_length) != (None,) * 2
        ):
            raise DatasetError(
                f"{name} is {reader.format}, which defines its own episodes. Leave out the options "
                "action_alignment and episode_length"
            )
        action_key = require_key(action_key or reader.default_action_key, keys, name)
        choice = observation_keys or reader.default_observation_keys
        layout = choose_observations(choice, keys, name)
        numbers = reader.episode_numbers(keys_in(layout), action_key)
        numbers = choose_episodes(episodes, numbers, name)
        if origin.revision:
            hub.download_files(origin, reader.files(numbers, [*keys_in(layout), action_key]))
        dataset = Dataset(reader, origin, numbers, layout, action_key, are_chosen=bool(episodes))
        unless_opened.pop_all()
    return dataset


def _library_reader(path: Path, origin: Checkpoint) -> Reader | None:
    """Each format's libraries are imported only for it, as `.npz` must need none."""
    if _is_hdf5(path):
        from worldforge_suite_standard.datasets.hdf5 import Hdf5File, StableWorldModelReader

        with closing(Hdf5File(path)) as file:
            has_index = "ep_len" in file.root or "ep_offset" in file.root
        return StableWorldModelReader(path) if has_index else None
    if (path / "meta/info.json").is_file():
        from worldforge_suite_standard.datasets.lerobot import LeRobotReader

        return LeRobotReader(path, partial(hub.download_data, origin))
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file() and not any(folder.glob("*.npz")):
            from worldforge_suite_standard.datasets.minari import open_minari

            return open_minari(folder)
    return None


def _array_files(path: Path) -> list[ArrayFile]:
    if _is_hdf5(path):
        from worldforge_suite_standard.datasets.hdf5 import Hdf5Arrays

        return [Hdf5Arrays(path)]
    if path.is_file() and path.suffix.lower() == ".npz":
        return [NpzFile(path)]
    # macOS leaves a hidden `._NAME.npz` beside each file that it copies.
    if path.is_dir() and (files := sorted(path.glob("[!.]*.npz"), key=_natural_order)):
        return open_folder(files)
    raise DatasetError(
        f"{path} is no data set of a known format. Give an .npz or HDF5 file, a folder of .npz "
        "files, a LeRobot folder with meta/info.json, or a Minari folder with data/metadata.json"
    )


def _is_hdf5(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _HDF5_SUFFIXES


def _natural_order(path: Path) -> tuple[str, str]:
    """Put `episode_9` before `episode_10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.name), path.name
