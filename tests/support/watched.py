"""Environments, policies and models that go wrong at a known step, for the viewer to show."""

import io
import json
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces
from PIL import Image

from support.counting import Counter, in_fours, steady


class Brittle(Counter):
    def step(self, action):
        if self.count == 10:
            raise RuntimeError("the arm broke")
        return super().step(action)


class Fast(Counter):
    metadata = Counter.metadata | {"render_fps": 125}


class Wide(Counter):
    """Number N of its state is the step times N."""

    def __init__(self, size=8, render_mode=None):
        super().__init__("", render_mode=render_mode)
        self.size, self.observation_space = size, spaces.Box(0, np.inf, (size,), np.float64)

    def _observation(self):
        return self.count * np.arange(float(self.size))


class Senses(Counter):
    """Has a depth image in metres, and the last three grey frames."""

    def _observation(self):
        greys = np.maximum(self.count + np.arange(-2, 1), 0).astype(np.uint8) * 8
        depth = np.full((40, 40), 1.0, np.float32)
        depth[-1, -1] = 5
        return {"depth": depth, "stack": np.tile(greys[:, None, None], (1, 12, 12))}


def idle(observation):
    return np.zeros(1)


def told(observation, instruction):
    return np.zeros((5, 2))


def overflowing(observation):
    return np.array([np.inf]) if observation["state"][0] == 5 else steady(observation)


def stalling(observation):
    if observation["state"][0] == 8 and not Path("stalled").exists():
        Path("stalled").touch()
        time.sleep(600)
    return in_fours(observation)


class Rows:
    def act_batch(self, observations):
        return observations["state"].sum(axis=1, keepdims=True) / 100


def _counts(last, actions):
    return np.broadcast_to(last + np.arange(1, actions.shape[1] + 1), actions.shape[:2])


def wrong_in_six(observations, actions):
    path = _counts(observations[-1, 1], actions)[..., None] * np.arange(observations.shape[1])
    path[..., 6] += 10
    return path


class Strider:
    stride = 2

    def rollout(self, observations, actions):
        return wrong_in_six(observations, actions)[:, 1::2]


def exact(observations, actions):
    """The model of `Counter`."""
    count, seed = observations["state"][-1]
    counts = _counts(count, actions)
    state = np.stack([counts, 0 * counts + seed], axis=-1)
    path = {"state": state}
    if "camera" in observations:
        colours = np.pad(state, [(0, 0), (0, 0), (0, 1)])[:, :, None, None]
        path["camera"] = np.tile(colours, (1, 1, 32, 32, 1))
    return {"observation": path, "reward": counts - 1 + actions[..., 0]}


def blue_from_five(observations, actions):
    predicted = exact(observations, actions)
    predicted["observation"]["camera"][:, 4:, ..., 2] = 200
    return predicted


def nan_from_three(observations, actions):
    predicted = exact(observations, actions)
    state = predicted["observation"]["state"]
    state[state[..., 0] >= 3] = np.nan
    return predicted


def wrong_at_101(observation):
    action = np.full(14, 1 + observation[0] / 1000)
    action[13] += 5 * (observation[0] == 101)
    return action


def write_recording(path, steps=400):
    counts = np.arange(steps + 1.0)[None, :, None]
    np.savez(path, observations=counts, actions=np.tile(1 + counts[:, :-1] / 1000, (1, 1, 14)))


def write_lerobot(root, steps=12):
    """Write a data set of format v2.1. A frame's red is its step, and so is the action `lift`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def png(step):
        Image.new("RGB", (16, 16), (step, 0, 0)).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    columns = {
        "observation.image": list(map(png, range(steps))),
        "action": [[0.0, float(step)] for step in range(steps)],
        "task_index": [0] * steps,
    }
    features = {
        "observation.image": {"dtype": "image", "shape": [16, 16, 3]},
        "action": {"dtype": "float32", "shape": [2], "names": ["pan", "lift"]},
    }
    info = {"codebase_version": "v2.1", "fps": 10, "total_episodes": 1, "chunks_size": 1000}
    files = {
        "info.json": info | {"features": features, "data_path": "data.parquet"},
        "episodes.jsonl": {"episode_index": 0, "length": steps},
        "tasks.jsonl": {"task_index": 0, "task": "lift the cube"},
    }
    (root / "meta").mkdir(parents=True)
    for name, content in files.items():
        (root / "meta" / name).write_text(json.dumps(content))
    pq.write_table(pa.table(columns), root / "data.parquet")


def reference(name):
    return f"{__name__}:{name}"
