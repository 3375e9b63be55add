"""A world model behind the interface of an environment."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import (
    EnvironmentFailedError,
    EvaluationContext,
    JSONDict,
    ProviderError,
    RolloutResult,
    WorldForgeError,
)
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.frames import frame_of
from worldforge_suite_standard.world_models.openings import Opening
from worldforge_suite_standard.world_models.scoring import require_pixel_values
from worldforge_suite_standard.world_models.starts import model_seed
from worldforge_suite_standard.world_models.trees import Array, Tree

# A rollout has run away at so many times a space's bound or, without one, the start's values.
_PAST_A_BOUND, _PAST_THE_START = 10, 1000
_VERDICT_KEYS = {"reward", "success", "terminated"}


class _Step(NamedTuple):
    """One predicted step. `reward` and `terminated` are the model's own."""

    observation: Tree
    is_sound: bool
    reward: float | None
    terminated: bool


class ImaginedEnvironment:
    """One episode in a world model. `foresee` must have been told of each action that it gets.

    The observation moves on once in `stride` actions, and the rewards of all of those come then.
    A model of latents cannot go on from its own prediction, so it is asked from the start anew.
    """

    def __init__(
        self,
        context: EvaluationContext,
        opening: Opening,
        judge: Callable[..., Any] | None,
        draw: Callable[..., Any] | None,
        max_value: float | None,
    ) -> None:
        self.action_space = opening.action_space
        self.has_diverged, self.has_rewards = False, judge is None
        self.model, self.instruction = str(context.simulator), opening.instruction
        self._judge, self._draw, self._steps_left = judge, draw, opening.max_steps
        self.stride = context.forge.rollout_spec(self.model).stride
        self.seed = model_seed(context.seed)
        self.history = deque(map(trees.as_tree, opening.observations), len(opening.observations))
        self.past_actions = deque(opening.past_actions, len(opening.past_actions))
        self._waiting: list[Any] = []
        self._foreseen = deque[_Step]()

        latent = self._first_latent(context)
        self.is_latent, self._taken = latent is not None, list[Any]()
        self._first = self._observation = latent if self.is_latent else opening.observations[-1]
        self.like = trees.as_tree(self._first)
        self.spaces = {} if self.is_latent else opening.spaces
        self.limits = {
            key: max_value or _limit(start, self.spaces.get(key, {}))
            for key, start in trees.leaves(self.like).items()
        }

    @property
    def is_at_start(self) -> bool:
        """Whether its observation is still the real one."""
        return self._observation is self._first

    def reset(self, *, seed: int) -> tuple[Any, JSONDict]:
        """Return the real start."""
        return self._first, {}

    def plan(self, chunk: Sequence[Any]) -> list[Any]:
        """Return the actions to predict for, in whole strides. The last is filled up at the end."""
        actions = [*self._waiting, *chunk]
        if len(chunk) == self._steps_left:
            actions += actions[-1:] * (-len(actions) % self.stride)
        whole = actions[: len(actions) - len(actions) % self.stride]
        return whole and [*self._taken, *whole]

    def expect(self, steps: Sequence[_Step]) -> None:
        """Take the prediction for the actions of `plan`."""
        self._foreseen.extend(steps[len(self._taken) // self.stride :])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, JSONDict]:
        """Take an action, as Gymnasium's `step` does. A rollout that diverges is truncated."""
        self._steps_left -= 1
        self._waiting.append(action)
        if len(self._waiting) < self.stride and self._steps_left:
            return self._observation, 0.0, False, False, {}

        actions, self._waiting, predicted = self._waiting, [], self._foreseen.popleft()
        if predicted.is_sound:
            before = self._observation
            self._observation = trees.shaped_like(self._first, predicted.observation)
            reward, terminated, info = self._judged(before, actions, predicted)
            if math.isfinite(reward):
                self._remember(actions, predicted.observation)
                return self._observation, reward, terminated, False, info
        self.has_diverged = True
        return self._observation, 0.0, False, True, {}

    def render(self) -> Array:
        """Draw the observation, under a line that says whose imagination it is."""
        shown = self._draw(self._observation) if self._draw else self._observation
        return frame_of(trees.as_tree(shown), f"imagined by {self.model}")

    def _remember(self, actions: list[Any], observation: Tree) -> None:
        if self.is_latent:  # It keeps its seed too, or it would draw another past.
            self._taken += actions
        else:
            self.history.append(observation)
            self.past_actions.extend(actions)
            self.seed = (self.seed + 1) % 2**32

    def _judged(self, before: Any, actions: list[Any], own: _Step) -> tuple[float, bool, JSONDict]:
        if self._judge is None:
            if own.reward is None:
                raise WorldForgeError(
                    f"the world model {self.model!r} predicts no reward. Give a function "
                    "judge(observation, action, next_observation) as the option imagined.judge"
                )
            return own.reward * len(actions) / self.stride, own.terminated, {}

        reward, terminated, info = 0.0, False, JSONDict()
        for action in actions:
            earned, ends, info = _read_verdict(self._judge(before, action, self._observation))
            if earned is not None:
                reward, self.has_rewards = reward + earned, True
            terminated = terminated or ends
        return reward, terminated, info

    def _first_latent(self, context: EvaluationContext) -> Tree | None:
        """Return the start's latent, if a trial shows that the model predicts nothing else."""
        forge, history = context.forge, trees.stacked(self.history)
        if "encode" not in forge.provider_operations(self.model):
            return None
        space = self.action_space
        idle = np.zeros((1, self.stride, *space.shape), space.dtype)
        past = np.array(self.past_actions, space.dtype).reshape(-1, *space.shape)
        named: JSONDict = {"past_actions": past, "instruction": self.instruction, "seed": self.seed}
        try:
            if forge.rollout(self.model, history, idle, **named).observation is not None:
                return None
            return trees.taken(forge.encode(self.model, history), -1)
        except Exception as error:  # It is no fault of the policy that is being judged.
            raise EnvironmentFailedError(f"the world model failed: {error}") from None


def foresee(
    environments: Sequence[ImaginedEnvironment],
    chunks: Sequence[Sequence[Any]],
    predict: Callable[[Sequence[int], JSONDict], RolloutResult],
) -> None:
    """Predict the coming steps of a wave, with one call for all chunks of one length."""
    plans, by_length = list(map(ImaginedEnvironment.plan, environments, chunks)), defaultdict(list)
    for row, plan in enumerate(plans):
        by_length[len(plan)].append(row)
    for rows in (rows for length, rows in by_length.items() if length):
        group = [environments[row] for row in rows]
        predicted = predict(rows, _request(group, [plans[row] for row in rows]))
        for environment, steps in zip(group, _steps_in(predicted, group), strict=True):
            environment.expect(steps)


def _read_verdict(verdict: Any) -> tuple[float | None, bool, JSONDict]:
    """Return a judge's answer as a step's reward, if it has one, its end and its `info`."""
    if isinstance(verdict, float):  # The usual answer, at every step of every episode.
        return verdict, False, {}
    parts = verdict if isinstance(verdict, Mapping) else {"reward": verdict}
    if not parts or parts.keys() - _VERDICT_KEYS:
        raise WorldForgeError(
            f"a judge's dict has the keys reward, success or terminated, not {list(parts)}"
        )
    # As a boolean, a probability of 0.01 would end every episode.
    if (ends := parts.get("terminated") or False) not in (0, 1):
        raise WorldForgeError(f"a judge's terminated must be true or false, not {ends!r}")
    reward = _as_number(parts["reward"]) if "reward" in parts else None
    return reward, bool(ends), {"success": parts["success"]} if "success" in parts else {}


def _as_number(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError, RuntimeError):
        raise WorldForgeError(
            f"a judge's reward must be one number, not {reward!r:.60}. To say more, return a dict "
            "with reward, success and terminated"
        ) from None


def _request(group: Sequence[ImaginedEnvironment], plans: list[list[Any]]) -> JSONDict:
    space, count = group[0].action_space, len(group)
    seen = trees.stacked([observation for one in group for observation in one.history])
    past = np.array([action for one in group for action in one.past_actions], space.dtype)
    return {
        "observations": trees.mapped(lambda rows: rows.reshape(count, -1, *rows.shape[1:]), seen),
        "actions": np.array(plans, space.dtype)[:, None],
        "past_actions": past.reshape(count, len(group[0].past_actions), *space.shape),
        "instruction": [one.instruction for one in group],
        "seed": [one.seed for one in group],
    }


def _steps_in(predicted: RolloutResult, group: Sequence[ImaginedEnvironment]) -> list[list[_Step]]:
    """Split a prediction of the shape (starts, 1, steps, ...) into each episode's steps."""
    first = group[0]
    if (paths := predicted.latent if first.is_latent else predicted.observation) is None:
        raise EnvironmentFailedError(
            f"the world model {first.model!r} predicts only latents, so it needs "
            "encode(observations) to give the policy its first one"
        )
    paths, sound = trees.taken(paths, np.s_[:, 0]), np.array(True)
    if first.is_at_start and not first.is_latent:  # Later, a rollout may well fade to black.
        _require_the_scale_of_images(trees.taken(paths, (0, 0)), first)
    for key, values in trees.leaves(paths).items():
        largest = np.abs(values).reshape(*values.shape[:2], -1).max(axis=-1)
        sound = sound & (largest <= np.array([[one.limits[key]] for one in group]))
        if (space := first.spaces.get(key, {})).get("type") in ("Discrete", "MultiDiscrete"):
            # A policy's table has no row for such a state, or would take -1 for its last.
            exists = (values.round() >= space["low"]) & (values.round() <= space["high"])
            sound = sound & exists.reshape(*values.shape[:2], -1).all(axis=-1)
    rewards, ends = (
        np.full(sound.shape, default) if own is None else own[:, 0]
        for own, default in ((predicted.reward, None), (predicted.terminated, False))
    )
    observations = trees.rows(trees.mapped(_as_observed, paths, first.like))
    columns = (column.ravel().tolist() for column in (sound, rewards, ends))
    steps, length = list(map(_Step, observations, *columns)), sound.shape[1]
    return [steps[start : start + length] for start in range(0, len(steps), length)]


def _require_the_scale_of_images(predicted: Tree, environment: ImaginedEnvironment) -> None:
    """Rounded to uint8, floats from 0 to 1 would show the policy a black frame."""
    try:
        for key, real in trees.leaves(environment.like).items():
            if trees.is_image(real):
                require_pixel_values(trees.leaves(predicted)[key], real)
    except ProviderError as error:
        raise EnvironmentFailedError(
            f"the world model {environment.model!r} failed: {error}"
        ) from None


def _as_observed(paths: Array, like: Array) -> Array:
    """Return a row for each step, in the type of a real observation, such as uint8 for pixels."""
    with np.errstate(over="ignore", invalid="ignore"):  # What has diverged is never shown.
        if like.dtype.kind != "f" and paths.dtype != like.dtype:
            ends = np.iinfo("uint8" if like.dtype == bool else like.dtype)
            paths = paths.astype(float).round().clip(ends.min, ends.max)
        rows = paths.astype(like.dtype).reshape(-1, *paths.shape[2:])
    rows.flags.writeable = False  # The judge sees the arrays from which the model goes on.
    return rows


def _limit(start: Array, space: JSONDict) -> float:
    bound = float(np.abs(np.array([space.get("low"), space.get("high")], float)).max())
    largest = max(1.0, float(np.abs(start).max(initial=0)))
    # An open end is NaN here. Some spaces write the largest float for it.
    return _PAST_A_BOUND * max(bound, largest) if bound < 1e30 else _PAST_THE_START * largest
