"""Two world models of Pendulum-v1, and a cost to plan for. Run train.py first."""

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
        state, path = np.tile(observations[-1], (len(actions), 1)), []
        for action in actions.swapaxes(0, 1):
            hidden = np.tanh(np.hstack([state, action]) @ self.first + self.bias)
            state = state + hidden @ self.second
            path.append(state)
        return np.stack(path, axis=1)


class IgnoresActions(Learned):
    """The same network, never told of a torque. Its error is small, and it is of no use."""

    def rollout(self, observations: Any, actions: Any) -> Any:
        """Predict how the pendulum would swing by itself."""
        return super().rollout(observations, np.zeros_like(actions))


def cost(observations: Any, actions: Any) -> Any:
    """Pendulum-v1's own penalty for each step, (K, H): upright and still is best."""
    angle = np.arctan2(observations[..., 1], observations[..., 0])
    return angle**2 + 0.1 * observations[..., 2] ** 2 + 0.001 * actions[..., 0] ** 2
