"""From what `--dataset` names to the reader of its format."""

import os
from contextlib import ExitStack
from pathlib import Path

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets import hub
from worldforge_suite_standard.datasets.choices import (
    choose_episodes,
    choose_observations,
    keys_in,
    require_key,
)
from worldforge_suite_standard.datasets.dataset import Dataset
from worldforge_suite_standard.datasets.npz import NpzReader
from worldforge_suite_standard.datasets.reader import DatasetError, Reader

_HDF5_SUFFIXES = (".h5", ".hdf5")


def open_dataset(
    source: str | os.PathLike[str],
    *,
    episodes: str | None = None,
    observation_keys: str | None = None,
    action_key: str | None = None,
    revision: str | None = None,
) -> Dataset:
    """Open a file, a folder, or the Hugging Face id of a LeRobot data set at a `revision`.

    `episodes` is such as `40-49,60` or `last:10`. `observation_keys` is one key, for an array, or
    several with commas, for a dict. `NAME=KEY` renames one. Raises `DatasetError`.
    """
    with ExitStack() as unless_opened:
        try:
            path, origin = _find(os.fspath(source), revision)
            reader = _reader_of(path, action_key)
        except ModuleNotFoundError as error:
            raise DatasetError(
                f"reading {source} needs {error.name}. From a clone of the host, run "
                "`pip install './plugins/suite-standard[datasets]'`"
            ) from error
        unless_opened.callback(reader.close)
        name, keys = origin.name, reader.keys
        action_key = require_key(action_key or reader.default_action_key, keys, name)
        choice = observation_keys or reader.default_observation_keys
        layout = choose_observations(choice, keys, name)
        numbers = choose_episodes(episodes, reader.numbers, name)
        if origin.revision:
            hub.download_files(origin, reader.files(numbers, [*keys_in(layout), action_key]))
        dataset = Dataset(reader, origin, numbers, layout, action_key)
        unless_opened.pop_all()
    return dataset


def _find(source: str, revision: str | None) -> tuple[Path, Checkpoint]:
    """Return the data set's path, and the folder from which its files are named."""
    path = Path(source).expanduser()
    if not source or not os.path.exists(path):  # noqa: PTH110 (Path's raises for a long name)
        if not hub.is_hub_id(source):
            raise DatasetError(f"the data set {source!r} is no file, folder or Hugging Face id")
        origin = hub.download_index(source, revision)
        return origin.folder, origin
    if revision:
        raise DatasetError(f"{source} is a file or folder, so it has no revision {revision!r}")
    if path.is_dir():
        return path, Checkpoint(path.resolve().name, path)
    return path, Checkpoint(path.name, path.parent)


def _reader_of(path: Path, action_key: str | None) -> Reader:
    """Each format's libraries are imported only for it, as `.npz` must need none."""
    if path.is_file() and path.suffix.lower() == ".npz":
        return NpzReader(path, action_key)
    if path.is_file() and path.suffix.lower() in _HDF5_SUFFIXES:
        from worldforge_suite_standard.datasets.hdf5 import StableWorldModelReader

        return StableWorldModelReader(path)
    if (path / "meta/info.json").is_file():
        from worldforge_suite_standard.datasets.lerobot import LeRobotReader

        return LeRobotReader(path)
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file():
            from worldforge_suite_standard.datasets.minari import open_minari

            return open_minari(folder)
    raise DatasetError(
        f"{path} is no data set of a known format. Give an .npz file, stable-worldmodel's .h5 "
        "file, a LeRobot folder with meta/info.json, or a Minari folder with data/metadata.json"
    )
