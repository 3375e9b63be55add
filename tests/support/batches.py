"""Environments and policies for waves. They import nothing of the host's."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """The seed decides the start and the length. It succeeds if it ends to the right of zero."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (1,), np.float64)
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    _max_episode_steps = 12

    def __init__(self, noise=None, render_mode=None):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.normal(), seed % 7 * 2 + 1])
        return self.state, {}

    def step(self, action):
        self.state += (action[0], -1)  # In place, as simulators do.
        self.state[0] += {"numpy": np.random.random, "python": random.random}.get(self.noise, int)()
        action[:] = 0
        place, steps_left = self.state
        return self.state, place, steps_left == 0, False, {"success": place > 0}

    def render(self):
        return np.full((16, 16, 3), int(self.state[1]) * 15, np.uint8)


class Camera(Walk):
    def reset(self, **keywords):
        return self._seen(super().reset(**keywords)[0]), {}

    def step(self, action):
        state, *rest = super().step(action)
        return self._seen(state), *rest

    def _seen(self, state):
        return {"state": state, "pixels": self.render(), "goal": f"walk {state[1]:g} steps"}


def act(observation):
    return np.tanh(-observation[:1])


def act_batch(observations):
    if os.getenv("CRASHES") and (observations[:, 1] == 13).any():
        os._exit(1)
    return np.tanh(-observations[:, :1])


def right(observation):
    return np.ones(1)


class Right:
    def act_batch(self, observations):
        return np.ones((len(observations), 1))


class Left:
    def act_batch(self, observations):
        return -np.ones((len(observations), 1))


class Chunks:
    """The length of a chunk differs between rows."""

    def act(self, observation):
        return [act(observation) / n for n in range(1, 2 + int(observation[1]) % 3)]

    def act_batch(self, observations):
        return [self.act(observation) for observation in observations]


class Remembers:
    def __init__(self):
        self.rows = []

    def reset(self):
        self.total = 0
        self.rows.append([])

    def act_batch(self, observations):
        self.rows[-1].append(len(observations))
        self.total = self.total + observations[:, :1]
        return np.tanh(-self.total)


class Looks:
    def act_batch(self, observations):
        lengths = np.array([len(goal) for goal in observations["goal"]])
        brightness = observations["pixels"].mean(axis=(1, 2, 3))
        return np.sin(observations["state"][:, 0] + brightness + lengths)[:, None]
