"""A policy for `wf eval --env Pendulum-v1`. It imports nothing of the host's."""

from collections.abc import Sequence


def act(observation: Sequence[float]) -> list[float]:
    """Pump energy into the swing, and balance once near the top."""
    cos, sin, speed = map(float, observation)
    missing_energy = 15 * (1 - cos) - speed**2 / 2
    torque = -10 * sin - 2 * speed if cos > 0.85 else speed * missing_energy
    return [min(max(torque, -2.0), 2.0)]
