"""A Minari data set in HDF5, written by Minari."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import h5py  # noqa: F401  Minari would miss it only when it begins to write.
import minari  # type: ignore[import-not-found]
import numpy as np
from gymnasium import spaces

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.exporting.dataset import ChosenEpisodes, ColumnForm
from worldforge_host.exporting.trajectories import (
    ACTIONS,
    OBSERVATIONS,
    POSITION,
    Trajectory,
    outcomes_of,
)

_ROOM_FOR_METADATA = 1 << 20


def write_minari(dataset: ChosenEpisodes, path: Path, output: Path) -> None:
    """Write at `path`, under the id that fits its later place, `output`."""
    if not dataset.has_final:
        raise WorldForgeError(
            "Minari needs the observation after each episode's last step. The log lacks it if it "
            "has an image, or if the suite makes it only on demand. Export an .npz or a LeRobot "
            "data set, or evaluate on states"
        )
    stated = _stated_spaces(dataset.action_space or {}, ACTIONS)
    leaves = {key: _space(form, stated.get(key, {})) for key, form in dataset.forms.items()}
    path.mkdir()
    storage = minari.dataset.minari_storage.MinariStorage.new(
        path / "data",
        *(_nested(leaves, key, spaces.Dict, spaces.Tuple) for key in (OBSERVATIONS, ACTIONS)),
        jpeg_encoding=False,
    )
    storage.update_metadata(
        {
            "dataset_id": _id_of(output.resolve()),
            "minari_version": minari.__version__,
            "algorithm_name": dataset.provider,
            "description": dataset.provenance["description"],
            "worldforge": dataset.provenance,
        }
    )

    def add(trajectory: Trajectory) -> None:
        final = {key: [row] for key, row in trajectory.final.items()}
        columns, size = {}, 16 * len(trajectory.steps)
        for key, form in dataset.forms.items():
            rows = np.array([*trajectory.columns[key], *final.get(key, ())], form.dtype)
            columns[key] = rows.tolist() if form.dtype.kind == "U" else rows
            size += rows.nbytes
        trees = {key: _nested(columns, key, dict, tuple) for key in (OBSERVATIONS, ACTIONS)}
        buffer = minari.data_collector.EpisodeBuffer(
            seed=trajectory.episode.seed, **trees, **outcomes_of(trajectory.steps)
        )
        with _writing_hdf5(path / "data/main_data.hdf5", size):
            storage.update_episodes([buffer])

    dataset.each(add)


@contextmanager
def _writing_hdf5(file: Path, size: int) -> Iterator[None]:
    """On a full disk, HDF5 crashes or fails in a destructor. So try first, and watch for that."""
    with TemporaryFile(dir=file.parent) as trial:
        trial.seek(file.stat().st_size)
        trial.write(bytes(2 * size + _ROOM_FOR_METADATA))
    ignored: list[Any] = []
    usual, sys.unraisablehook = sys.unraisablehook, ignored.append
    try:
        yield
    finally:
        sys.unraisablehook = usual
    if ignored:
        raise OSError(f"HDF5 could not write an episode: {ignored[0].exc_value}")


def _id_of(folder: Path) -> str:
    """In Minari's own folder, the id is the path. Every id ends in a version."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser().resolve()
    name = folder.relative_to(root if root in folder.parents else folder.parent).as_posix()
    return re.sub(r"[^\w/-]", "_", name) + ("" if re.search(r".-v\d+$", name) else "-v0")


def _nested(
    leaves: dict[str, Any], key: str, as_dict: Callable[..., Any], as_tuple: Callable[..., Any]
) -> Any:
    if key in leaves:
        return leaves[key]
    below = (one.removeprefix(f"{key}/") for one in leaves if one.startswith(f"{key}/"))
    names = list(dict.fromkeys(one.partition("/")[0] for one in below))
    parts = {name: _nested(leaves, f"{key}/{name}", as_dict, as_tuple) for name in names}
    is_tuple = names == [f"{POSITION}{index}" for index in range(len(names))]
    return as_tuple(list(parts.values())) if is_tuple else as_dict(parts)


def _stated_spaces(space: JSONDict, key: str) -> dict[str, JSONDict]:
    if isinstance(parts := space.get("spaces"), list):
        parts = {f"{POSITION}{index}": part for index, part in enumerate(parts)}
    below = (_stated_spaces(part, f"{key}/{name}") for name, part in (parts or {}).items())
    return {key: space} | {path: part for found in below for path, part in found.items()}


def _space(form: ColumnForm, stated: JSONDict) -> spaces.Space[Any]:
    """Rebuild a logged space. Where the log states none, allow whatever the type holds."""
    if form.dtype.kind == "U":
        characters = stated.get("characters", "".join(sorted(form.characters)))
        longest = stated.get("max_length", form.dtype.itemsize // 4)
        return spaces.Text(longest, min_length=stated.get("min_length", 0), charset=characters)
    match stated:
        case {"type": "Discrete", "low": low, "high": high}:
            return spaces.Discrete(high - low + 1, start=low)
        case {"type": "MultiDiscrete", "low": low, "high": high}:
            return spaces.MultiDiscrete(np.subtract(high, low) + 1, start=low)
        case {"type": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape if shape[1:] else shape[0])
        case {"type": "Box", "low": low, "high": high, "dtype": dtype}:
            # An open end is null in the log, and so NaN here.
            low, high = (
                np.fmax(np.array(low, float), -np.inf),
                np.fmin(np.array(high, float), np.inf),
            )
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), form.shape, dtype)
    low, high = (0, 1) if form.dtype.kind == "b" else (-np.inf, np.inf)
    if form.dtype.kind in "iu":
        low, high = np.iinfo(form.dtype).min, np.iinfo(form.dtype).max
    return spaces.Box(low, high, form.shape, form.dtype.type)
