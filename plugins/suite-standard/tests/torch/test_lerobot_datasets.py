"""Data sets that LeRobot wrote. WF_LEROBOT_V2 is a folder with its last release of format v2.1."""

import fnmatch
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import av
import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.video_utils import decode_video_frames

import torch
from support import lerobot_recording
from support.commands import wf
from support.hub import COMMIT, OFFLINE, cached_as
from support.tiny_lerobot import IMAGE, STATE, saved_policy
from worldforge_suite_standard.datasets import DatasetError, open_dataset
from worldforge_suite_standard.imitation import ImitationSuite

ONLY_V3 = pytest.mark.parametrize("recording", ["v3.0"], indirect=True)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lerobot")
    for version, path in {"v2.1": os.environ["WF_LEROBOT_V2"], "v3.0": ""}.items():
        env = os.environ | OFFLINE | {"PYTHONPATH": path, "HF_HOME": str(folder / "cache")}
        command = [sys.executable, lerobot_recording.__file__, folder / version]
        subprocess.run(command, env=env, check=True)
    return folder


@pytest.fixture(params=["v2.1", "v3.0"])
def recording(request, recordings, in_a_new_folder):
    """Put the data set into `pick`, and return each episode as LeRobot reads it."""
    shutil.copytree(recordings / request.param / "pick", "pick")
    assert json.loads(Path("pick/meta/info.json").read_text())["codebase_version"] == request.param
    with np.load(recordings / request.param / "read_by_lerobot.npz") as file:
        return [{key: file[key][file["episode_index"] == n] for key in file} for n in range(4)]


def first_file(pattern):
    return min(Path("pick").glob(pattern))


def read_all(source="pick", **options):
    with closing(open_dataset(source, **options)) as dataset:
        return [episode.observations() | {"action": episode.actions()} for episode in dataset]


def assert_same(ours, theirs):
    for episode, expected in zip(ours, theirs, strict=True):
        assert list(episode) == list(lerobot_recording.FEATURES)
        for key, feature in lerobot_recording.FEATURES.items():
            rows = expected[key].reshape(-1, *feature["shape"])
            np.testing.assert_array_equal(episode[key], rows, key, strict=True)


def test_every_frame_is_lerobots(recording):
    assert_same(read_all(), recording)
    with closing(open_dataset("pick")) as dataset:
        assert [episode.instruction() for episode in dataset] == [e["task"][0] for e in recording]
        assert dataset.action_names == ["pan", "lift"]


def test_windows_in_any_order_stay_within_episodes_of_unequal_length(recording):
    with closing(open_dataset("pick", observation_keys=STATE)) as dataset:
        assert dataset.window_count(11) == 10 + 1 + 19
        seeds = {dataset.window(11, seed)[:2]: seed for seed in range(400)}
    counts = enumerate((10, 1, 19))
    assert set(seeds) == {(number, start) for number, count in counts for start in range(count)}
    with closing(open_dataset("pick", observation_keys=IMAGE)) as dataset:
        windows = [dataset.window(11, seed) for seed in seeds.values()]
    for number, start, frames, actions, _ in windows:
        assert np.array_equal(frames, recording[number][IMAGE][start : start + 12])
        assert np.array_equal(actions, recording[number]["action"][start : start + 11])


@ONLY_V3
@pytest.mark.parametrize("options", [{}, {"row_group_size": 7, "write_statistics": False}])
def test_row_groups_need_not_follow_episodes(recording, options):
    path = first_file("data/*/*")
    pq.write_table(pq.read_table(path), path, **options)
    assert_same(read_all(), recording)


@pytest.mark.parametrize("pattern", ["data/*/*", "videos/*/*/*", "meta/info.json", "meta/tasks.*"])
def test_a_cut_or_missing_file_is_named(recording, pattern):
    path = first_file(pattern)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DatasetError, match=f"{path} .* It may be cut"):
        read_all()
    path.unlink()
    with pytest.raises(DatasetError, match=f"{path} is missing|no data set of a known format"):
        read_all()


def test_lost_rows_are_named(recording):
    path = first_file("data/*/*")
    pq.write_table(pq.read_table(path).slice(1), path)
    with pytest.raises(DatasetError, match=f"frames 0 to 20 .* {path} has 20 rows"):
        read_all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codebase_version": "v4.0"}, "is LeRobot v4.0"),
        ({"storage_format": "lance"}, "stored as lance"),
        ({"total_episodes": 5}, "counts 5 episodes"),
        ({"data_path": "../other.parquet"}, "leads out of the data set"),
    ],
)
def test_what_cannot_be_read_is_refused(recording, change, message):
    path = Path("pick/meta/info.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(DatasetError, match=message):
        open_dataset("pick")


def test_only_what_is_chosen_is_downloaded_and_all_from_one_commit(recording, monkeypatch):
    snapshot, revisions = Path("snapshots", COMMIT), []

    def download(hub_id, *, repo_type, revision, allow_patterns):
        assert (hub_id, repo_type) == ("lab/pick", "dataset")
        revisions.append(revision)
        names = [str(file.relative_to("pick")) for file in Path("pick").rglob("*.*")]
        for name in (name for pattern in allow_patterns for name in fnmatch.filter(names, pattern)):
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path("pick", name), snapshot / name)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    choice = {"episodes": "3", "observation_keys": STATE}
    with closing(open_dataset("lab/pick", revision="v1", **choice)) as dataset:
        assert np.array_equal(dataset[0].observations(), recording[3][STATE])
    assert revisions == ["v1", COMMIT]
    assert len(list(snapshot.glob("data/*/*"))) == 1
    assert not (snapshot / "videos").exists()
    assert dataset.digest == open_dataset("pick", **choice).digest
    assert dataset.digest != open_dataset("pick", episodes="3").digest


@ONLY_V3
def test_a_hub_id_is_read_without_torch_and_its_revision_is_recorded(recording):
    env = os.environ | OFFLINE | {"HF_HUB_CACHE": cached_as("lab/pick", "pick", "dataset")}
    Path("my.py").write_text(f"def act(observation): return observation[{IMAGE!r}][0, 0, :2] * 1.0")
    command = [os.environ["WF_WITHOUT_TORCH"], "eval", "--suite", "imitation", "--format", "json"]
    command += ["--policy", "my.py:act", "--option"]
    done = subprocess.check_output([*command, "imitation.dataset=lab/pick"], env=env)
    errors = [result["metrics"]["action_l1"] for result in json.loads(done)["results"]]
    expected = [np.abs(e[IMAGE][:, 0, 0, :2] - e["action"]).mean() for e in recording]
    assert errors == pytest.approx(expected, rel=1e-5)
    header = wf("replay", "latest", "--format", "html").text
    assert f"lab/pick at revision {COMMIT}" in header
    assert open_dataset("pick").digest in header
    done = subprocess.run([*command, "imitation.dataset=lab/absent"], env=env, capture_output=True)
    assert b"lab/absent is no file or folder, and could not be had" in done.stderr


def test_a_policy_gets_the_task_of_its_episode(recording, forge):
    class Listener:
        name, heard = "listener", []

        def act(self, observation, instruction):
            self.heard.append(instruction)
            return np.zeros((50, 2))

    forge.register(Listener())
    ImitationSuite("pick", dataset_episodes="1,2").run_report("listener", forge=forge)
    assert Listener.heard == ["put it down", "pick up the cube"]


@ONLY_V3
def test_a_lerobot_policy_has_the_error_that_lerobot_gives(recording):
    policy, before, after = saved_policy("act", inputs=(STATE, IMAGE))
    options = ["imitation.dataset_episodes=3", "lerobot.checkpoint=act"]
    flags = [word for option in options for word in ("--option", option)]
    report = wf("eval", "--dataset", "pick", "--provider", "lerobot", *flags, "--format", "json")
    episode, actions = recording[3], []
    for state, image in zip(episode[STATE], episode[IMAGE], strict=True):
        frame = {STATE: torch.tensor(state), IMAGE: torch.tensor(image).permute(2, 0, 1) / 255}
        actions.append(after(policy.select_action(before(frame)))[0].numpy())
    errors = np.abs(np.array(actions) - episode["action"]).mean(axis=0)
    metrics = report.json["results"][0]["metrics"]
    assert [metrics["pan/action_l1"], metrics["lift/action_l1"]] == pytest.approx(errors, rel=1e-5)
    assert metrics["policy_calls"] == len(actions)


@pytest.mark.parametrize(
    ("refs", "expected"),
    [({"main", "v2.1", "v3.0"}, "v3.0"), ({"main", "v2.0", "v2.1"}, "v2.1"), ({"main"}, "main")],
)
@ONLY_V3
def test_a_hub_id_reads_the_tag_of_the_newest_format(recording, monkeypatch, refs, expected):
    def download(hub_id, *, revision, **options):
        if revision not in refs:
            raise LocalEntryNotFoundError(revision)
        return shutil.copytree("pick", f"commit-of-{revision}")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    with closing(open_dataset("lab/pick")) as dataset:
        assert dataset.revision == f"commit-of-{expected}"


@ONLY_V3
def test_an_id_is_looked_up_in_lerobots_folder(recording, monkeypatch):
    shutil.copytree("pick", "home/lab/pick")
    monkeypatch.setenv("HF_LEROBOT_HOME", "home")
    assert_same(read_all("lab/pick"), recording)


@ONLY_V3
@pytest.mark.parametrize("file_index", [0, 7])
def test_an_episode_is_found_in_another_file_than_the_index_names(recording, file_index):
    digest = open_dataset("pick", episodes="3", observation_keys=STATE).digest
    for path in Path("pick/meta/episodes").glob("*/*"):
        columns = pq.read_table(path).to_pydict()
        columns["data/file_index"] = [file_index] * len(columns["length"])
        pq.write_table(pa.table(columns), path)
    assert_same(read_all(), recording)
    assert open_dataset("pick", episodes="3", observation_keys=STATE).digest != digest


@pytest.mark.parametrize(
    ("storage", "dtype", "is_flagged"),
    [("image", "u2", False), ("image", "u2", True), ("image", "f4", True), ("video", "u2", True)],
)
def test_depth_and_text_are_lerobots(storage, dtype, is_flagged):
    depth = {"dtype": storage, "shape": (64, 64, 1), "names": ["height", "width", "channels"]}
    features = {
        "observation.depth": depth | ({"info": {"is_depth_map": True}} if is_flagged else {}),
        "observation.note": {"dtype": "string", "shape": (1,), "names": None},
        "action": {"dtype": "float32", "shape": (2,), "names": None},
    }
    writer = LeRobotDataset.create("test/depth", 10, features=features, root="depth")
    for step in range(4):
        millimetres = np.random.default_rng(step).uniform(300, 6000, (64, 64, 1))
        frame = {"observation.depth": (millimetres / (1000 if dtype == "f4" else 1)).astype(dtype)}
        frame |= {"observation.note": f"step {step}", "action": np.ones(2, "f4"), "task": "look"}
        writer.add_frame(frame)
    writer.save_episode()
    writer.finalize()
    theirs = LeRobotDataset("test/depth", root="depth", video_backend="pyav")
    assert list(read_all("depth")[0]) == ["observation.depth", "action"]
    keys = "observation.depth,observation.note"
    with closing(open_dataset("depth", observation_keys=keys)) as dataset:
        for step in range(4):
            ours, expected = dataset[0].observation(step), theirs[step]
            assert ours["observation.note"] == expected["observation.note"]
            np.testing.assert_allclose(
                ours["observation.depth"],
                expected["observation.depth"].permute(1, 2, 0).numpy(),
                atol=storage == "video",  # NumPy and torch may round to different millimetres.
                strict=True,
            )


def film(path, count, rate):
    """Write a video whose frames are told apart by their brightness."""
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", rate, {"g": "12"})
        stream.width = stream.height = 32
        for number in range(count):
            pixels = np.full((32, 32, 3), 3 * number, np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())


ONLY_V2 = pytest.mark.parametrize("recording", ["v2.1"], indirect=True)


@ONLY_V2
@pytest.mark.parametrize("rate", [60, 90, 100])
def test_a_faster_video_gives_the_frames_that_lerobot_takes(recording, rate):
    film(path := first_file("videos/*/*/*"), 80, rate)
    frames = decode_video_frames(path, list(np.arange(21) / 30), 0.01, "pyav", return_uint8=True)
    with closing(open_dataset("pick", observation_keys=IMAGE)) as dataset:
        assert np.array_equal(dataset[0].observations(), frames.permute(0, 2, 3, 1))
        for step in np.random.default_rng(0).integers(0, 21, 30):
            assert np.array_equal(dataset[0].observation(step), frames[step].permute(1, 2, 0))


@ONLY_V2
def test_gr00ts_variant_is_read_as_its_loader_reads_it(recording):
    annotation = "human.action.task_description"
    modalities = {"video": {"top": {"original_key": IMAGE}}, "annotation": {annotation: {}}}
    Path("pick/meta/modality.json").write_text(json.dumps(modalities))
    info = json.loads(Path("pick/meta/info.json").read_text()) | {"total_episodes": 100}
    info["features"]["observation.images.unused"] = info["features"][IMAGE]
    info["features"]["action"]["shape"] = [44]
    Path("pick/meta/info.json").write_text(json.dumps(info))
    for path in Path("pick/data").glob("*/*"):
        columns = pq.read_table(path).drop_columns(["frame_index", "episode_index"]).to_pydict()
        columns["timestamp"] = [1.7e9 + time for time in columns["timestamp"]]
        columns[f"annotation.{annotation}"] = [1] * len(columns["index"])
        pq.write_table(pa.table(columns), path)
    lines = Path("pick/meta/episodes.jsonl")
    lines.write_text(lines.read_text().replace('"length": 21', '"length": 22'))
    with closing(open_dataset("pick")) as dataset:
        assert {episode.instruction() for episode in dataset} == {"put it down"}
        for episode, expected in zip(dataset, recording, strict=True):
            assert np.array_equal(episode.observations()[IMAGE], expected[IMAGE])
            assert np.array_equal(episode.actions(), expected["action"])
