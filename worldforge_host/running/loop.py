"""The episode loop: one policy in one environment, from its reset to its end."""

import math
import random
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from worldforge_host.core import checks
from worldforge_host.core.errors import (
    EnvironmentFailedError,
    ProviderError,
    WorldForgeError,
    describe,
)
from worldforge_host.core.json_values import JSONDict, type_name
from worldforge_host.providers.generators import preserving_rng_state
from worldforge_host.running.policies import Ask, asking_function, asking_provider
from worldforge_host.running.spaces import BadActionError, NotFiniteError, read_space
from worldforge_host.suites.scenarios import EvaluationContext
from worldforge_host.suites.videos import Camera

_MOST_STEPS = 10**9
_MOST_WRAPPERS = 100
# A trace waits in memory until its episode ends. This many steps hold Atari's longest, of 27,000.
_MOST_TRACED_STEPS = 30_000


@attrs.frozen(kw_only=True)
class EpisodeResult:
    """How an episode went. `observation` and `info` are those of its last step.

    `success` is None if no step reported any, and `actions_out_of_bounds` if no action could be.
    Where only the last step counts for `success`, `success_once` says whether any step had it.
    """

    total_reward: float
    steps: int
    terminated: bool
    truncated: bool
    success: bool | None
    success_once: bool | None = None
    policy_calls: int
    actions_out_of_bounds: int | None
    observation: Any
    info: Mapping[str, Any]

    @property
    def metrics(self) -> JSONDict:
        """The metrics of the `control` suite, for `context.outcome`."""
        metrics = {
            "success": None if self.success is None else float(self.success),
            "success_once": None if self.success_once is None else float(self.success_once),
            "return": self.total_reward,
            "steps": self.steps,
            "terminated": float(self.terminated),
            "actions_out_of_bounds": self.actions_out_of_bounds,
        }
        return {name: value for name, value in metrics.items() if value is not None}


class _Trace(NamedTuple):
    """What no call tells: each step's reward, and the steps at which the policy was asked."""

    rewards: list[float]
    asked_at: list[int]

    def add_call(self, step: int) -> None:
        if step < _MOST_TRACED_STEPS:
            self.asked_at.append(step)

    def add_reward(self, reward: float) -> None:
        if len(self.rewards) < _MOST_TRACED_STEPS:
            self.rewards.append(reward)

    def to_dict(self) -> JSONDict:
        has_asked_at_each = self.asked_at == list(range(len(self.rewards)))
        return {"rewards": self.rewards} if has_asked_at_each else self._asdict()


def run_episode(
    context: EvaluationContext,
    environment: Any,
    *,
    max_steps: int | None = None,
    chunk_steps: int | None = None,
    success: Literal["last", "any"] = "last",
    instruction: str | None = None,
    reset_options: Mapping[str, Any] | None = None,
    observe: Callable[[Any], Any] | None = None,
    policy: Callable[[Any], Any] | None = None,
) -> EpisodeResult:
    """Reset `environment` with the episode's seed, and let the provider act until it ends.

    `environment` has Gymnasium's `reset` and `step`, and `render` if videos are wanted. It is
    truncated at its own time limit or at `max_steps`, whichever is first. Of a chunk, the first
    `chunk_steps` actions are taken. `success` says which steps' `is_success` or `success` count.
    `observe` makes the policy's observation of the environment's, only when the policy is asked.
    `policy` is asked in place of the provider: it gets an observation, and returns as `act` does.

    A bad action raises `ProviderError`, and a fault of the environment `EnvironmentFailedError`.
    """
    limit = step_limit(environment, max_steps)
    most = checks.optional(checks.count_up_to(_MOST_STEPS))(chunk_steps, "chunk_steps")
    if success not in ("last", "any"):
        checks.refuse("success", "last or any", success)
    observation = _reset(environment, context.seed, reset_options)
    context.mark_start(observation)
    space = read_space(getattr(environment, "action_space", None))
    if policy is None:
        ask = asking_provider(context, space, instruction, most)
    else:
        ask = asking_function(policy, space, most)
    if observe is not None:
        ask = _observing(ask, observe)
    trace = _Trace([], [])
    try:
        result = _play(
            environment, observation, ask, limit, success == "any", context.camera, trace
        )
    finally:  # The steps before a failure may explain it.
        context.attach_data("episode_loop", trace.to_dict() | {"action_space": space.describe()})
    return result if space.has_continuous_part else attrs.evolve(result, actions_out_of_bounds=None)


def _play(
    environment: Any,
    observation: Any,
    ask: Ask,
    limit: int,
    keeps_success: bool,
    camera: Camera | None,
    trace: _Trace,
) -> EpisodeResult:
    if camera is not None:
        camera.film(environment)
    total_reward, steps, calls, out_of_bounds = 0.0, 0, 0, 0
    succeeded: bool | None = None
    is_over = succeeded_once = False
    while not is_over:
        calls += 1
        trace.add_call(steps)
        try:
            chunk = ask(observation, steps)
        except BadActionError as error:
            raise _blame(error, observation, steps) from None
        for action, is_outside in chunk:
            steps += 1
            out_of_bounds += is_outside
            try:
                observation, reward, terminated, truncated, info = environment.step(action)
                reward = float(reward.item() if hasattr(reward, "item") else reward)
                total_reward += reward
                if not math.isfinite(total_reward):
                    raise ValueError(f"the reward must be finite, not {reward}")
                trace.add_reward(reward)
                if (info or succeeded) and not (succeeded and keeps_success):
                    succeeded = _success_in(info or {}, succeeded)
                    succeeded_once = succeeded_once or bool(succeeded)
                is_over = bool(terminated or truncated) or steps >= limit
            except Exception as error:
                raise _failed(f"in step {steps}", error) from error
            if camera is not None:
                camera.film(environment, is_last=is_over)
            if is_over:
                break
    return EpisodeResult(
        total_reward=total_reward,
        steps=steps,
        terminated=bool(terminated),
        truncated=bool(truncated) or not terminated,
        success=succeeded,
        success_once=None if keeps_success or succeeded is None else succeeded_once,
        policy_calls=calls,
        actions_out_of_bounds=out_of_bounds,
        observation=observation,
        info=info or {},
    )


def step_limit(environment: Any, max_steps: int | None = None) -> int:
    """Return the most steps of an episode: by `max_steps`, and by the environment's own limit.

    That is a `TimeLimit` wrapper's, the spec's, or the one built into Atari or dm_control.
    Raises `WorldForgeError` if none of them sets a limit, as the episode might never end.
    """
    given = checks.optional(checks.count_up_to(_MOST_STEPS))(max_steps, "max_steps")
    layers = [environment]
    while len(layers) < _MOST_WRAPPERS and hasattr(getattr(layers[-1], "env", None), "step"):
        layers.append(layers[-1].env)
    limits = [getattr(layer, "_max_episode_steps", None) for layer in layers]
    if not any(limits):  # Each wrapper copies the spec when it is read, which is slow.
        limits.append(getattr(getattr(environment, "spec", None), "max_episode_steps", None))
    if not any(limits):
        limits.append(_simulators_limit(layers[-1]))
    if not (given or any(limits)):
        raise WorldForgeError("the environment has no time limit, so it needs the option max_steps")
    return int(min(filter(None, [given, *limits])))


def _simulators_limit(environment: Any) -> int | None:
    """These simulators end an episode themselves, so the figure only has to be no lower."""
    steps = math.inf
    if hasattr(environment, "ale"):
        frames = environment.ale.getInt("max_num_frames_per_episode") or math.inf
        steps = frames / np.min(getattr(environment, "_frameskip", 1))
    elif hasattr(environment, "control_timestep"):  # Shimmy passes on dm_control's attributes.
        seconds = getattr(environment, "_time_limit", math.inf)
        steps = getattr(environment, "_step_limit", seconds / environment.control_timestep() + 1)
    return math.ceil(steps) if math.isfinite(steps) else None


def _reset(environment: Any, seed: int, options: Mapping[str, Any] | None) -> Any:
    try:
        keywords = {} if options is None else {"options": dict(options)}
        # Some simulators, such as OGBench's mazes, draw their start from the global generators.
        # The policy goes on with its own draws, as it will when its calls are made again.
        with preserving_rng_state():
            random.seed(seed)
            np.random.seed(seed % 2**32)
            returned = environment.reset(seed=seed, **keywords)
        match returned:
            case (observation, Mapping() | None):
                return observation
        raise TypeError(f"reset() must return (observation, info), not {type_name(returned)}")
    except Exception as error:
        raise _failed("in reset()", error) from error


def _observing(ask: Ask, observe: Callable[[Any], Any]) -> Ask:
    def observe_and_ask(observation: Any, steps: int) -> Any:
        try:
            observed = observe(observation)
        except Exception as error:
            raise _failed(f"to give an observation after {steps} steps", error) from error
        return ask(observed, steps)

    return observe_and_ask


def _success_in(info: Mapping[str, Any], before: bool | None) -> bool | None:
    """Once any step has reported, a step that says nothing has not succeeded."""
    flag = info.get("is_success", info.get("success"))
    if flag is None:
        return None if before is None else False
    if flag not in (0, 1):
        raise ValueError(f"success must be true or false, not {flag!r}")
    return bool(flag)


def _failed(when: str, error: Exception) -> EnvironmentFailedError:
    return EnvironmentFailedError(f"the environment failed {when}: {describe(error)}")


def _blame(error: BadActionError, observation: Any, steps: int) -> Exception:
    if isinstance(error, NotFiniteError) and _holds_nan(observation):
        return EnvironmentFailedError(
            f"the observation after {steps} steps holds a NaN, and so does the action for it"
        )
    return ProviderError(f"step {steps + 1}: {error}")


def _holds_nan(observation: Any) -> bool:
    if isinstance(observation, Mapping):
        return any(map(_holds_nan, observation.values()))
    if isinstance(observation, list | tuple):
        return any(map(_holds_nan, observation))
    array = np.asarray(observation)
    return array.dtype.kind == "f" and bool(np.isnan(array).any())
