"""A ladder of policies for Pendulum-v1: one controller, tuned for several strengths of gravity."""

from typing import Any

import numpy as np


class SwingUp:
    """Pumps in the energy that it takes to reach the top, and then balances. Gravity is 10."""

    def __init__(self, gravity: float = 10.0) -> None:
        self.gravity = gravity

    def act(self, observation: Any) -> Any:
        """Return a torque (1,) for an observation (3,)."""
        cos, sin, speed = observation.T
        surplus = 0.5 * speed**2 + 1.5 * self.gravity * (cos - 1)
        torque = np.where(cos > 0.9, -10 * sin - 2 * speed, -surplus * speed)
        return np.clip(torque, -2, 2)[..., None]

    act_batch = act  # It takes a first axis of environments too.


tuned, light, lighter, lightest, heavy = map(SwingUp, (10.0, 7.0, 6.0, 5.0, 16.0))
