"""Train a small world model of a pendulum, with NumPy alone.

Writes weights.npz, heldout.npz and checkpoints/ beside this file. The physics are those of
Gymnasium's Pendulum-v1: an observation is (cos, sin, speed), and an action a torque from -2 to 2.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
SCALE = np.array([1, 1, 8, 2])  # Brings an observation and a torque to about -1 to 1.
SAVED_STEPS = (10, 100, 1000, 4000)


def record(episodes: int, steps: int, generator: np.random.Generator) -> tuple[Any, Any]:
    """Return observations (episodes, steps + 1, 3) and the random actions (episodes, steps, 1)."""
    angle, speed = generator.uniform([-np.pi, -6], [np.pi, 6], (episodes, 2)).T
    actions = generator.uniform(-2, 2, (episodes, steps, 1)).astype(np.float32)
    observations = [np.stack([np.cos(angle), np.sin(angle), speed], axis=1)]
    for torque in actions[:, :, 0].T:
        speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
        angle = angle + speed * 0.05
        observations.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=1))
    return np.stack(observations, axis=1).astype(np.float32), actions


def train(observations: Any, actions: Any, generator: np.random.Generator) -> Iterator[Any]:
    """Fit one hidden layer to the change that an action makes, with Adam. Yield at SAVED_STEPS."""
    inputs = np.concatenate([observations[:, :-1], actions], axis=2).reshape(-1, 4) / SCALE
    changes = np.diff(observations, axis=1).reshape(-1, 3)
    weights = {
        "first": generator.normal(0, 0.5, (4, 64)),
        "bias": generator.normal(0, 0.5, 64),
        "second": np.zeros((64, 3)),
    }
    momentum, energy = ({name: 0 * array for name, array in weights.items()} for _ in range(2))
    for step, rate in enumerate(np.linspace(0.01, 0, SAVED_STEPS[-1]), 1):
        batch = generator.integers(len(inputs), size=128)
        hidden = np.tanh(inputs[batch] @ weights["first"] + weights["bias"])
        error = hidden @ weights["second"] - changes[batch]
        back = error @ weights["second"].T * (1 - hidden**2)
        slopes = {"first": inputs[batch].T @ back, "bias": back.sum(0), "second": hidden.T @ error}
        for name, slope in slopes.items():
            momentum[name] += 0.1 * (slope - momentum[name])
            energy[name] += 0.01 * (slope**2 - energy[name])
            weights[name] -= rate * momentum[name] / (np.sqrt(energy[name]) + 1e-8)
        if step in SAVED_STEPS:
            # So that the model takes the environment's own units.
            unscaled = weights | {"first": weights["first"] / SCALE[:, None]}
            yield step, {name: array.astype(np.float32) for name, array in unscaled.items()}


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    (HERE / "checkpoints").mkdir(exist_ok=True)
    for step, weights in train(*record(500, 40, generator), generator):
        np.savez(HERE / "checkpoints" / f"{step}.npz", **weights)
    np.savez(HERE / "weights.npz", **weights)
    observations, actions = record(50, 100, generator)
    np.savez(HERE / "heldout.npz", observations=observations, actions=actions)
    print(f"Wrote weights.npz, heldout.npz and checkpoints/ in {HERE}")
