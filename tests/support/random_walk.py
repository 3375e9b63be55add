"""An environment with known noise, and models of it that are exactly calibrated."""

import gymnasium
import numpy as np


class Walk(gymnasium.Env):
    """Each step adds the action and noise. The reward is the first number of the action."""

    action_space = gymnasium.spaces.Box(-1, 1, (40,))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (40,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(40)
        return self.place, {}

    def step(self, action):
        self.place = self.place + action + self.np_random.normal(size=40)
        return self.place, float(action[0]), False, False, {}


def plain(observations, actions):
    return observations[-1] + actions.cumsum(axis=1)


def noisy(observations, actions, seed, scale=1.0, count=()):
    noise = np.random.default_rng(seed).normal(0, scale, (*count, *actions.shape))
    return plain(observations, actions) + noise.cumsum(axis=-2)


def ensemble(observations, actions, seed):
    return {"samples": noisy(observations, actions, seed, count=(30,))}
