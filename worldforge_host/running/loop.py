"""The episode loop: one policy in a wave of environments, each from its reset to its end."""

import math
import random
from array import array
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, Literal

import attrs
import numpy as np

from worldforge_host.core import checks
from worldforge_host.core.copies import copy_of
from worldforge_host.core.errors import (
    CannotRunError,
    EnvironmentFailedError,
    ProviderError,
    describe,
)
from worldforge_host.core.json_values import JSONDict, type_name
from worldforge_host.portable.generators import OwnRandomState, preserving_rng_state
from worldforge_host.portable.process import exiting_forks
from worldforge_host.running.factors import Factor, Task, unchanged
from worldforge_host.running.foresight import Foresee, rollout_for
from worldforge_host.running.perturbing import Rehearsed, factor_for
from worldforge_host.running.policies import PolicyCaller, Slot, caller_for
from worldforge_host.running.simulators import (
    checked_steps,
    drawing_in_own_context,
    refuse_shared,
    step_limit,
)
from worldforge_host.running.spaces import BadActionError, Checked, NotFiniteError, read_space
from worldforge_host.running.steps import StepLog
from worldforge_host.running.wrapping import wrapped
from worldforge_host.suites.scenarios import EvaluationContext

_random_state_of = attrgetter("random_state")


@attrs.frozen(kw_only=True)
class EpisodeResult:
    """How an episode went. `observation` and `info` are those of its last step.

    `success` is None if no step reported any, and `actions_out_of_bounds` if no action could be.
    Where only the last step counts for `success`, `success_once` says whether any step had it.
    `asked_at` has the steps before which the policy was asked.
    """

    total_reward: float
    steps: int
    terminated: bool
    truncated: bool
    success: bool | None
    success_once: bool | None = None
    asked_at: Sequence[int]
    actions_out_of_bounds: int | None
    observation: Any
    info: Mapping[str, Any]

    @property
    def policy_calls(self) -> int:
        """How often the policy was asked."""
        return len(self.asked_at)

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
    watch: Callable[[Any], object] | None = None,
    foresee: Foresee | None = None,
) -> EpisodeResult:
    """Reset `environment` with the episode's seed, and let the provider act until it ends.

    `environment` has Gymnasium's `reset` and `step`, and `render` if videos are wanted. It is
    truncated at its own time limit or at `max_steps`, whichever is first. Of a chunk, the first
    `chunk_steps` actions are taken. `success` says which steps' `is_success` or `success` count.
    `observe` makes the policy's observation of the environment's, only when the policy is asked.
    `policy` is asked in place of the provider: it gets an observation, and returns as `act` does.
    `watch` gets every observation as the policy would, for a `policy` that keeps a history.
    `foresee` is called before any steps are taken, with the wave's environments, the actions that
    each is about to get, and a function that asks `context.simulator` what they lead to.

    Under `--num-envs`, this waits for the other episodes of the wave, and all play side by side.
    A bad action raises `ProviderError`, and a fault of the environment `EnvironmentFailedError`.
    """
    limit = step_limit(environment, max_steps)
    most = checked_steps(chunk_steps, "chunk_steps")
    if success not in ("last", "any"):
        checks.refuse("success", "last or any", success)
    scope = context.forge.session.journal.current_scope()
    perturbation, factor, view = scope.perturbation, None, None
    with drawing_in_own_context(environment) if scope.batched_provider else nullcontext():
        if perturbation:
            environment, view = wrapped(environment, perturbation, observe)
        if view and observe:
            observe = unchanged  # The view has made it.
        observation, has_drawn = _reset(environment, context.seed, reset_options)
        context.mark_start(view.own_observation if view else observation)
        if perturbation or scope.is_rehearsal:
            seen = observe(observation) if observe else observation
            task = Task(seen, getattr(environment, "action_space", None), instruction)
            if not perturbation:
                raise Rehearsed(task, is_imagined=foresee is not None)
            factor = factor_for(perturbation, task, context.provider, context.seed)
            instruction, scope.is_perturbed = factor.instruction if factor else instruction, True
        space = read_space(getattr(environment, "action_space", None))
        episode = LiveEpisode(
            slot=Slot(context, scope, space, instruction, most, policy),
            environment=environment,
            observation=observation,
            observe=observe,
            watch=watch,
            foresee=foresee,
            factor=factor,
            limit=limit,
            keeps_success=success == "any",
            draws_globally=has_drawn,
            random_state=scope.random_state,
            log=StepLog(scope, context.provider, space.describe()),
        )
        episode.play()
    result = episode.result()
    return attrs.evolve(result, observation=view.own_observation) if view else result


def play_wave(wave: Sequence["LiveEpisode"]) -> None:
    """Play episodes to their ends. A failed call ends all of them, and any other fault its own."""
    if wave[1:]:
        refuse_shared([episode.environment for episode in wave])
    playing, caller = wave, caller_for([episode.slot for episode in wave])
    foresee = wave[0].foresee
    try:
        with exiting_forks():
            while playing:
                slots, goes_on = [episode.slot for episode in playing], [True]
                environments = [episode.environment for episode in playing]
                while all(goes_on):
                    answers = caller.ask(slots)
                    if foresee:
                        chunks = list(map(LiveEpisode.upcoming, playing, answers, repeat(caller)))
                        foresee(environments, chunks, partial(rollout_for, slots))
                    taking = map(LiveEpisode.take, playing, answers, repeat(caller))
                    if any(map(_random_state_of, playing)):
                        with preserving_rng_state():
                            goes_on = list(taking)
                    else:
                        goes_on = list(taking)
                playing = list(compress(playing, goes_on))
    except (KeyboardInterrupt, CannotRunError):
        raise
    except BaseException as error:
        for episode in playing:
            scope = episode.slot.scope
            scope.last_provider_error = caller.scope.last_provider_error
            scope.fault = scope.fault or caller.scope.fault
            episode.fail(error)


@attrs.define(kw_only=True, eq=False, on_setattr=attrs.setters.NO_OP)
class LiveEpisode:
    """One environment between its reset and its end."""

    slot: Slot
    environment: Any
    observation: Any
    observe: Callable[[Any], Any] | None
    watch: Callable[[Any], object] | None
    foresee: Foresee | None
    factor: Factor | None
    limit: int
    keeps_success: bool
    # Whether the environment has been seen to draw from the global random generators.
    draws_globally: bool
    random_state: OwnRandomState | None
    log: StepLog
    info: Mapping[str, Any] = attrs.Factory(dict)
    total_reward: float = 0.0
    asked_at: "array[int]" = attrs.Factory(lambda: array("I"))
    foreseen: Sequence[Checked] | None = None
    out_of_bounds: int = 0
    terminated: bool = False
    truncated: bool = False
    succeeded: bool | None = None
    succeeded_once: bool = False
    failure: tuple[BaseException, Any] | None = None

    def play(self) -> None:
        if camera := self.slot.context.camera:
            camera.film(self.environment)
        self._update_observation()
        try:
            if self.slot.scope.batched_provider:
                from worldforge_host.running.side_by_side import wait_for_the_others

                wait_for_the_others(self)
            else:
                play_wave([self])
        finally:  # The steps before a failure may explain it.
            self.log.write(terminated=self.terminated, truncated=self.truncated)

    def upcoming(self, answer: Any, caller: PolicyCaller) -> list[Any]:
        """Return the actions that `take` will apply, unless the episode ends before."""
        try:
            self.foreseen = self._chunk_in(answer, caller)
        except BadActionError:  # `take` will report it.
            self.foreseen = None
        return [action for action, _ in (self.foreseen or ())[: self.limit - self.slot.step]]

    def take(self, answer: Any, caller: PolicyCaller) -> bool:
        """Apply a policy's action or chunk, and tell whether the episode goes on."""
        try:
            chunk, call = self.foreseen or self._chunk_in(answer, caller), caller.scope.last_call
            if (own := self.random_state) is None:
                return self._apply(chunk, call)
            with own:
                goes_on = self._apply(chunk, call)
            # Swapping the generators' states costs several steps, so go on only where it is needed.
            self.draws_globally = self.draws_globally or own.has_drawn
            self.random_state = own if self.draws_globally else None
        except Exception as error:
            self.fail(error)
            return False
        return goes_on

    def fail(self, error: BaseException) -> None:
        if isinstance(error, BadActionError):
            error = _bad_action_error(error, self.observation, self.slot.step)
        self.failure = self.failure or (error, error.__traceback__)

    def result(self) -> EpisodeResult:
        if self.failure:
            error, traceback = self.failure
            raise error.with_traceback(traceback)  # A wave's episodes share one error.
        has_both = not self.keeps_success and self.succeeded is not None
        return EpisodeResult(
            total_reward=self.total_reward,
            steps=self.slot.step,
            terminated=self.terminated,
            truncated=self.truncated,
            success=self.succeeded,
            success_once=self.succeeded_once if has_both else None,
            asked_at=self.asked_at,
            actions_out_of_bounds=(
                self.out_of_bounds if self.slot.space.has_continuous_part else None
            ),
            observation=self.observation,
            info=self.info,
        )

    def _chunk_in(self, answer: Any, caller: PolicyCaller) -> Sequence[Checked]:
        """Return the actions as the environment will get them."""
        most, factor = self.slot.chunk_steps, self.factor
        if factor is None:
            return caller.actions_in(answer, self.slot, most)
        # A late chunk begins with actions for steps that have passed.
        chunk = caller.actions_in(answer, self.slot, most and most + factor.age)
        timely = chunk[min(factor.age, len(chunk) - 1) :]
        return [(factor.applied(action), is_outside) for action, is_outside in timely]

    def _apply(self, chunk: Sequence[Checked], call: int | None) -> bool:
        self.asked_at.append(self.slot.step)
        camera, is_inside_the_chunk = self.slot.context.camera, False
        for action, is_outside in chunk:
            if is_inside_the_chunk:
                self._skip_observation()
            is_inside_the_chunk = True
            # The environment may clip it in place.
            applied = action.copy() if type(action) is np.ndarray else copy_of(action)
            self.log.add_step(applied, self._step(action), call)
            self.out_of_bounds += is_outside
            is_over = self.terminated or self.truncated
            if camera is not None:
                camera.film(self.environment, is_last=is_over)
            if is_over:
                if not self.observe:
                    self._skip_observation()
                return False
        self._update_observation()
        return True

    def _step(self, action: Any) -> float:
        slot = self.slot
        try:
            self.observation, reward, terminated, truncated, info = self.environment.step(action)
            number = float(reward.item() if hasattr(reward, "item") else reward)
            self.total_reward += number
            if not math.isfinite(self.total_reward):
                raise ValueError(f"the reward must be finite, not {number}")
            self.info = info or {}
            if (info or self.succeeded) and not (self.succeeded and self.keeps_success):
                self.succeeded = _success_in(self.info, self.succeeded)
                self.succeeded_once = self.succeeded_once or bool(self.succeeded)
            if terminated or truncated or slot.step + 1 >= self.limit:
                self.terminated = bool(terminated)
                self.truncated = bool(truncated or not terminated)
        except Exception as error:
            raise _failed(f"in step {slot.step}", error) from error
        slot.step += 1
        return number

    def _update_observation(self) -> None:
        self.slot.seen = self._policy_observation()
        if self.slot.function and not self.observe:  # Its calls need not hold the observation.
            self.log.add_observation(self.slot.seen)

    def _skip_observation(self) -> None:
        """Keep an observation that the policy is not asked about. `observe` is slow, if given."""
        if not self.observe:
            self.log.add_observation(self._policy_observation())
        elif self.watch or (self.factor and self.factor.has_memory):
            self._policy_observation()

    def _policy_observation(self) -> Any:
        try:
            seen = self.observe(self.observation) if self.observe else self.observation
            if self.factor:
                seen = self.factor.seen(seen)
            if self.watch:
                self.watch(seen)
        except Exception as error:
            raise _failed(f"to give the observation for step {self.slot.step}", error) from error
        return seen


def _reset(environment: Any, seed: int, options: Mapping[str, Any] | None) -> tuple[Any, bool]:
    """Return the first observation, and whether it was drawn from the global generators."""
    try:
        keywords = {} if options is None else {"options": dict(options)}
        # Some simulators, such as OGBench's mazes, draw their start from the global generators.
        # The policy goes on with its own draws, as it will when its calls are made again.
        with preserving_rng_state():
            _seed_globals(seed)
            first_draws = random.random(), np.random.random()
            _seed_globals(seed)
            returned = environment.reset(seed=seed, **keywords)
            has_drawn = (random.random(), np.random.random()) != first_draws
        match returned:
            case (observation, Mapping() | None):
                return observation, has_drawn
        raise TypeError(f"reset() must return (observation, info), not {type_name(returned)}")
    except Exception as error:
        raise _failed("in reset()", error) from error


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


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


def _bad_action_error(error: BadActionError, observation: Any, steps: int) -> Exception:
    if isinstance(error, NotFiniteError) and _holds_nan(observation):
        return EnvironmentFailedError(
            f"the observation for step {steps} holds a NaN, and so does the action for it"
        )
    return ProviderError(f"step {steps}: {error}")


def _holds_nan(observation: Any) -> bool:
    if isinstance(observation, Mapping):
        return any(map(_holds_nan, observation.values()))
    if isinstance(observation, list | tuple):
        return any(map(_holds_nan, observation))
    array = np.asarray(observation)
    return array.dtype.kind == "f" and bool(np.isnan(array).any())
