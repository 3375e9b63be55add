"""Policies, world models and judges for episodes that are imagined."""

import math
from pathlib import Path

import gymnasium
import numpy as np

TILT = math.radians(12)


class Damper:
    def __init__(self, checkpoint=None, gain=0.3):
        self.gain = float(Path(checkpoint).read_text()) if checkpoint else gain

    def act(self, observation):
        return np.clip(-self.gain * observation[..., 2:], -2, 2)

    act_batch = act


class Leaner:
    """Balances CartPole-v1 for a while."""

    def act(self, observation):
        return (observation[..., 2] > 0).astype(int)

    act_batch = act


class Swing:
    """Pendulum-v1."""

    def __init__(self, gravity: float = 10.0, checkpoint=None):
        self.gravity = float(Path(checkpoint).read_text()) if checkpoint else gravity

    def rollout(self, observations, actions):
        cos, sin, speed = np.moveaxis(observations[..., -1:, :].astype(float), -1, 0)
        angle, path = np.arctan2(sin, cos), []
        for torque in np.moveaxis(actions[..., 0], -1, 0):
            speed = np.clip(speed + (1.5 * self.gravity * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
            angle = angle + 0.05 * speed
            path.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=-1))
        return np.stack(path, axis=-2)

    rollout_batch = rollout


def swing_judge(observation, action, next_observation):
    cos, sin, speed = observation
    return -(math.atan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * action[0] ** 2)


def half_judge(*step):
    return swing_judge(*step) / 2


def cart_judge(observation, action, next_observation):
    place, _, angle, _ = next_observation
    return {"reward": 1, "terminated": abs(place) > 2.4 or abs(angle) > TILT}


class Total(gymnasium.Env):
    """Only gives a start. Its observation would be the sum of the actions."""

    action_space = gymnasium.spaces.Box(0, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}


class Counter:
    """Its actions are 1, 2, 3 and so on, in chunks."""

    def __init__(self, chunk):
        self.chunk = chunk

    def reset(self):
        self.count = 0

    def act(self, observation):
        self.count += self.chunk
        return np.arange(self.count - self.chunk, self.count)[:, None] + 1.0

    def act_batch(self, observations):
        return np.stack([self.act(None)] * len(observations))


class Adder:
    """The model of `Total`, with a reward of 1 for each action. It notes what it is asked."""

    def __init__(self, context=1, stride=1):
        self.context, self.stride, self.requests = context, stride, []

    def rollout(self, observations, actions, past_actions):
        self.requests.append(
            tuple(one.ravel().tolist() for one in (observations, past_actions, actions))
        )
        path = (observations[-1] + actions.cumsum(axis=1))[:, self.stride - 1 :: self.stride]
        return {"observation": path, "reward": np.full(path.shape[:2], self.stride)}


def jitter(observation):
    return np.random.uniform(-1, 1, 1)


class Gusty:
    """Its noise comes from the global generator, or else from one that `reset` seeds."""

    def __init__(self, is_global: bool = True):
        self.is_global = is_global

    def reset(self, seed):
        self.random = np.random if self.is_global else np.random.default_rng(seed)

    def rollout(self, observations, actions):
        return Swing().rollout(observations, actions) + self.random.normal(0, 0.01, 3)
