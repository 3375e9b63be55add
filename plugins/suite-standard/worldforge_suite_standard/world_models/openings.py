"""Where `imagined` gets the real beginning of an episode: an environment, or a recording."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from worldforge_host import JSONDict, RolloutSpec, WorldForgeError, describe_space, step_limit
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.faults import blaming_the_source
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.actions import Actions, space_of_recorded
from worldforge_suite_standard.world_models.branches import past_steps
from worldforge_suite_standard.world_models.trees import Array

if TYPE_CHECKING:
    from worldforge_suite_standard.datasets import Dataset


class Opening(NamedTuple):
    """A model's first context, and the actions within it. The policy starts at its last step.

    `spaces` describes the observation space, by the keys of the observation's arrays.
    """

    observations: list[Any]
    past_actions: Array
    action_space: Any
    max_steps: int
    spaces: dict[str, JSONDict]
    instruction: str | None = None


class EnvironmentOpenings:
    """The starts that `control` plays. The first observation fills the context, with no actions."""

    count = None

    def __init__(
        self, source: EnvironmentSource, reset_options: JSONDict | None, max_steps: int | None
    ) -> None:
        environment, self._source = source.get(), source
        self._keywords = {} if reset_options is None else {"options": reset_options}
        self._space, self._max_steps = environment.action_space, step_limit(environment, max_steps)
        self._idle = Actions(self._space).idle()
        self._parts = dict(_parts(describe_space(getattr(environment, "observation_space", None))))
        self.name, self.packages, self.close = source.name, source.packages, source.close
        self.description = (
            f"The policy acts in a world model for at most {self._max_steps} steps, from a start "
            f"of {source.name}.{source.particulars}"
        )

    def draw(self, seed: int, spec: RolloutSpec) -> Opening:
        """Reset the environment with an episode's seed."""
        with blaming_the_source(), self._source.start(seed, self._keywords) as observation:
            first = trees.shaped_like(observation, _finite(trees.as_tree(observation)))
        idle = np.repeat(self._idle[None], past_steps(spec), axis=0)
        return Opening([first] * spec.context, idle, self._space, self._max_steps, self._parts)


class RecordedOpenings:
    """The first steps of each recorded episode. By default, the policy gets as many as are left."""

    def __init__(self, data: "Dataset", max_steps: int | None) -> None:
        self._data, self._max_steps, self.count = data, max_steps, len(data)
        self.name, self.packages, self.close = data.name, data.packages, data.close
        self.description = (
            f"The policy acts in a world model, from a recorded episode's start. {data.description}"
        )

    def draw(self, seed: int, spec: RolloutSpec) -> Opening:
        """Read the beginning of the episode that a seed stands for."""
        episode, start = self._data[seed % self.count], past_steps(spec)
        with blaming_the_source():
            if episode.steps <= start:
                raise WorldForgeError(
                    f"episode {episode.number} has {episode.steps} steps, and the model's context "
                    f"takes {start}. Leave it out with the option dataset_episodes"
                )
            observations = [episode.observation(step) for step in range(0, start + 1, spec.stride)]
            actions, instruction = episode.actions(0, start + 1), episode.instruction(start)
        space, steps = space_of_recorded(actions), self._max_steps or episode.steps - start
        past_actions = actions[:start].astype(space.dtype)
        return Opening(observations, past_actions, space, steps, {}, instruction)


def _finite(tree: trees.Tree) -> trees.Tree:
    if not all(np.isfinite(array).all() for array in trees.leaves(tree).values()):
        raise WorldForgeError("the first observation holds a NaN or an infinity")
    return tree


def _parts(space: JSONDict, path: str = "") -> Iterator[tuple[str, JSONDict]]:
    if not (parts := space.get("spaces")):
        yield path, space
        return
    for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        yield from _parts(part, f"{path}.{key}" if path else str(key))
