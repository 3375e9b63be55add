"""`mpc`: a planner acts through the world model, and the real environment judges."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from worldforge_host import (
    EnvironmentFailedError,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Metric,
    RolloutSpec,
    WorldForgeError,
    load_reference,
    run_episode,
    step_limit,
)
from worldforge_suite_standard.control import loop_metrics
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.faults import blaming_the_source
from worldforge_suite_standard.limits import require_count
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.actions import Actions
from worldforge_suite_standard.world_models.branches import past_steps
from worldforge_suite_standard.world_models.cem import Decision, Planner, Search, require_plannable
from worldforge_suite_standard.world_models.costs import Cost, GoalDistance, lost_reward, users_cost
from worldforge_suite_standard.world_models.starts import model_seed
from worldforge_suite_standard.world_models.trees import Array, Tree

_MOST_POINTS = 1000
_MOST_NUMBERS = 30_000_000


class MpcSuite(EvaluationSuite):
    """Plans in `env` with the cross-entropy method, for a `cost`, a `goal` or a model's reward."""

    def __init__(
        self,
        env: str | Callable[..., Any],
        cost: str | Callable[..., Any] | None = None,
        goal: list[Any] | dict[str, Any] | str | Callable[..., Any] | None = None,
        *,
        goal_steps: Literal["all", "last"] = "all",
        horizon: int = 20,
        samples: int = 128,
        elites: int = 16,
        rounds: int = 3,
        chunk_steps: int = 1,
        env_kwargs: dict[str, Any] | None = None,
        reset_options: dict[str, Any] | None = None,
        max_steps: int | None = None,
        success: Literal["last", "any"] = "last",
        instruction: str | None = None,
        reuse_env: bool = False,
    ) -> None:
        if not (1 <= elites <= samples and 1 <= chunk_steps <= horizon and rounds >= 1):
            raise WorldForgeError(
                "elites must be from 1 to samples, chunk_steps from 1 to horizon, and rounds 1 "
                "or more"
            )
        require_count("horizon", horizon, 10_000)
        require_count("samples", samples, 1_000_000)
        require_count("rounds", rounds, 1000)
        if cost is not None and goal is not None:
            raise WorldForgeError("give a cost or a goal, not both")
        if isinstance(goal, str) and ":" not in goal:
            raise WorldForgeError(
                f"goal must be JSON, as in [1,0,0], or file.py:attr, not {goal!r}"
            )
        self._cost, self._goal = (
            load_reference(given) if isinstance(given, str) else given for given in (cost, goal)
        )
        if not (self._cost is None or callable(self._cost)):
            raise WorldForgeError("cost must be a function of observations and actions")
        self._source = source = EnvironmentSource(env, env_kwargs or {}, reuse_env)
        self._actions = Actions(source.get().action_space)
        require_plannable(self._actions)
        self._search = Search(samples, elites, rounds, horizon)
        _require_room(self._search, self._actions)
        self._chunk_steps, self._instruction = chunk_steps, instruction
        self._goal_is_at_the_end = goal_steps == "last"
        limit = step_limit(source.get(), max_steps)
        self._run = partial(
            run_episode, max_steps=limit, success=success, reset_options=reset_options
        )
        aim = "its own reward" if goal is None else "a goal"
        description = (
            f"A planner acts in {source.name} for at most {limit} steps, through the model and for "
            f"{aim if cost is None else 'a cost'}: {rounds} rounds of {samples} sequences of "
            f"{horizon} predicted steps, with {elites} elites."
        )
        description += source.particulars
        super().__init__(
            "MPC Suite",
            [EvaluationScenario(source.name, description, ["rollout"], self._evaluate)],
            suite_id="mpc",
            suite_version="mpc:2",
            episodes=10,
            claim_boundary=(
                "This suite measures a model together with one planner and one cost, in an "
                "environment that waits for every decision. A poor result may be theirs. It says "
                "nothing of other tasks, control in real time, safety or a real robot."
            ),
            metric_semantics=(
                "return is the undiscounted sum of the real environment's rewards, and success is "
                "what it reports. diverged is the share of candidates whose cost was not finite."
            ),
            metrics=[
                *loop_metrics(success),
                Metric("diverged", higher_is_better=False, low=0, high=1),
            ],
            packages=source.packages,
            record="digests",
        )

    def close(self) -> None:
        """Close the environment."""
        self._source.close()

    def _evaluate(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        spec = context.forge.rollout_spec(context.provider)
        search = self._search._replace(steps=self._search.steps * spec.stride)
        _require_room(search, self._actions)
        with self._source.episode(context.seed, renders=context.camera is not None) as environment:
            memory = _Memory(spec, self._actions)
            controller = _Controller(
                context,
                memory,
                Planner(self._actions, search, context.seed),
                partial(self._cost_for, context),
                self._chunk_steps * spec.stride,
                self._instruction,
            )
            try:
                result = self._run(context, environment, policy=controller.act, watch=memory.see)
            finally:  # The decisions before a failure may explain it.
                controller.attach_decisions()
        candidates = len(controller.decisions) * search.rounds * search.samples
        diverged = sum(decision.diverged for _, decision in controller.decisions) / candidates
        return context.outcome(metrics=result.metrics | {"diverged": diverged})

    def _cost_for(self, context: EvaluationContext, first: Tree) -> Cost:
        if callable(self._cost):
            return users_cost(self._cost)
        if self._goal is None:
            return lost_reward
        goal = self._goal(trees.as_tree(first)) if callable(self._goal) else self._goal
        return GoalDistance(context, goal, first, self._goal_is_at_the_end)


def _require_room(search: Search, actions: Actions) -> None:
    width = int(actions.high - actions.low) + 1 if actions.is_discrete else actions.low.size
    numbers = search.samples * search.steps * width
    require_count("samples times horizon times the action's size", numbers, _MOST_NUMBERS)


class _Memory:
    """The last observations and actions, as many as the model looks back on.

    Before the episode has that many, the first observation stands in, with idle actions.
    """

    def __init__(self, spec: RolloutSpec, actions: Actions) -> None:
        self.steps = -1
        self._stride, self._span, self._space = spec.stride, past_steps(spec), actions
        self._observations = deque[Tree](maxlen=self._span + 1)
        self.actions = deque([actions.idle()] * self._span, maxlen=self._span)

    def see(self, observation: Any) -> None:
        self.steps += 1
        self._observations.extend(
            [trees.as_tree(observation)] * (1 if self.steps else self._span + 1)
        )

    def history(self) -> Tree:
        history = trees.stacked(list(self._observations)[:: self._stride])
        if trees.holds_nan(history):
            raise EnvironmentFailedError(f"an observation within {self.steps} steps holds a NaN")
        return history

    def past_actions(self) -> Array:
        return np.array(self.actions, self._space.dtype).reshape(-1, *self._space.shape)


class _Controller:
    """The policy of one episode: it plans, takes the first actions, and plans again."""

    def __init__(
        self,
        context: EvaluationContext,
        memory: _Memory,
        planner: Planner,
        cost_for: Callable[[Tree], Cost],
        taken: int,
        instruction: str | None,
    ) -> None:
        self._context, self._memory, self._planner = context, memory, planner
        self._cost_for, self._taken, self._instruction = cost_for, taken, instruction
        self._cost: Cost | None = None
        self._seed = model_seed(context.seed)
        self.decisions: list[tuple[int, Decision]] = []

    def act(self, observation: Any) -> Any:
        context, memory = self._context, self._memory
        with blaming_the_source():
            history = memory.history()
        cost = self._cost = self._cost or self._cost_for(trees.as_tree(observation))
        begun = None
        if self.decisions:
            step, last = self.decisions[-1]
            chunk, begun = np.split(last.plan, [self._taken])
            # Under a delay, the loop drops the first actions of a chunk.
            memory.actions.extend(chunk[step - memory.steps :])
        rollout = partial(
            context.forge.rollout,
            context.provider,
            history,
            past_actions=memory.past_actions(),
            instruction=self._instruction,
            # One seed for all rounds, so that a sampled model's costs compare between them.
            seed=(self._seed + memory.steps) % 2**32,
        )
        with np.errstate(over="ignore", invalid="ignore"):  # What diverges is counted.
            decision = self._planner.decide(lambda actions: cost(rollout(actions), actions), begun)
        self.decisions.append((memory.steps, decision))
        # The loop takes one action faster than a chunk of one.
        return (decision.plan[: self._taken] if self._taken > 1 else decision.plan[0]).copy()

    def attach_decisions(self) -> None:
        self._context.attach_data("decisions", [_described(*made) for made in self.decisions])
        costs = [(step, min(decision.lowest_costs)) for step, decision in self.decisions]
        if shown := [(step, cost) for step, cost in costs if abs(cost) < 1e100]:
            series = {"cost": shown[:: math.ceil(len(shown) / _MOST_POINTS)]}
            self._context.attach_plot("The chosen plan's predicted cost", series, x="step")


def _described(step: int, decision: Decision) -> JSONDict:
    return {
        "step": step,
        "plan": decision.plan.tolist(),
        "round": decision.round,
        "candidate": decision.candidate,
        "lowest_costs": [cost if math.isfinite(cost) else None for cost in decision.lowest_costs],
        "diverged": decision.diverged,
    }
