"""Data sets that stable-worldmodel wrote."""

from contextlib import closing
from pathlib import Path

import gymnasium
import h5py
import hdf5plugin
import numpy as np
import pytest
from stable_worldmodel import World
from stable_worldmodel.data.formats.hdf5 import HDF5Dataset, HDF5Writer
from stable_worldmodel.policy import RandomPolicy

from worldforge_suite_standard.datasets import DatasetError, open_dataset

LENGTHS = (6, 2, 9)


@pytest.fixture
def written(in_a_new_folder):
    generator = np.random.default_rng(0)
    with HDF5Writer("data.h5") as writer:
        for length in LENGTHS:
            episode = {
                "pixels": generator.integers(0, 256, (length, 8, 6, 3), np.uint8),
                "proprio": generator.normal(size=(length, 4)),
                "action": generator.normal(size=(length, 2)).astype("f4"),
            }
            episode["action"][-1] = np.nan
            writer.write_episode(episode)


def replace(key, change, **options):
    with h5py.File("data.h5", "a") as file:
        values = file.pop(key)[:]
        if change is not None:
            file.create_dataset(key, data=change(values), **options)


@pytest.mark.parametrize("compression", [{}, hdf5plugin.Blosc()])
def test_every_frame_is_stable_worldmodels(written, compression):
    replace("pixels", np.array, **compression)
    theirs = HDF5Dataset(path="data.h5")
    expected = [theirs.load_episode(number) for number in range(3)]
    theirs.h5_file.close()
    with closing(open_dataset("data.h5", observation_keys="pixels,proprio")) as dataset:
        for episode, columns in zip(dataset, expected, strict=True):
            observations, same = episode.observations(), np.testing.assert_array_equal
            same(observations["pixels"], columns["pixels"].permute(0, 2, 3, 1), strict=True)
            same(observations["proprio"], columns["proprio"], strict=True)
            same(episode.actions(), columns["action"][:-1], strict=True)
    with closing(open_dataset("data.h5")) as dataset:
        assert dataset.window_count(5) == 1 + 4
        assert dataset.window(8, 0).observations.shape == (9, 8, 6, 3)


def test_each_collected_action_leads_to_the_next_observation():
    world = World("Pendulum-v1", 1, max_episode_steps=8, goal_conditioned=False, add_pixels=False)
    world.set_policy(RandomPolicy())
    world.collect("data.h5", episodes=2, seed=0, format="hdf5", progress=False)
    pendulum = gymnasium.make("Pendulum-v1").unwrapped
    with closing(open_dataset("data.h5")) as dataset:
        assert len(dataset) == 2
        for episode in dataset:
            states = episode.observations()
            for step, action in enumerate(episode.actions()):
                cosine, sine, speed = states[step]
                pendulum.state = np.array([np.arctan2(sine, cosine), speed])
                assert pendulum.step(action)[0] == pytest.approx(states[step + 1], abs=1e-5)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("action", None, "no key 'action'. It has pixels, proprio"),
        ("ep_len", None, "no key 'ep_len'"),
        ("pixels", lambda rows: rows[:-1], "pixels in data.h5 is cut: it has 16 rows"),
        ("action", lambda rows: rows.astype("S4"), "action in data.h5 must hold numbers"),
        ("ep_len", lambda rows: rows[:-1], "of unequal length"),
        ("ep_len", lambda rows: rows + 1, "episode 1 in data.h5 starts before another has ended"),
        ("ep_len", lambda rows: rows - 1, "episode 1 of data.h5 has no actions"),
    ],
)
def test_what_does_not_fit_is_named(written, key, change, message):
    replace(key, change)
    with pytest.raises(DatasetError, match=message):
        open_dataset("data.h5")


def test_a_cut_file_is_named(written):
    path = Path("data.h5")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DatasetError, match=r"data\.h5 cannot be read. It may be cut"):
        open_dataset(path)


def test_d4rl_episodes_end_at_terminals_and_timeouts():
    observations, actions = np.random.default_rng(0).normal(size=(2, 12, 2))
    with h5py.File("d4rl.hdf5", "w") as file:
        file.update(observations=observations, actions=actions, rewards=np.ones(12))
        file.update(terminals=np.arange(12) == 2, timeouts=np.arange(12) == 7)
        file["metadata/algorithm"] = "SAC"
    with closing(open_dataset("d4rl.hdf5")) as dataset:
        found = [(episode.observations(), episode.actions()) for episode in dataset]
    expected = zip(np.split(observations, [3, 8]), np.split(actions, [3, 8]), strict=True)
    np.testing.assert_equal(found, list(expected))


def test_plain_arrays_may_have_an_axis_of_episodes():
    observations, actions = np.random.default_rng(0).normal(size=(2, 3, 6, 2))
    with h5py.File("data.h5", "w") as file:
        file.update(obs=observations, actions=actions[:, 1:], mask=np.ones((3, 5, 1), bool))
    with closing(open_dataset("data.h5")) as dataset:
        assert np.array_equal([episode.observations() for episode in dataset], observations)


def test_a_frame_above_the_limit_is_refused(written):
    with h5py.File("data.h5", "a") as file:
        file.create_dataset("huge", (17, 9000, 9000, 3), "u1", chunks=True)
    with pytest.raises(DatasetError, match="has 243 MB, and the limit is 64 MB"):
        open_dataset("data.h5", observation_keys="huge")
