"""`write NAME EPISODES` lays out a data set as its format's library does. `read NAME` reads it."""

import json
import sys
from pathlib import Path

import numpy as np

_FRAMES, _FPS, _IMAGE = 50, 10, (64, 64, 3)
_GENERATOR = np.random.default_rng(0)
_PIXELS = _GENERATOR.integers(0, 16, (_FRAMES, *_IMAGE), np.uint8)
_ACTIONS = _GENERATOR.random((_FRAMES, 2), np.float32)


def write_npz(path: Path, episodes: int) -> None:
    save = np.savez_compressed if path.stem == "compressed" else np.savez
    observations = np.broadcast_to(_PIXELS, (episodes, *_PIXELS.shape))
    save(path, observations=observations, actions=np.stack([_ACTIONS[1:]] * episodes))


def write_stable_worldmodel(path: Path, episodes: int) -> None:
    import h5py

    with h5py.File(path, "w", libver="latest") as file:
        for key, rows in {"pixels": _PIXELS, "action": _ACTIONS}.items():
            file.create_dataset(key, data=np.concatenate([rows] * episodes), chunks=rows[:1].shape)
        file["ep_len"], file["ep_offset"] = [_FRAMES] * episodes, np.arange(episodes) * _FRAMES


def write_minari(path: Path, episodes: int) -> None:
    import h5py

    path.mkdir()
    metadata = {
        "total_episodes": episodes,
        "observation_space": json.dumps({"type": "Box", "shape": _IMAGE}),
        "action_space": json.dumps({"type": "Box", "shape": [2]}),
    }
    (path / "metadata.json").write_text(json.dumps(metadata))
    with h5py.File(path / "main_data.hdf5", "w", track_order=True) as file:
        for number in range(episodes):
            for key, rows in {"observations": _PIXELS, "actions": _ACTIONS[1:]}.items():
                file.create_dataset(f"episode_{number}/{key}", data=rows, chunks=True)


def write_lerobot(path: Path, episodes: int) -> None:
    import av
    import pyarrow as pa
    import pyarrow.parquet as pq

    (path / "meta/episodes/chunk-000").mkdir(parents=True)
    camera, numbers, frames = "observation.image", np.arange(episodes), np.arange(_FRAMES)
    info = {
        "codebase_version": "v3.0",
        "fps": _FPS,
        "total_episodes": episodes,
        "data_path": "data.parquet",
        "video_path": "video.mp4",
        "features": {camera: {"dtype": "video"}, "action": {"dtype": "float32", "shape": [2]}},
    }
    (path / "meta/info.json").write_text(json.dumps(info))
    pq.write_table(pa.table({"task_index": [0], "task": ["push"]}), path / "meta/tasks.parquet")
    index = {"episode_index": numbers, "length": np.full(episodes, _FRAMES)}
    index[f"videos/{camera}/from_timestamp"] = numbers * _FRAMES / _FPS
    for folder in ("data", f"videos/{camera}"):
        index[f"{folder}/chunk_index"] = index[f"{folder}/file_index"] = numbers * 0
    pq.write_table(pa.table(index), path / "meta/episodes/chunk-000/file-000.parquet")
    rows = {
        "episode_index": numbers.repeat(_FRAMES),
        "frame_index": np.tile(frames, episodes),
        "timestamp": np.tile(frames / _FPS, episodes),
        "task_index": np.zeros(episodes * _FRAMES, int),
        "action": list(_ACTIONS) * episodes,
    }
    pq.write_table(pa.table(rows), path / "data.parquet", row_group_size=_FRAMES)
    with av.open(str(path / "video.mp4"), "w") as video:
        stream = video.add_stream("libx264", _FPS, {"preset": "ultrafast", "g": "2"})
        stream.height, stream.width, _ = _IMAGE
        for frame in np.tile(frames, episodes):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(_PIXELS[frame], "rgb24")))
        video.mux(stream.encode(None))


def read(path: Path) -> None:
    """Read every episode whole, and then windows from all over."""
    from worldforge_suite_standard.datasets import open_dataset

    dataset = open_dataset(path)
    for episode in dataset:
        episode.window(0, episode.steps)
    for seed in range(100):
        dataset.window(10, seed)


_WRITERS = {"lerobot": write_lerobot, "minari": write_minari, "swm.h5": write_stable_worldmodel}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", name, count]:
            _WRITERS.get(name, write_npz)(Path(name), int(count))
        case ["read", name]:
            read(Path(name))
        case _:
            sys.exit(__doc__)
