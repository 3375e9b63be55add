"""What the planner minimises: the user's function, the distance to a goal, or the lost reward."""

from collections.abc import Callable
from typing import Any

import numpy as np

from worldforge_host import EvaluationContext, ProviderError, RolloutResult, WorldForgeError
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.measures import sum_in_any_order
from worldforge_suite_standard.world_models.trees import Array, Tree

# From a prediction and the action sequences behind it, to a cost for each sequence.
Cost = Callable[[RolloutResult, Array], Array]


def users_cost(function: Callable[..., Any]) -> Cost:
    """Give `function` the predicted observations, or else the latents, and the actions."""

    def cost(predicted: RolloutResult, actions: Array) -> Array:
        paths = predicted.latent if predicted.observation is None else predicted.observation
        returned = function(paths, actions.copy())
        costs = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
        if costs.dtype.kind not in "biuf" or costs.ndim > 2 or costs.shape[:1] != actions.shape[:1]:
            raise WorldForgeError(
                f"the cost must be ({len(actions)},) or ({len(actions)}, steps), one for each "
                f"action sequence, not {costs.dtype} with the shape {costs.shape}"
            )
        return np.asarray(costs.reshape(len(costs), -1).sum(axis=1, dtype=float))

    return cost


def lost_reward(predicted: RolloutResult, actions: Array) -> Array:
    """Minus the sum of the rewards that the model itself predicts."""
    if predicted.reward is None:
        raise ProviderError(
            "the model predicts no reward, so the planner needs the option mpc.cost=file.py:cost "
            "or mpc.goal"
        )
    return np.asarray(-predicted.reward.sum(axis=1, dtype=float))


class GoalDistance:
    """The mean squared distance to a goal, summed over the predicted steps or at the last.

    The goal is an observation, or some keys of one. For a model of latents it is encoded.
    """

    def __init__(self, context: EvaluationContext, goal: Any, first: Tree, last_only: bool) -> None:
        self._context, self._steps = context, np.s_[:, -1:] if last_only else np.s_[:, :]
        self._goal, self._first = trees.as_tree(goal), first
        self._observed = trees.leaves(self._goal)
        self._encoded: dict[str, Array] | None = None
        check_goal(self._goal, first)

    def __call__(self, predicted: RolloutResult, actions: Array) -> Array:
        """Return a cost for each action sequence."""
        if predicted.observation is not None:
            paths, goal = trees.leaves(predicted.observation), self._observed
        else:
            paths, goal = trees.leaves(predicted.latent), self._encoded or self._encode()
        distances = []
        for key, target in goal.items():
            if key not in paths or paths[key].shape[2:] != target.shape:
                raise ProviderError("the latents of rollout() and encode() differ in their shapes")
            gaps = np.subtract(paths[key][self._steps], target, dtype=float)
            distances.append((gaps**2).reshape(len(actions), -1).sum(axis=1) / target.size)
        return sum_in_any_order(distances)

    def _encode(self) -> dict[str, Array]:
        if self._observed.keys() != trees.leaves(self._first).keys():
            raise WorldForgeError("a model of latents needs a goal that is a whole observation")
        goal = trees.mapped(
            lambda part, like: part.astype(like.dtype)[None], self._goal, self._first
        )
        encoded = self._context.forge.encode(self._context.provider, goal)
        self._encoded = trees.leaves(trees.taken(encoded, 0))
        return self._encoded


def check_goal(goal: Tree, observation: Tree) -> None:
    """Refuse a goal that is no observation, and no part of one."""
    shapes = {key: part.shape for key, part in trees.leaves(observation).items()}
    parts = trees.leaves(goal)
    given = {key: part.shape for key, part in parts.items()}
    if not given or not given.items() <= shapes.items():
        raise WorldForgeError(
            f"the goal must be like an observation, {shapes.get('', shapes)}, "
            f"not {given.get('', given)}"
        )
    if not all(np.isfinite(part).all() for part in parts.values()):
        raise WorldForgeError("the goal must be finite")
