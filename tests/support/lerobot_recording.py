"""Record a data set with whichever LeRobot is on the path, and save what it reads back.

Run as `lerobot_recording.py FOLDER`. It makes FOLDER/pick and FOLDER/read_by_lerobot.npz.
"""

import inspect
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

LENGTHS = (21, 12, 30, 9)
IMAGE = {"shape": (32, 32, 3), "names": ["height", "width", "channels"]}
FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (2,), "names": None},
    "observation.gripper": {"dtype": "float32", "shape": (1,), "names": None},
    "observation.touch": {"dtype": "float32", "shape": (2, 3), "names": None},
    "observation.image": {"dtype": "video", **IMAGE},
    "observation.images.wrist": {"dtype": "image", **IMAGE},
    "action": {"dtype": "float32", "shape": (2,), "names": {"motors": ["pan", "lift"]}},
}


def frame_of(step, generator):
    frame = {
        key: generator.uniform(0, 512, feature["shape"]).astype(np.float32)
        for key, feature in FEATURES.items()
    }
    frame["observation.images.wrist"] = generator.integers(0, 256, (32, 32, 3), np.uint8)
    frame["observation.image"] = image = np.full((32, 32, 3), 20, np.uint8)
    image[step : step + 3] = generator.integers(100, 256, 3)
    return frame


def record(root):
    dataset = LeRobotDataset.create("test/pick", 30, features=FEATURES, root=root)
    is_v3, generator = hasattr(dataset, "finalize"), np.random.default_rng(0)
    for number, length in enumerate(LENGTHS):
        if is_v3 and number == 3:  # So small that the last episode starts new files.
            dataset.meta.update_chunk_settings(
                data_files_size_in_mb=1e-6, video_files_size_in_mb=1e-6
            )
        task = ("pick up the cube", "put it down")[number % 2]
        for step in range(length):
            frame = frame_of(step, generator)
            if "task" in inspect.signature(dataset.add_frame).parameters:
                dataset.add_frame(frame, task)
            else:
                dataset.add_frame(frame | {"task": task})
        dataset.save_episode()
    if is_v3:
        dataset.finalize()


def read_back(root):
    dataset = LeRobotDataset("test/pick", root=root, video_backend="pyav")
    frames = [dataset[index] for index in range(len(dataset))]
    columns = {}
    for key in (*FEATURES, "episode_index", "task"):
        rows = np.stack([np.asarray(frame[key]) for frame in frames])
        is_image = rows.ndim == 4
        columns[key] = (rows.transpose(0, 2, 3, 1) * 255).round().astype("u1") if is_image else rows
    return columns


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    record(folder / "pick")
    np.savez(folder / "read_by_lerobot.npz", **read_back(folder / "pick"))
