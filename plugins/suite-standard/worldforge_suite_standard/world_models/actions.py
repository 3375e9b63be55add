"""The action spaces whose actions stack into an array, and random sequences of them."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import WorldForgeError, describe_space
from worldforge_suite_standard.baselines import random_action
from worldforge_suite_standard.world_models.trees import Array


class Actions:
    """An environment's action space. `low` and `high` are NaN where it is open."""

    def __init__(self, space: object) -> None:
        self.description = described = describe_space(space)
        if "dtype" not in described:
            raise WorldForgeError(
                "a world model needs actions that are arrays or integers, and this action space "
                f"is a {described['type']}. Wrap the environment to flatten it"
            )
        self.shape, self.dtype = tuple(described["shape"]), np.dtype(described["dtype"])
        self.low, self.high = (np.array(described[end], float) for end in ("low", "high"))
        self.is_discrete = described["type"] == "Discrete"

    def draw(self, generator: np.random.Generator) -> Array:
        """Draw one action, evenly where the space is bounded."""
        return np.asarray(random_action(self.description, generator), self.dtype)

    def sequences(self, count: int, steps: int, generator: np.random.Generator) -> Array:
        """Draw (count, steps, ...). Discrete sequences part ways as early as they can."""
        if not self.is_discrete:
            return np.array([[self.draw(generator) for _ in range(steps)] for _ in range(count)])
        choices = np.arange(int(self.low), int(self.high) + 1)
        drawn = np.empty((count, steps), self.dtype)
        for step in range(steps):
            alike = defaultdict(list)
            for row in range(count):
                alike[drawn[row, :step].tobytes()].append(row)
            for rows in alike.values():
                drawn[rows, step] = np.resize(generator.permutation(choices), len(rows))
        return drawn

    def idle(self) -> Array:
        """The action nearest to zero, which stands for those before an episode began."""
        return np.asarray(np.fmin(np.fmax(0, self.low), self.high), self.dtype)

    def for_environment(self, action: Array) -> Any:
        """Return a copy that `step` takes, and may change."""
        return int(action) if self.is_discrete else np.array(action)


class _Box(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: float
    high: float


def space_of_recorded(actions: Array) -> _Box:
    """Return an action space, as the episode loop knows one. A data set does not say its bounds."""
    if actions.dtype.kind == "f":
        return _Box(actions.shape[1:], np.promote_types(actions.dtype, "float32"), -np.inf, np.inf)
    return _Box(actions.shape[1:], np.dtype("int64"), -(2**31), 2**31 - 1)
