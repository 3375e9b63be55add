"""The cross-entropy method: sample action sequences, keep the cheapest, and sample near those."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from worldforge_host import WorldForgeError
from worldforge_suite_standard.world_models.actions import Actions
from worldforge_suite_standard.world_models.trees import Array

# Keeps a choice that no elite made possible in the next round.
_SMOOTHING = 0.05


class Search(NamedTuple):
    """How hard the planner looks. `steps` counts the actions of a sequence."""

    samples: int
    elites: int
    rounds: int
    steps: int


class Decision(NamedTuple):
    """The cheapest sequence of all rounds, and where it was among the candidates.

    `diverged` counts the candidates whose cost was not finite.
    """

    plan: Array
    round: int
    candidate: int
    lowest_costs: list[float]
    diverged: int


class _Gaussian:
    def __init__(self, actions: Actions, steps: int, begun: Array | None) -> None:
        self._low, self._high, self._dtype = actions.low, actions.high, actions.dtype
        self._mean = np.broadcast_to((self._low + self._high) / 2, (steps, *actions.shape)).copy()
        self._deviation = np.broadcast_to((self._high - self._low) / 2, self._mean.shape)
        if begun is not None:
            self._mean[: len(begun)] = begun

    def sample(self, count: int, generator: np.random.Generator) -> Array:
        drawn = self._mean + self._deviation * generator.standard_normal((count, *self._mean.shape))
        drawn[0] = self._mean
        return np.asarray(drawn.clip(self._low, self._high), self._dtype)

    def fit(self, elites: Array) -> None:
        self._mean, self._deviation = elites.mean(axis=0, dtype=float), elites.std(axis=0)


class _Categorical:
    def __init__(self, actions: Actions, steps: int, begun: Array | None) -> None:
        self._choices = np.arange(int(actions.low), int(actions.high) + 1, dtype=actions.dtype)
        self._chances = np.full((steps, len(self._choices)), 1 / len(self._choices))
        self._begun = begun

    def sample(self, count: int, generator: np.random.Generator) -> Array:
        draws = generator.random((count, len(self._chances), 1))
        drawn = self._choices[(draws > self._chances.cumsum(axis=1)[:, :-1]).sum(axis=2)]
        if self._begun is not None:
            drawn[0, : len(self._begun)] = self._begun
        return np.asarray(drawn)

    def fit(self, elites: Array) -> None:
        shares = (elites[..., None] == self._choices).mean(axis=0)
        self._chances = (1 - _SMOOTHING) * shares + _SMOOTHING / len(self._choices)
        self._begun = elites[0]


class Planner:
    """Plans in a bounded box of floats, or among discrete actions."""

    def __init__(self, actions: Actions, search: Search, seed: int) -> None:
        require_plannable(actions)
        self._actions, self._search = actions, search
        self._generator = np.random.default_rng(seed)

    def decide(self, costs_of: Callable[[Array], Array], begun: Array | None) -> Decision:
        """Search from `begun`, the rest of the last plan. `costs_of` costs each sequence."""
        search = self._search
        kind = _Categorical if self._actions.is_discrete else _Gaussian
        belief, bests, lowest, diverged = kind(self._actions, search.steps, begun), [], [], 0
        for _ in range(search.rounds):
            candidates = belief.sample(search.samples, self._generator)
            costs = costs_of(candidates)
            is_sound = np.isfinite(costs)
            sound = int(np.count_nonzero(is_sound))
            order = np.where(is_sound, costs, np.inf).argsort(kind="stable")
            diverged += search.samples - sound
            bests.append((int(order[0]), candidates[order[0]]))
            lowest.append(float(costs[order[0]]) if sound else math.inf)
            if sound:
                belief.fit(candidates[order[: min(search.elites, sound)]])
        best_round = lowest.index(min(lowest))
        candidate, plan = bests[best_round]
        return Decision(plan, best_round, candidate, lowest, diverged)


def require_plannable(actions: Actions) -> None:
    """Refuse an action space that the planner cannot sample."""
    is_bounded = np.isfinite([actions.low, actions.high]).all()
    if not (actions.is_discrete or (actions.dtype.kind == "f" and is_bounded)):
        raise WorldForgeError("mpc needs Discrete actions, or a Box of floats with finite bounds")
