"""Where `prediction` gets its starts: from an environment, or from recorded episodes."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from worldforge_host import (
    EnvironmentFailedError,
    EvaluationContext,
    JSONDict,
    RolloutSpec,
    WorldForgeError,
)
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.branches import (
    Brancher,
    StartPolicy,
    Truth,
    past_steps,
)

if TYPE_CHECKING:
    from worldforge_suite_standard.datasets import Dataset


def model_seed(seed: int) -> int:
    """With the episode's own seed, a model could rebuild the truth instead of predicting it."""
    return int(np.random.SeedSequence([seed, 1]).generate_state(1)[0])


class EnvironmentStarts:
    """Starts that random actions or a policy lead to, each with `branches` futures."""

    def __init__(
        self,
        source: EnvironmentSource,
        reset_options: JSONDict | None,
        branches: int,
        max_start: int,
        policy: StartPolicy | None,
    ) -> None:
        self._brancher = Brancher(source, reset_options, max_start)
        self._branches, self._policy = branches, policy
        self.name, self.packages, self.close = source.name, source.packages, source.close
        self.description = (
            f"The model predicts {branches} random action sequences in {source.name}, from a start "
            f"after up to {max_start} steps of {'a policy' if policy else 'random actions'}."
        )
        self.description += source.particulars

    def count(self, steps: int) -> None:
        """An environment has no limit to its starts."""

    def draw(
        self,
        seed: int,
        spec: RolloutSpec,
        earliest: int,
        horizon: int,
        context: EvaluationContext | None = None,
    ) -> Truth:
        """Return the start of a seed. Outside an episode, random actions lead to it."""
        ask = None
        if context is not None and self._policy is not None:
            self._policy.reset(model_seed(seed))
            ask = partial(self._ask, context, self._policy, itertools.count(model_seed(seed)))
        return self._brancher.truth(seed, spec, earliest, self._branches, horizon, ask)

    def _ask(self, context: EvaluationContext, policy: StartPolicy, seeds: Any, seen: Any) -> Any:
        space = self._brancher.actions.description
        try:
            return context.forge.act(policy.target, seen, seed=next(seeds), action_space=space)
        except Exception as error:  # It is not the fault of the model that is being judged.
            raise EnvironmentFailedError(f"start_policy failed: {error}") from None


class RecordedStarts:
    """Windows of a data set, each with the one future that was recorded."""

    def __init__(self, data: "Dataset") -> None:
        self._data = data
        self.name, self.packages, self.close = data.name, data.packages, data.close
        self.description = f"The model predicts a window of a recorded episode. {data.description}"

    def count(self, steps: int) -> int:
        """Count the windows of `steps` actions."""
        return self._data.window_count(steps)

    def draw(
        self,
        seed: int,
        spec: RolloutSpec,
        earliest: int,
        horizon: int,
        context: EvaluationContext | None = None,
    ) -> Truth:
        """Return the window of a seed. It has `earliest` steps before its start."""
        first, stride = earliest - past_steps(spec), spec.stride
        window = self._data.window(earliest + horizon * stride, seed)
        observations = trees.as_tree(window.observations)
        if not trees.leaves(observations):
            raise WorldForgeError(f"{self.name} has no observations of numbers")
        return Truth(
            history=trees.taken(observations, np.s_[first : earliest + 1 : stride]),
            past_actions=window.actions[first:earliest],
            actions=window.actions[None, earliest:],
            futures=trees.taken(observations, np.s_[None, earliest + stride :: stride]),
            origin={"dataset_episode": window.episode, "step": window.start + earliest},
            instruction=window.instruction,
        )
