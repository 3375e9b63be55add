"""An environment whose every frame, state and reward spells its step, and policies for it."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

ENV, STEPS = f"{__name__}:Counter", 30
MARKUP = '<img src=x onerror="document.title=1">'


class Counter(gymnasium.Env):
    """A frame's red is the step and its green the seed. The reward is the step plus the action."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, camera="camera", steps=STEPS, render_mode=None):
        self.camera, self._max_episode_steps, self.render_mode = camera, steps, render_mode
        parts = {"state": spaces.Box(0, np.inf, (2,), np.float64)}
        parts |= {camera: spaces.Box(0, 255, (32, 32, 3), np.uint8)} if camera else {}
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.start = 0, seed % 256
        return self._observation(), {}

    def step(self, action):
        self.count += 1
        info = {"success": bool(action[0] >= 0)}
        return self._observation(), self.count - 1 + action[0], False, False, info

    def render(self):
        return np.full((32, 32, 3), 8 * self.count % 256, np.uint8)

    def _observation(self):
        frame = np.full((32, 32, 3), (self.count % 256, self.start, 0), np.uint8)
        state = np.array([self.count, self.start], float)
        return {"state": state} | ({self.camera: frame} if self.camera else {})


def steady(observation):
    return observation["state"][:1] % 100 / 100


def fickle(observation):
    """Fails from the seeds 1, 5, 9 and so on."""
    return steady(observation) * (-1 if observation["state"][1] % 4 == 1 else 1)


def in_fours(observation):
    return steady(observation) + np.arange(4)[:, None] / 100


def crashing(observation, instruction=None):
    if observation["state"][0] == 3:
        raise RuntimeError(MARKUP)
    return steady(observation)


def waiting(observation):
    """Plays a seed once there is a file for it."""
    while not Path(f"go-{observation['state'][1]:.0f}").exists():
        time.sleep(0.02)
    return fickle(observation)


def frozen(observations, actions):
    """A world model that predicts the last state, in a frame that is all blue."""
    state = np.broadcast_to(observations["state"][-1], (*actions.shape[:2], 2))
    return {"state": state, "camera": np.full((*actions.shape[:2], 32, 32, 3), (0, 0, 255))}


def reference(name):
    return f"{__file__}:{name}"


def evaluate(*policies, seeds="0-7", env_kwargs=None, options=None, **settings):
    from worldforge_host import evaluate

    options = (options or {}) | ({"control.env_kwargs": env_kwargs} if env_kwargs else {})
    policy = list(map(reference, policies))
    return evaluate(env=ENV, policy=policy, seeds=seeds, options=options, **settings)
