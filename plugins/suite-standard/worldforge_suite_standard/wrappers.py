"""Gets the task's own return, over whole episodes, from an environment wrapped for training.

The host watches what the task inside the wrappers does, so unknown wrappers are covered too.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from worldforge_host import EnvironmentFailedError, WorldForgeError

# By name, as CleanRL and many users have copies of Stable-Baselines3's classes.
_RECORDERS = {"RecordEpisodeStatistics", "Monitor"}
_FOR_TRAINING = {"NormalizeReward", "TransformReward", "ClipRewardEnv", "EpisodicLifeEnv"}
_ADDED_BY_MAKE = {"PassiveEnvChecker", "OrderEnforcing", "TimeLimit"}
_MOST_LAYERS = 100


def layers_of(environment: Any) -> list[Any]:
    """Return the wrappers from the outermost inwards, and last the environment in them."""
    layers = [environment]
    while hasattr(inner := getattr(layers[-1], "env", None), "step") and len(layers) < _MOST_LAYERS:
        layers.append(inner)
    return layers


def refuse_unfit_wrappers(environment: Any) -> None:
    """Raise `ValueError` for a wrapper under which the task's own figure cannot be had."""
    for layer in layers_of(environment):
        name = type(layer).__name__
        is_learning = getattr(layer, "update_running_mean", False)
        if _is_any(layer, {"NormalizeObservation"}) and is_learning:
            raise ValueError(
                f"{name} still updates its statistics, so the policy would not see what it was "
                f"trained on. On the line after `env = {name}(env)`, load the saved `env.obs_rms` "
                "and write `env.update_running_mean = False`"
            )
        ends_with_a_life = getattr(layer, "terminal_on_life_loss", False)
        if _is_any(layer, {"AtariPreprocessing"}) and ends_with_a_life:
            raise ValueError(
                f"{name} ends the game at the first lost life. Write "
                f"`env = {name}(env, terminal_on_life_loss=False)`"
            )


@contextmanager
def refusing_running_statistics(environment: Any) -> Iterator[None]:
    """Raise `WorldForgeError` if a wrapper learns from the observation of the block's reset."""
    before = _running_counts(environment)
    yield
    for (wrapper, name), _ in before.items() - _running_counts(environment).items():
        raise WorldForgeError(
            f"{wrapper} still updates its statistics, so the policy would not see what it was "
            f"trained on. Load the saved `env.{name}`, and freeze it, as with "
            f"`env.{name}.update = lambda *_: None`"
        )


def _running_counts(environment: Any) -> dict[tuple[str, str], float]:
    """Return how many samples each running mean and variance has seen, by wrapper and attribute."""
    return {
        (type(layer).__name__, name): float(np.sum(value.count))
        for layer in layers_of(environment)[:-1]
        if not _is_any(layer, _FOR_TRAINING)
        for name, value in getattr(layer, "__dict__", {}).items()
        if getattr(value, "__dict__", {}).keys() >= {"mean", "var", "count"}
    }


@contextmanager
def whole_episodes(environment: Any) -> Iterator[Any]:
    """Yield the environment with the task's own rewards and ends. It is left as it was found."""
    layers = layers_of(environment)
    task, game = _task_and_game(layers)
    if all(type(layer).__name__ in _ADDED_BY_MAKE for layer in layers[:game]):
        yield environment
        return
    with ExitStack() as stack:
        task_tap, game_tap = (stack.enter_context(_tapped(layers[at])) for at in (task, game))
        training = [
            (stack.enter_context(_tapped(layer)), stack.enter_context(_tapped(layer.env)))
            for layer in layers[:task]
            if _is_any(layer, _FOR_TRAINING)
        ]
        yield WholeEpisodes(layers[:game], task_tap, game_tap, training)


def _task_and_game(layers: list[Any]) -> tuple[int, int]:
    """Return the depth of the layer whose rewards count, and of the one whose end counts."""
    import gymnasium

    def depths(names: set[str]) -> list[int]:
        return [depth for depth, layer in enumerate(layers[:-1]) if _is_any(layer, names)]

    wrappers = [depth for depth, layer in enumerate(layers) if isinstance(layer, gymnasium.Wrapper)]
    # What an adapter holds may have another interface, so look only inside the first wrappers.
    game = wrappers[0] if wrappers else 0
    while game in wrappers and game + 1 < len(layers):
        game += 1
    # `gymnasium.make` puts its first wrappers around the task that the id stands for.
    marks = depths(_RECORDERS)[-1:] or depths({"PassiveEnvChecker", "OrderEnforcing"})[:1]
    task = max([marks[0] if marks else game, *(depth + 1 for depth in depths(_FOR_TRAINING))])
    return task, max(task, game)


def _is_any(layer: Any, names: set[str]) -> bool:
    return any(kind.__name__ in names for kind in type(layer).__mro__)


class _WouldRestart(BaseException):
    """Stops a reset before it reaches the game. No wrapper's `except Exception` catches it."""


class _Tap:
    """Stands in for one layer's `step` and `reset`, and notes what passes."""

    def __init__(self, layer: Any) -> None:
        self.layer, self._step, self._reset = layer, layer.step, layer.reset
        self.reward, self.total, self.steps, self.ends = 0.0, 0.0, 0, (False, False)
        self.was_reset = self.is_playing = self.has_restarted = self.refuses_reset = False

    def step(self, *arguments: Any, **keywords: Any) -> Any:
        returned = self._step(*arguments, **keywords)
        self.total += _number(returned[1])
        if not self.has_restarted:
            self.reward += _number(returned[1])
            self.steps += 1
            self.ends = bool(returned[2]), bool(returned[3])
        return returned

    def reset(self, *arguments: Any, **keywords: Any) -> Any:
        if self.refuses_reset:
            raise _WouldRestart
        self.was_reset, self.has_restarted = True, self.is_playing
        if not self.is_playing:
            self.reward, self.ends = 0.0, (False, False)
        return self._reset(*arguments, **keywords)


@contextmanager
def _tapped(layer: Any) -> Iterator[_Tap]:
    own = vars(layer)
    before = {name: own[name] for name in ("step", "reset") if name in own}
    tap = _Tap(layer)
    own.update(step=tap.step, reset=tap.reset)
    try:
        yield tap
    finally:
        del own["step"], own["reset"]
        own.update(before)


class WholeEpisodes:
    """One episode of a wrapped environment, with the wrappers' observations and actions."""

    def __init__(
        self, wrappers: list[Any], task: _Tap, game: _Tap, training: list[tuple[_Tap, _Tap]]
    ) -> None:
        """`training` has a tap outside and a tap inside each wrapper that only serves training."""
        self.env, self._wrappers, self._task, self._game = wrappers[0], wrappers, task, game
        self._training = training
        self._has_recorder = _is_any(task.layer, _RECORDERS)
        self._own_return = self._wrapped_return = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, **keywords: Any) -> Any:
        """Begin a new game. What a wrapper's opening steps earn counts in the first step."""
        with refusing_running_statistics(self.env):
            returned = self.env.reset(**keywords)
        if not self._game.was_reset:
            raise RuntimeError(
                f"{self._suspects()} went on with the last game. Give a function that makes the "
                "environment, and leave out reuse_env"
            )
        self._task.is_playing = self._game.is_playing = True
        self._wrapped_return += self._task.reward  # A wrapper cannot report what a reset earns.
        return returned

    def step(self, action: Any) -> tuple[Any, float, Any, Any, Any]:
        """Take a step, and go on to the next life if a wrapper ends only this one."""
        task = self._task
        explained = self._added_for_training()
        observation, wrapped, terminated, truncated, info = self.env.step(action)
        self._wrapped_return -= self._added_for_training() - explained
        if task.has_restarted:  # A wrapper has already begun the next episode.
            terminated, truncated = task.ends[0], not task.ends[0]
        elif terminated and not truncated and not any(self._game.ends):
            try:
                observation, terminated = self._next_life(), False
            except _WouldRestart:
                self._require_task_over(info)
        # A wrapper that never steps the task, such as a learned model, has the only rewards.
        reward, task.reward = task.reward if task.steps else _number(wrapped), 0.0
        self._own_return += reward
        self._wrapped_return += _number(wrapped)
        return observation, reward, terminated, truncated, info

    def require_clear_rewards(self) -> None:
        """Refuse rewards that an unknown wrapper changed, unless a recorder marks the task."""
        if not (self._has_recorder or np.isclose(self._own_return, self._wrapped_return)):
            raise EnvironmentFailedError(
                f"{self._suspects()} changes the return from {self._own_return:g} to "
                f"{self._wrapped_return:g}, and either could be the task's. Add "
                "`env = gymnasium.wrappers.RecordEpisodeStatistics(env)` before that wrapper if it "
                "only serves training, or after it if it is part of the task. Clip or normalise "
                "rewards only after that line"
            )

    def _added_for_training(self) -> float:
        return sum(outside.total - inside.total for outside, inside in self._training)

    def _next_life(self) -> Any:
        self._game.refuses_reset, self._task.is_playing = True, False
        earned, ends = self._task.reward, self._task.ends
        self._task.reward = 0.0
        try:
            return self.env.reset()[0]
        except _WouldRestart:
            self._task.ends = ends
            raise
        finally:
            self._game.refuses_reset, self._task.is_playing = False, True
            self._wrapped_return += self._task.reward
            self._task.reward += earned

    def _require_task_over(self, info: Any) -> None:
        """A wrapper may end an episode, as on success, unless the task shows that it goes on."""
        has_lives = isinstance(info, Mapping) and bool(info.get("lives"))
        if not any(self._task.ends) and (self._has_recorder or has_lives):
            raise RuntimeError(
                f"{self._suspects()} ended the episode before the task was over. Leave the wrapper "
                "out. If it is part of the task, put the only recorder after it: "
                "`env = gymnasium.wrappers.RecordEpisodeStatistics(env)`"
            )

    def _suspects(self) -> str:
        kinds = [type(wrapper) for wrapper in self._wrappers]
        own = [kind for kind in kinds if not kind.__module__.startswith("gymnasium.")]
        return " or ".join(kind.__name__ for kind in own or kinds)


def _number(reward: Any) -> float:
    return float(reward.item() if hasattr(reward, "item") else reward)
