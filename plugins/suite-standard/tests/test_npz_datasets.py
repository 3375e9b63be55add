import hashlib
import math
import subprocess
import sys
import tracemalloc
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes

from worldforge_suite_standard.datasets import DatasetError, open_dataset

BOTH_WAYS = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


def recording(episodes=5, steps=6, shape=(3,)):
    generator = np.random.default_rng(0)
    return {
        "observations": generator.normal(size=(episodes, steps + 1, *shape)).astype("f4"),
        "actions": generator.normal(size=(episodes, steps, 2)),
    }


def saved(save=np.savez, **changes):
    arrays = {key: array for key, array in (recording() | changes).items() if array is not None}
    save("data.npz", **arrays)
    return "data.npz"


@given(
    save=st.sampled_from([np.savez, np.savez_compressed]),
    shape=array_shapes(min_dims=0, max_dims=3, max_side=4),
    dtype=st.sampled_from(["u1", "<i8", ">i2", "f2", ">f4", "<f8", "?"]),
    order=st.sampled_from("CF"),
    data=st.data(),
)
def test_any_rows_are_those_that_numpy_loads(save, shape, dtype, order, data):
    values = np.random.default_rng(0).integers(0, 100, (5, 7, *shape))
    observations = np.array(values % 2 if dtype == "?" else values, dtype, order=order)
    actions = observations[:, 1:, ..., None]
    dataset = open_dataset(saved(save, observations=observations, actions=actions))
    with np.load("data.npz") as file:
        observations, actions = file["observations"], file["actions"]
    for _ in range(3):
        number, start = data.draw(st.integers(0, 4)), data.draw(st.integers(0, 5))
        stop = data.draw(st.integers(start + 1, 6))
        episode = dataset[number]
        rows = episode.observations(start, stop + 1)
        assert np.array_equal(rows, observations[number, start : stop + 1])
        assert rows.dtype == np.dtype(dtype).newbyteorder("=")
        assert rows.flags.writeable
        assert np.array_equal(episode.actions(start, stop), actions[number, start:stop])
        assert np.array_equal(episode.observation(stop), observations[number, stop])


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (np.zeros((90, 3)), np.zeros((90, 2))),
        (np.zeros((90, 3)), np.zeros((90, 2), int)),
        (np.zeros((90, 3, 8, 8), "u1"), np.zeros((90, 2))),
    ],
)
def test_a_table_of_steps_is_not_taken_for_episodes(observations, actions):
    with pytest.raises(DatasetError, match="may be 90 steps of 2 numbers, or 90 episodes of 2"):
        open_dataset(saved(observations=observations, actions=actions))
    one = open_dataset(saved(observations=observations[None], actions=actions[None, :-1]))
    assert [episode.steps for episode in one] == [89]
    many = open_dataset(saved(observations=observations, actions=actions[..., None]))
    assert [episode.steps for episode in many] == [2] * 90


def test_actions_of_one_number_need_no_axis_of_their_own():
    assert open_dataset(saved(actions=np.ones((5, 6), int)))[0].actions().tolist() == [1] * 6


@pytest.mark.parametrize("levels", [1, 2, 256])
def test_a_large_compressed_array_is_read_in_any_order(levels):
    generator = np.random.default_rng(0)
    frames = generator.integers(0, levels, (40, 7, 64, 64, 3), np.uint8)
    frames[:, :, 0, 0, 0] = np.arange(40)[:, None]
    actions = np.zeros((40, 6))
    dataset = open_dataset(saved(np.savez_compressed, observations=frames, actions=actions))
    for number in [*generator.permutation(40), 39, 39, 0]:
        assert np.array_equal(dataset[number].observations(), frames[number])


@BOTH_WAYS
def test_memory_does_not_follow_the_size_of_the_file(save):
    save("data.npz", observations=np.ones((200, 11, 10_000), "u1"), actions=np.ones((200, 10)))
    tracemalloc.start()
    dataset = open_dataset("data.npz")
    assert sum(dataset.window(4, seed).observations.sum() for seed in range(20)) == 1_000_000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4e6  # The array has 22 MB.


def test_windows_are_even_repeatable_and_within_the_chosen_episodes():
    arrays, dataset = recording(), open_dataset(saved(), episodes="4,1")
    windows = [dataset.window(4, seed) for seed in range(600)]
    counts = Counter((window.episode, window.start) for window in windows)
    assert set(counts) == {(number, start) for number in (1, 4) for start in (0, 1, 2)}
    assert dataset.window_count(4) == 6
    assert min(counts.values()) > 70
    for seed, (number, start, observations, actions, _) in enumerate(windows[:20]):
        assert np.array_equal(observations, arrays["observations"][number, start : start + 5])
        assert np.array_equal(actions, arrays["actions"][number, start : start + 4])
        assert dataset.window(4, seed)[:2] == (number, start)
    with pytest.raises(DatasetError, match=r"needs 7 steps, and the longest .* has 6"):
        dataset.window(7, 0)
    with pytest.raises(DatasetError, match="has 7 rows of observations, so none from 3"):
        dataset[0].window(3, 4)


@pytest.mark.parametrize(
    ("choice", "numbers"), [(None, range(5)), ("3, 0-1", [3, 0, 1]), ("last:2", [3, 4])]
)
def test_episodes_are_chosen_by_number(choice, numbers):
    dataset = open_dataset(saved(), episodes=choice)
    assert [episode.number for episode in dataset] == list(numbers)
    assert np.array_equal(dataset[-1].actions(), recording()["actions"][numbers[-1]])


def test_keys_give_an_array_or_a_dict():
    states, torques = recording().values()
    arrays = {"observations/arm": states, "observations/goal": -states, "u": torques, "dt": 0.05}
    path = saved(observations=None, actions=None, notes={"pickled": "and not read"}, **arrays)

    def first(keys):
        dataset = open_dataset(path, observation_keys=keys, action_key="u")
        return dataset[0].observation(0)

    state = states[0, 0]
    np.testing.assert_equal(first(None), {"arm": state, "goal": -state})
    np.testing.assert_equal(first("observations/goal"), -state)
    np.testing.assert_equal(
        first("x=observations/arm, observations/goal"), {"x": state, "observations/goal": -state}
    )


def test_the_description_says_what_was_read():
    dataset = open_dataset(saved(), episodes="0-2,4")
    digest = hashlib.sha256(Path("data.npz").read_bytes()).hexdigest()
    assert "episodes 0-2,4 of data.npz" in dataset.description
    assert f"sha256:{digest}" in dataset.description


RAGGED = np.array([np.zeros((3, 2)), np.zeros((4, 2))], object)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"actions": None}, {}, "no key 'actions'. It has observations"),
        ({}, {"observation_keys": "pixels"}, "no key 'pixels'. It has actions, observations"),
        ({}, {"observation_keys": "a=actions,a=observations"}, "'a' is chosen twice"),
        ({"actions": np.zeros((5, 7, 2))}, {}, "Set the option action_alignment"),
        ({"actions": np.zeros((4, 6, 2))}, {}, r"do not fit: actions has the shape \(4, 6, 2\)"),
        ({"actions": np.zeros(30)}, {}, r"do not fit: actions has the shape \(30,\)"),
        (
            {"lengths": [6, 6, 9, 6, 6]},
            {},
            "lengths in data.npz must hold whole numbers from 0 to 7",
        ),
        ({"dones": np.zeros((5, 5))}, {}, "dones in data.npz .* one value for each action"),
        ({"mask": np.zeros((5, 6))}, {}, "mask in data.npz .* may be inverted"),
        ({}, {"action_alignment": "late"}, "must be same_row or next_row"),
        ({}, {"action_alignment": "next_row"}, "cannot be next_row"),
        ({}, {"episode_length": 0}, "must be 1 or more"),
        ({"actions": np.zeros((0, 6))}, {}, "has no episodes"),
        ({"observations": RAGGED}, {}, "observations in data.npz is a pickled array"),
        ({"actions": np.full((5, 6), "left")}, {}, "actions in data.npz must hold numbers"),
        ({}, {"episodes": "3-999999999999"}, "no episode 5. It has 5, numbered 0 to 4"),
        ({}, {"episodes": "last:6"}, "does not have 6 episodes"),
        ({}, {"episodes": "1,0-2"}, "episode 1 is chosen twice"),
        ({}, {"episodes": "3-1"}, "rising ranges"),
        ({}, {"episodes": ""}, "rising ranges"),
        ({}, {"revision": "main"}, "has no revision"),
    ],
)
def test_what_does_not_fit_is_named(changes, options, message):
    with pytest.raises(DatasetError, match=message):
        open_dataset(saved(**changes), **options)


@pytest.mark.parametrize("key", ["observations", "actions"])
def test_a_nan_in_a_window_is_named(key):
    arrays = recording()
    arrays[key][2, 3, 1] = np.nan
    with pytest.raises(DatasetError, match=f"episode 2 of data.npz has a NaN .* {key}, at step 3"):
        open_dataset(saved(**arrays))[2].window(1, 4)


@BOTH_WAYS
def test_a_cut_or_damaged_file_is_named(save):
    path = Path(saved(save, **recording(shape=(2000,))))
    whole = path.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", whole[:middle], whole[:-5], flipped):
        path.write_bytes(content)
        with pytest.raises(DatasetError, match=r"data\.npz cannot be read. It may be cut"):
            open_dataset(path)


def test_an_array_that_is_shorter_than_its_header_is_named():
    with zipfile.ZipFile(saved()) as whole, zipfile.ZipFile("cut.npz", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[:-8])
    with pytest.raises(DatasetError, match=r"actions in cut\.npz is cut"):
        open_dataset("cut.npz")


@pytest.mark.parametrize("source", ["absent.npz", "data/absent.npz", "", "x" * 5000])
def test_what_is_not_there_is_named(source):
    with pytest.raises(DatasetError, match="is no file, folder or Hugging Face id"):
        open_dataset(source)


def test_npz_needs_no_extra_and_other_formats_name_it():
    Path("data.h5").touch()
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["av", "h5py", "huggingface_hub", "PIL", "pyarrow", "torch"]))
from worldforge_suite_standard.datasets import open_dataset
print(open_dataset({saved()!r}).window(6, 0).actions.shape)
open_dataset("data.h5")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "(6, 2)\n"
    assert "reading data.h5 needs h5py" in done.stderr
    assert "suite-standard[datasets]" in done.stderr


def test_text_reaches_a_policy_as_a_string():
    parts = {"observations/state": recording()["observations"]}
    parts["observations/mission"] = np.full((5, 7), "open the door")
    mission = open_dataset(saved(observations=None, **parts))[0].observation(2)["mission"]
    assert (type(mission), mission) == (str, "open the door")


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        ((1, 12, 6000, 6000, 3), (1, 11, 1), "has 108 MB, and the limit is 64 MB"),
        ((10**9 + 1, 3), (10**9, 1), "has 1,000,000,000 steps, and the limit is 50,000,000"),
        ((10**6, 2, 10**6), (10**6, 1, 1), "has 2,000,000 MB, and the limit is 200,000 MB"),
    ],
)
def test_sizes_above_the_limits_are_refused_from_the_headers(observations, actions, message):
    with zipfile.ZipFile("huge.npz", "w") as archive:
        for key, shape in {"observations": observations, "actions": actions}.items():
            with archive.open(f"{key}.npy", "w") as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
            archive.getinfo(f"{key}.npy").file_size += math.prod(shape)
    with pytest.raises(DatasetError, match=message):
        open_dataset("huge.npz")


def test_a_window_above_the_limit_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr("worldforge_suite_standard.datasets.dataset.MAX_READ_BYTES", 2 * 10**6)
    dataset = open_dataset(saved(**recording(episodes=1, shape=(100_000,))))
    assert len(dataset.window(4, 0).observations) == 5
    with pytest.raises(DatasetError, match=r"7 steps, .* has 3 MB, and the limit is 2 MB"):
        dataset.window(6, 0)
