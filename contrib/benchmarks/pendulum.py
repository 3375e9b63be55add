"""A small MLP for Pendulum. Run as a script, it plays episodes in a bare Gymnasium loop."""

import sys
from typing import Any

import numpy as np

_GENERATOR = np.random.default_rng(0)
_FIRST, _SECOND, _LAST = (
    _GENERATOR.normal(0, 0.3, shape).astype(np.float32) for shape in ((3, 64), (64, 64), (64, 1))
)


def act(observation: Any) -> Any:
    return 2 * np.tanh(np.tanh(np.tanh(observation @ _FIRST) @ _SECOND) @ _LAST)


def mean_return(episodes: int) -> float:
    import gymnasium

    environment, total = gymnasium.make("Pendulum-v1"), 0.0
    for seed in range(episodes):
        observation, is_over = environment.reset(seed=seed)[0], False
        while not is_over:
            observation, reward, terminated, truncated, _ = environment.step(act(observation))
            total += float(reward)
            is_over = terminated or truncated
    return total / episodes


if __name__ == "__main__":
    print(mean_return(int(sys.argv[1])))
