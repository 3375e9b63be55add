"""Exports to Minari and LeRobot, read back by those libraries and by the suite `imitation`."""

import json
import resource
from pathlib import Path

import minari
import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image

from exporting import walks
from exporting.walks import NO_ERRORS, SEEDS, assert_same, imitation_errors, leaves, play, truth
from support.commands import wf
from worldforge_host import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.exporting.dataset import ChosenEpisodes, ExportFilter
from worldforge_host.exporting.lerobot import write_lerobot
from worldforge_host.exporting.minari import write_minari
from worldforge_host.exporting.output import staged

OUT = Path("out")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def to_minari(**choice):
    with staged(OUT, "minari") as path:
        write_minari(
            ChosenEpisodes(Workspace.locate(), "latest", ExportFilter(**choice)), path, OUT
        )
    return minari.MinariDataset(OUT / "data")


def to_lerobot(**choice):
    with staged(OUT, "lerobot") as path:
        write_lerobot(
            ChosenEpisodes(Workspace.locate(), "latest", ExportFilter(**choice)), path, 10
        )
    return from_lerobot()


def from_lerobot():
    return LeRobotDataset("local/out", root=OUT, video_backend="pyav")


def arrays_of(dataset):
    episodes = []
    for episode in dataset:
        seen = leaves(episode.observations, "observations")
        arrays = {key: rows[:-1] for key, rows in seen.items()} | leaves(episode.actions, "actions")
        arrays |= {f"next_{key}": rows[1:] for key, rows in seen.items()}
        arrays |= {key: getattr(episode, key) for key in ("rewards", "terminations", "truncations")}
        episodes.append(arrays | {"episode_starts": np.arange(len(episode)) == 0})
    return {key: np.concatenate([one[key] for one in episodes]) for key in episodes[0]}


@pytest.mark.parametrize(
    ("policy", "view", "steering"),
    [
        (walks.box, "state", "box"),
        (walks.chunks, "nested", "box"),
        (walks.discrete, "integer", "discrete"),
        (walks.parts, "state", "parts"),
    ],
)
def test_minari_reads_what_happened(policy, view, steering):
    play(policy, view, steering)
    dataset = to_minari()
    assert_same(arrays_of(dataset), truth(policy, view, steering))
    assert dataset.spec.action_space == walks.ACTION_SPACES[steering]
    assert all(walks.Walk(view).reset(seed=one)[0] in dataset.observation_space for one in SEEDS)
    assert [one["seed"] for one in dataset.storage.get_episode_metadata(range(4))] == SEEDS
    if policy is not walks.parts:  # `imitation` takes one array of actions.
        assert imitation_errors(OUT, policy) == NO_ERRORS


def test_minari_finds_an_export_in_its_own_folder_by_its_id():
    play(perturb={"delay": [1]})
    done = wf(
        "export", "latest", "--format", "minari", "--output", "minari/mine/walk-v2", "--perturbed"
    )
    assert done.text == "minari/mine/walk-v2: 4 episodes of box, 18 steps, perturbed by delay=1\n"
    assert list(minari.list_local_datasets()) == ["mine/walk-v2"]
    metadata = minari.load_dataset("mine/walk-v2").storage.metadata
    assert metadata["description"].endswith("perturbed by delay=1.")
    assert metadata["worldforge"]["perturbed_by"] == "delay=1"


def test_minari_gets_no_invented_final_frame():
    play(view="camera")
    with pytest.raises(WorldForgeError, match="the observation after each episode's last step"):
        to_minari()
    assert not list(Path().glob("*out*"))


def test_a_write_that_fails_in_a_destructor_leaves_no_minari_folder(monkeypatch):
    class Unflushed:
        def __del__(self):
            raise OSError("No space left on device")

    play()
    storage = "minari.dataset._storages.hdf5_storage"
    monkeypatch.setattr(f"{storage}._add_episode_to_group", lambda *_, **__: Unflushed())
    with pytest.raises(OSError, match="No space left"):
        to_minari()
    assert not list(Path().glob("*out*"))


def test_a_full_disk_leaves_no_minari_folder():
    play(view="wide", seeds=range(100, 120))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    done = wf("export", "latest", "--format", "minari", "--output", OUT, expect=3, preexec_fn=limit)
    assert "File too large" in done.errors
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize(
    ("policy", "view", "names"),
    [
        (walks.chunks, "state", {"": "observation.state"}),
        (walks.box, "image", {"": "observation.image"}),
        (
            walks.told,
            "camera",
            {"pixels": "observation.images.pixels", "joints": "observation.joints"},
        ),
        (walks.box, "unusual", {key: f"observation.{key}" for key in ("depth", "mask", "say")}),
    ],
)
def test_lerobot_reads_what_happened(policy, view, names):
    instruction = "walk on" if policy is walks.told else None
    play(policy, view, options={"instruction": instruction})
    expected = truth(
        policy if instruction is None else lambda seen: policy(seen, instruction), view
    )
    frames = list(to_lerobot())
    columns = {name: f"observations/{key}".rstrip("/") for key, name in names.items()}
    columns |= {"action": "actions", "next.reward": "rewards"}
    columns |= {"next.terminated": "terminations", "next.truncated": "truncations"}
    for name, key in columns.items():
        found = np.array([np.asarray(frame[name]) for frame in frames])
        if "image" in name:
            found = (found.transpose(0, 2, 3, 1) * 255).round()
        # LeRobot gives every float as a float32.
        np.testing.assert_array_equal(found, expected[key].astype(found.dtype), name)
    assert [frame["frame_index"] == 0 for frame in frames] == expected["episode_starts"].tolist()
    assert {frame["task"] for frame in frames} == {instruction or ""}
    keys = ",".join(f"{key}={name}".lstrip("=") for key, name in names.items())
    assert imitation_errors(OUT, policy, observation_keys=keys) == NO_ERRORS


def test_a_discrete_policy_imitates_its_lerobot_export():
    play(walks.discrete, "integer", "discrete")
    to_lerobot()
    assert imitation_errors(OUT, walks.discrete, observation_keys="observation.state") == NO_ERRORS


def test_a_policy_gets_its_instruction_back_from_minari():
    play(walks.told, options={"instruction": "walk on"})
    to_minari()
    assert imitation_errors(OUT, walks.told) == NO_ERRORS


def test_lerobot_reads_integers_and_the_parts_of_an_action():
    play(walks.parts, "integer", "parts", seeds=[1, 4])
    frames, expected = list(to_lerobot()), truth(walks.parts, "integer", "parts", [1, 4])
    assert [frame["observation.state"] for frame in frames] == expected["observations"].tolist()
    for part in ("arm", "rest._index_0", "rest._index_1"):
        found = [frame[f"action.{part}"].tolist() for frame in frames]
        assert found == expected[f"actions/{part.replace('.', '/')}"].tolist()


def test_the_command_writes_a_lerobot_folder_that_says_it_is_perturbed():
    play(perturb={"delay": [1]})
    OUT.mkdir()
    done = wf(
        "export", "latest", "--format", "lerobot", "--output", OUT, "--perturbed", "--fps", 20
    )
    assert done.text == "out: 4 episodes of box, 18 steps, perturbed by delay=1\n"
    dataset = from_lerobot()
    assert (len(dataset), dataset.fps, dataset.meta.robot_type) == (18, 20, "perturbed by delay=1")
    assert json.loads((OUT / "meta/worldforge.json").read_text())["perturbed_by"] == "delay=1"


def test_a_frame_that_lerobot_could_not_write_leaves_no_folder(monkeypatch):
    play(view="image")
    save, saved = Image.Image.save, []

    def until_the_disk_is_full(image, path, **keywords):
        saved.append(save(image, path, **keywords))
        if len(saved) == 5:
            raise OSError("No space left on device")

    monkeypatch.setattr(Image.Image, "save", until_the_disk_is_full)
    with pytest.raises(OSError, match="No space left"):
        to_lerobot()
    assert not list(Path().glob("*out*"))
