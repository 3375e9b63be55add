"""The truth that a prediction is held against: a start, and what followed from it.

An environment has no way to save its state. So each branch resets it with the same seed, replays
the actions that led to the start, and checks that it arrived at the same observations.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import EnvironmentFailedError, JSONDict, RolloutSpec, WorldForgeError
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.actions import Actions
from worldforge_suite_standard.world_models.trees import Array, Tree
from worldforge_suite_standard.wrappers import WholeEpisodes

_TRIES = 8

# From the environment's observation to one action, or a chunk of them.
Policy = Callable[[Any], Any]


class Truth(NamedTuple):
    """`history` is (context, ...), `actions` (K, H * stride, ...) and `futures` (K, H, ...).

    `origin` says where the start lies. `rewards` is (K, H), each the sum over a stride, and
    `reward_fault` says why they cannot serve as the truth.
    """

    history: Tree
    past_actions: Array
    actions: Array
    futures: Tree
    origin: JSONDict
    instruction: str | None = None
    rewards: Array | None = None
    reward_fault: str | None = None


def past_steps(spec: RolloutSpec) -> int:
    """Count the environment steps from the first observation of a model's context to the last."""
    return (spec.context - 1) * spec.stride


class _Path(NamedTuple):
    """An episode's beginning. It has one observation more than it has actions."""

    observations: list[Tree]
    actions: list[Array]


class _Branch(NamedTuple):
    """The observation and the reward after each action."""

    observations: list[Tree]
    rewards: list[float]
    reward_fault: str | None


class Brancher:
    """Runs several action sequences from one start, which lies up to `max_start` steps in."""

    def __init__(
        self, source: EnvironmentSource, reset_options: JSONDict | None, max_start: int
    ) -> None:
        self._source, self._max_start = source, max_start
        self._reset_keywords = {} if reset_options is None else {"options": reset_options}
        self.actions = Actions(source.get().action_space)

    def truth(
        self,
        seed: int,
        spec: RolloutSpec,
        earliest: int,
        count: int,
        horizon: int,
        policy: Policy | None = None,
    ) -> Truth:
        """Return `count` branches of `horizon` predicted steps, or as many steps as all last.

        The start lies at least `earliest` steps into the episode.
        """
        for_lead, for_start, for_branches = np.random.default_rng(seed).spawn(3)
        steps = horizon * spec.stride
        choose = policy or (lambda _: self.actions.draw(for_lead))
        lead = self._lead(seed, choose, max(self._max_start, earliest))
        if len(lead.actions) < earliest:
            raise EnvironmentFailedError(
                f"the episode ended within the {earliest} steps that the context needs"
            )
        start = max(int(for_start.integers(len(lead.actions), endpoint=True)), earliest)
        for tries_left in reversed(range(_TRIES)):
            sequences = self.actions.sequences(count, steps, for_branches)
            branches = [self._branch(seed, lead, start, sequence) for sequence in sequences]
            paths = [branch.observations for branch in branches]
            shortest = min(map(len, paths))
            if shortest == steps or not tries_left:
                break
            # What follows an episode's end is not defined. So begin earlier.
            start = max(start - (steps - shortest), earliest) if tries_left > 2 else earliest
        if (lasting := shortest - shortest % spec.stride) == 0:
            raise EnvironmentFailedError(f"the episode ended within a stride of {spec.stride}")
        again = self._branch(seed, lead, start, sequences[0])
        self._require_same(paths[0], again.observations, start + 1)
        first = start - past_steps(spec)
        past = lead.actions[first:start]
        history = trees.stacked(lead.observations[first : start + 1 : spec.stride])
        futures = [trees.stacked(path[spec.stride - 1 : lasting : spec.stride]) for path in paths]
        # All that any model of the run may see, so that a start fails for all or for none.
        seen = [*lead.observations[start - earliest : start + 1], *futures]
        if not all(np.isfinite(leaf).all() for one in seen for leaf in trees.leaves(one).values()):
            raise EnvironmentFailedError("an observation holds a NaN or an infinity")
        rewards = np.array([branch.rewards[:lasting] for branch in branches])
        return Truth(
            history=history,
            past_actions=np.array(past, self.actions.dtype).reshape(-1, *self.actions.shape),
            actions=sequences[:, :lasting],
            futures=trees.stacked(futures),
            origin={"step": start},
            rewards=rewards.reshape(count, -1, spec.stride).sum(axis=2),
            reward_fault=next(filter(None, (branch.reward_fault for branch in branches)), None),
        )

    def _lead(self, seed: int, choose: Policy, steps: int) -> _Path:
        """Run an episode for `steps` steps, or until just before it ends."""
        with self._source.repeatable_episode(seed) as environment:
            with _blaming_the_environment():
                observation, _ = environment.reset(seed=seed, **self._reset_keywords)
            path, waiting = _Path([trees.as_tree(observation)], []), list[Array]()
            while len(path.actions) < steps:
                waiting = waiting or self._chunk(choose(observation))
                action = waiting.pop(0)
                with _blaming_the_environment():
                    observation, _, *ends, _ = environment.step(
                        self.actions.for_environment(action)
                    )
                if any(ends):
                    break
                path.observations.append(trees.as_tree(observation))
                path.actions.append(action)
        return path

    def _chunk(self, answer: Any) -> list[Array]:
        shape = self.actions.shape
        if isinstance(answer, tuple) and not (shape and all(map(np.isscalar, answer))):
            raise WorldForgeError(
                "start_policy returned a tuple. Return only the action, or a list for a chunk"
            )
        array = np.asarray(answer)
        chunk = array[None] if array.shape == shape else array
        kinds = "fiu" if self.actions.dtype.kind == "f" else "iub"
        is_of_form = chunk.ndim and chunk.size and chunk.shape[1:] == shape
        if not (is_of_form and chunk.dtype.kind in kinds and np.isfinite(chunk).all()):
            raise WorldForgeError(
                f"start_policy must return finite {self.actions.dtype} with the shape {shape}, or "
                f"a chunk of those, not {array.dtype} with the shape {array.shape}"
            )
        return list(chunk.astype(self.actions.dtype))

    def _branch(self, seed: int, lead: _Path, start: int, sequence: Array) -> _Branch:
        """Take the actions of `sequence` from the start, until the episode ends."""
        as_action, observations, rewards = self.actions.for_environment, [], []
        with self._source.repeatable_episode(seed) as environment, _blaming_the_environment():
            observation, _ = environment.reset(seed=seed, **self._reset_keywords)
            for action in lead.actions[:start]:
                observation = environment.step(as_action(action))[0]
            arrived = trees.as_tree(observation)
            for action in sequence:
                observation, reward, *ends, _ = environment.step(as_action(action))
                observations.append(trees.as_tree(observation))
                rewards.append(_as_reward(reward))
                if any(ends):
                    break
        self._require_same([lead.observations[start]], [arrived], start)
        return _Branch(observations, rewards, _reward_fault(environment, rewards))

    def _require_same(self, first: list[Tree], again: list[Tree], first_step: int) -> None:
        for step, pair in enumerate(zip(first, again, strict=False), first_step):
            if not trees.are_equal(*pair):
                raise EnvironmentFailedError(
                    f"{self._source.name} does not repeat: the same seed and actions gave another "
                    f"observation after {step} steps, so no two action sequences can share a "
                    "start. Draw all that is random from the seed of reset(), or record episodes "
                    "and use --dataset"
                )


class StartPolicy:
    """The user's policy that leads to the starts: a function, or a class with `act`."""

    def __init__(self, loaded: Any) -> None:
        self.target = loaded() if inspect.isclass(loaded) else loaded
        if not callable(getattr(self.target, "act", self.target)):
            raise WorldForgeError("start_policy must be a function, or a class with act()")
        owner = inspect.getmodule(loaded) if inspect.isfunction(loaded) else self.target
        self._reset = getattr(loaded if owner is None else owner, "reset", None)

    def reset(self, seed: int) -> None:
        """Let the policy forget the last episode, if it has a `reset`."""
        if callable(self._reset):
            takes_seed = "seed" in inspect.signature(self._reset).parameters
            self._reset(**{"seed": seed} if takes_seed else {})


def _as_reward(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError, RuntimeError):
        return np.nan


def _reward_fault(environment: Any, rewards: list[float]) -> str | None:
    """The fault is not raised here, because it matters only to a model that predicts rewards."""
    if not np.isfinite(rewards).all():
        return "a reward of the environment is not one finite number"
    try:
        if isinstance(environment, WholeEpisodes):
            environment.require_clear_rewards()
    except EnvironmentFailedError as error:
        return str(error)
    return None


@contextmanager
def _blaming_the_environment() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise EnvironmentFailedError(f"the environment failed: {reason}") from error
