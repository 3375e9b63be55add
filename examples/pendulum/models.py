"""World models of Pendulum-v1, a cost to plan for, and a judge. Run train.py first."""

import math
from pathlib import Path
from typing import Any

import numpy as np

WEIGHTS = Path(__file__).with_name("weights.npz")


class Learned:
    """The network that train.py fits."""

    def __init__(self, checkpoint: Path = WEIGHTS) -> None:
        with np.load(checkpoint) as saved:
            self.first, self.bias, self.second = saved["first"], saved["bias"], saved["second"]

    def rollout(self, observations: Any, actions: Any) -> Any:
        """From the last observation (1, 3) and K sequences (K, H, 1), predict (K, H, 3)."""
        state, path = observations[..., -1:, :].repeat(actions.shape[-3], axis=-2), []
        for action in np.moveaxis(actions, -2, 0):
            hidden = np.tanh(np.concatenate([state, action], axis=-1) @ self.first + self.bias)
            state = state + hidden @ self.second
            path.append(state)
        return np.stack(path, axis=-2)

    rollout_batch = rollout  # It takes a first axis of starts too.


class HalfGravity:
    """The formulas of a pendulum, but of one on a lighter planet."""

    def rollout(self, observations: Any, actions: Any) -> Any:
        """Take and return the same shapes as `Learned`."""
        cos, sin, speed = np.moveaxis(observations[..., -1:, :], -1, 0)
        angle, path = np.arctan2(sin, cos), []
        for torque in np.moveaxis(actions[..., 0], -1, 0):
            speed = np.clip(speed + 0.05 * (7.5 * np.sin(angle) + 3 * torque), -8, 8)
            angle = angle + 0.05 * speed
            path.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=-1))
        return np.stack(path, axis=-2)

    rollout_batch = rollout


class IgnoresActions(Learned):
    """The same network, never told of a torque. Its error is small, and it is of no use."""

    def rollout(self, observations: Any, actions: Any) -> Any:
        """Predict how the pendulum would swing by itself."""
        return super().rollout(observations, np.zeros_like(actions))


def cost(observations: Any, actions: Any) -> Any:
    """Pendulum-v1's own penalty for each step, (K, H): upright and still is best."""
    angle = np.arctan2(observations[..., 1], observations[..., 0])
    return angle**2 + 0.1 * observations[..., 2] ** 2 + 0.001 * actions[..., 0] ** 2


def judge(observation: Any, action: Any, next_observation: Any) -> Any:
    """Pendulum-v1's own reward for one step."""
    cos, sin, speed = observation.tolist()
    return -(math.atan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * float(action[0]) ** 2)
