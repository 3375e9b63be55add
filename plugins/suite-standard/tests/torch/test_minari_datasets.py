"""Data sets that Minari wrote."""

import json
import warnings
from contextlib import closing
from pathlib import Path

import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from minari.data_collector import EpisodeBuffer

from worldforge_suite_standard.datasets import DatasetError, open_dataset

FOLDER = Path("minari/test-v0")
STATE, TORQUE = spaces.Box(-1, 1, (3,), np.float64), spaces.Box(-1, 1, (2,))
NESTED = spaces.Dict(
    camera=spaces.Box(0, 255, (32, 40, 3), np.uint8),
    gray=spaces.Box(0, 255, (32, 32), np.uint8),
    grid=spaces.Box(0, 255, (7, 7, 3), np.uint8),
    arm=spaces.Tuple([STATE, spaces.Discrete(4), spaces.MultiBinary(2)]),
)
MISSION = spaces.Dict(direction=spaces.Discrete(4), mission=spaces.Text(20))
EVERY_STORAGE = pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])


@pytest.fixture(autouse=True)
def own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def written(observation_space=STATE, action_space=TORQUE, **options):
    def drawn(space, count):
        if space is MISSION:
            return {"direction": np.arange(count) % 4, "mission": ["öffne die Tür"] * count}
        batched = batch_space(space, count)
        batched.seed(count)
        return batched.sample()

    buffers = [
        EpisodeBuffer(
            observations=drawn(observation_space, steps + 1),
            actions=drawn(action_space, steps),
            rewards=[0.0] * steps,
            terminations=[False] * steps,
            truncations=[False] * steps,
        )
        for steps in (5, 1, 8, *range(2, 11))
    ]
    with warnings.catch_warnings(action="ignore"):  # It asks for an author and the like.
        return minari.create_dataset_from_buffers(
            FOLDER.name,
            buffers,
            observation_space=observation_space,
            action_space=action_space,
            **options,
        )


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        return
    assert len(ours) == len(theirs)
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_same(ours[key], theirs[key])


@EVERY_STORAGE
@pytest.mark.parametrize(
    ("observation_space", "action_space", "jpeg"),
    [
        (STATE, TORQUE, True),
        (NESTED, spaces.Discrete(3), True),
        (NESTED, spaces.MultiDiscrete([3, 2]), False),
    ],
)
def test_every_frame_is_minaris(storage, observation_space, action_space, jpeg):
    theirs = written(observation_space, action_space, data_format=storage, jpeg_encoding=jpeg)
    with closing(open_dataset(FOLDER)) as dataset:
        for episode, expected in zip(dataset, theirs, strict=True):
            assert_same(episode.observations(), expected.observations)
            assert_same(episode.actions(), expected.actions)


@EVERY_STORAGE
def test_a_window_of_one_chosen_key(storage):
    theirs = written(NESTED, data_format=storage)
    with closing(open_dataset(FOLDER, observation_keys="observations/camera")) as dataset:
        for seed in range(10):
            number, start, frames, actions, _ = dataset.window(6, seed)
            assert_same(frames, theirs[number].observations["camera"][start : start + 7])
            assert_same(actions, theirs[number].actions[start : start + 6])


@EVERY_STORAGE
def test_a_cut_file_is_named(storage):
    written(data_format=storage)
    path = min(FOLDER.rglob(f"*.{storage}"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DatasetError, match=f"{path} cannot be read. It may be cut"):
        open_dataset(FOLDER)


def test_ragged_lengths_and_a_lost_episode_are_named():
    written()
    with h5py.File(FOLDER / "data/main_data.hdf5", "a") as file:
        file["episode_2/observations"].resize(8, axis=0)
        del file["episode_3"]
    with pytest.raises(DatasetError, match=r"observations of episode 2 .* 8 rows. It must have 9"):
        open_dataset(FOLDER)
    with pytest.raises(DatasetError, match=r"actions of episode 3 .* is missing"):
        open_dataset(FOLDER, episodes="3")


@EVERY_STORAGE
def test_text_is_minaris(storage):
    theirs = written(MISSION, data_format=storage)[2].observations
    with closing(open_dataset(FOLDER)) as dataset:
        assert dataset[2].observations()["mission"].tolist() == theirs["mission"]
        assert dataset[2].observation(3) == {"direction": 3, "mission": theirs["mission"][3]}


def test_an_id_is_looked_up_in_minaris_folder():
    theirs = written()
    with closing(open_dataset(theirs.id)) as dataset:
        assert_same(dataset[0].actions(), theirs[0].actions)
        assert dataset.digest == open_dataset(FOLDER).digest
    with pytest.raises(DatasetError, match="run `minari download mujoco/hopper/absent-v0` first"):
        open_dataset("mujoco/hopper/absent-v0")


def change_metadata(change):
    path = FOLDER / "data/metadata.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_hdf5_needs_no_spaces_in_its_metadata():
    theirs = written(NESTED)[0]
    change_metadata(lambda notes: {key: notes[key] for key in notes if not key.endswith("space")})
    with closing(open_dataset(FOLDER)) as dataset:
        assert_same(dataset[0].observations(), theirs.observations)


def test_too_many_episodes_are_refused():
    written()
    change_metadata(lambda notes: notes | {"total_episodes": 10**12})
    with pytest.raises(DatasetError, match="episodes, and the limit is 5,000,000"):
        open_dataset(FOLDER, episodes="0-999999999999")
