"""Small environments and policies, which import nothing of the host's."""

import copy
import os
import random
import zlib

import gymnasium
import numpy as np
from gymnasium import spaces

SPACES = {
    "box": spaces.Box(-1, 1, (2,)),
    "matrix": spaces.Box(-1, 1, (2, 2)),
    "scalar": spaces.Box(-1, 1, ()),
    "open-box": spaces.Box(
        np.array([-np.inf, 0, -np.inf]), np.array([np.inf, np.inf, 1]), dtype=np.float64
    ),
    "integer-box": spaces.Box(0, 4, (2,), np.int64),
    "discrete": spaces.Discrete(4, start=-1),
    "multi-discrete": spaces.MultiDiscrete([3, 4], start=[1, -2]),
    "multi-binary": spaces.MultiBinary(3),
    "text": spaces.Text(5, charset="abc"),
    "tuple": spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]),
    "dict": spaces.Dict({"arm": spaces.Box(-1, 1, (2,)), "grip": spaces.Discrete(2)}),
}


def checksum(space, value):
    return zlib.crc32(spaces.flatten(space, value).astype(float).tobytes())


class Mixer(gymnasium.Env):
    """Observes and acts in one kind of space. Every bit of every action changes the return."""

    def __init__(self, kind="box"):
        self.action_space = SPACES[kind]
        self.observation_space = copy.deepcopy(SPACES[kind])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(0), {}

    def step(self, action):
        assert self.action_space.contains(action)
        mixed = checksum(self.action_space, action)
        return self._observe(mixed), mixed / 2**32, mixed % 11 == 0, False, {}

    def _observe(self, mixed):
        self.observation_space.seed(int(self.np_random.integers(2**32)) ^ mixed)
        return self.observation_space.sample()


def echo(observation):
    return observation


class Line(gymnasium.Env):
    """A point on a line, which is drawn as a bar. The reward is the action.

    `infos` gives the steps' infos in turn, and `fault` names what goes wrong.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, infos=(), ends_at=None, fault=None, render_mode=None):
        self.infos, self.ends_at, self.fault = infos, ends_at, fault
        self.render_mode = render_mode
        self.taken, self.renders = [], 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "seed" else seed)
        if self.fault == "reset":
            raise OSError("no licence")
        self.place = np.array([(options or {}).get("start", seed) + float(os.getenv("SHIFT", 0))])
        if self.fault == "global":
            self.place += np.random.random() + random.random() + self.action_space.sample()
        self.taken = []
        return self.place if self.fault == "old reset" else (self.place, {})

    def step(self, action):
        self.taken.append(action)
        count = len(self.taken)
        self.place += np.nan if self.fault == "observation" else action
        if self.fault == "step" and count == 2:
            raise RuntimeError("unstable")
        if self.fault == "old step":
            return self.place, 0.0, False, {}
        reward = np.nan if self.fault == "reward" else action[0] * float(os.getenv("WAGE", 1))
        info = self.infos[count - 1] if count <= len(self.infos) else {}
        return self.place, reward, count == self.ends_at, False, info

    def render(self):
        self.renders += 1
        if self.render_mode is None or self.fault == "render":
            return None
        frame = np.zeros((33, 64, 3), np.uint8)
        frame[:, : int(4 * self.place[0]) % 64] = (255, 255, 255)
        return frame


class EvenSeedsWin(Line):
    def reset(self, *, seed=None, options=None):
        self.infos = [{"is_success": seed % 2 == 0}] * 100
        return super().reset(seed=seed, options=options)


def forward(observation):
    return np.ones(1)


def stumble(observation):
    return np.ones(1 if observation[0] < 3 else 2)


def swing(observation):
    return np.clip(-4 * observation[1:2] - observation[2:3], -2, 2)


def lean(observation):
    return observation[2] > 0
