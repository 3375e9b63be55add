"""`pusht-control`: does a policy push the block onto its goal?"""

from collections import deque
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from worldforge_host import (
    Action,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Metric,
    ProviderError,
    WorldForgeError,
    run_episode,
)
from worldforge_suite_pusht.simulator import (
    ARENA,
    BOUNDS,
    GOAL_POSE,
    SUCCESS_COVERAGE,
    Floats,
    Simulator,
    camera_frame,
    make_environment,
)

_OBS_TYPES = {"state": "environment_state_agent_pos", "pixels": "pixels_agent_pos"}
# Where the pusher is in the goal's frame: beside the block, touching nothing.
_PUSHER_AT_GOAL = np.array([300.0, 200.0])
_MOST_POINTS = 100
# LeRobot's text for this task, which policies that were trained on its data set have seen.
_INSTRUCTION = "Push the T-shaped block onto the T-shaped target."


def control_suite(
    observation: Literal["state", "pixels"] = "state",
    max_steps: int = 300,
    chunk_steps: int | None = None,
    frame_size: int = 96,
) -> EvaluationSuite:
    if (
        not 1 <= max_steps <= 10**6
        or (chunk_steps is not None and not 1 <= chunk_steps <= 10**6)
        or not 16 <= frame_size <= 512
    ):
        raise WorldForgeError(
            "max_steps and chunk_steps must be 1 to 1,000,000, frame_size 16 to 512"
        )
    description = f"Within {max_steps} steps, the block covers 95 % of its goal."
    evaluator = _Control(observation, max_steps, chunk_steps, frame_size)
    return EvaluationSuite(
        "PushT Control Suite",
        [EvaluationScenario("push-to-goal", description, ["policy"], evaluator)],
        suite_id="pusht-control",
        suite_version="pusht-control:3",
        episodes=10,
        claim_boundary=(
            "This suite runs a policy in one 2-D simulator, which waits for every answer. It says "
            "nothing of other tasks, control in real time, physical fidelity, media quality, "
            "safety or performance on a real robot."
        ),
        metric_semantics=(
            "An episode succeeds, and ends, once the block covers more than 95 % of its goal. "
            "return is the sum of rewards until then, so a quicker success earns less."
        ),
        metrics=[
            Metric("success", low=0, high=1),
            Metric("best_coverage", low=0, high=1),
            Metric("return", higher_is_better=None),
            Metric("steps", higher_is_better=False, low=0),
            Metric("actions_out_of_bounds", higher_is_better=False, low=0),
        ],
    )


class _Control:
    def __init__(
        self, observation: str, max_steps: int, chunk_steps: int | None, frame_size: int
    ) -> None:
        self._observation, self._frame_size = observation, frame_size
        self._max_steps, self._chunk_steps = max_steps, chunk_steps
        self._idle: list[Any] = []  # Each episode of a wave needs its own simulator.

    @cached_property
    def _task(self) -> JSONDict:
        if self._observation == "state":
            return {"action_bounds": BOUNDS}
        goal = Simulator(self._frame_size).frame(_PUSHER_AT_GOAL, GOAL_POSE)
        return {"action_bounds": BOUNDS, "goal_frame": goal}

    def __call__(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        if not self._idle:
            self._idle.append(make_environment(_OBS_TYPES[self._observation], self._frame_size))
        environment = self._idle.pop()
        try:
            return self._play(context, environment)
        finally:
            self._idle.append(environment)

    def _play(self, context: EvaluationContext, environment: Any) -> EvaluationScenarioOutcome:
        offered = context.forge.provider_operations(context.provider)
        selects = {"act", "act_batch"}.isdisjoint(offered)
        # Only world models get the velocity, so that other providers' runs can be rescored.
        table = _Table(environment, context, shows_velocity=selects and "rollout" in offered)
        recent = deque[Any](maxlen=2)
        result = run_episode(
            context,
            table,
            max_steps=self._max_steps,
            chunk_steps=self._chunk_steps,
            success="any",
            instruction=_INSTRUCTION,
            policy=partial(self._select, context, table, recent) if selects else None,
            watch=recent.append,
        )
        coverages = table.coverages
        frames = {"start": table.first_frame, f"step {result.steps}": table.picture()}
        context.attach_images("The first and the last frame", frames)
        points = list(enumerate(coverages, 1))[:: -max(1, len(coverages) // _MOST_POINTS)][::-1]
        series = {
            "coverage": points,
            "success": [(0, SUCCESS_COVERAGE), (len(coverages), SUCCESS_COVERAGE)],
        }
        context.attach_plot("Coverage of the goal", series, x="step", y="share")
        metrics = result.metrics
        if selects:  # Its targets were clipped, so the loop saw none outside.
            del metrics["actions_out_of_bounds"]
        return context.outcome(
            metrics=metrics | {"best_coverage": max(coverages), "policy_calls": result.policy_calls}
        )

    def _select(
        self, context: EvaluationContext, table: "_Table", recent: deque[Any], seen: Any
    ) -> Floats:
        seed = (_policy_seed(context.seed) + 7919 * len(table.coverages)) % 2**32
        info = {**_as_info(seen), "previous": _as_info(recent[0]), **self._task, "seed": seed}
        if "velocity" in seen:
            info["velocity"] = seen["velocity"].tolist()
        actions = context.forge.select_actions(context.provider, info=info).actions
        targets = np.array(list(map(_target, actions)), np.float64)
        return targets.clip(0, ARENA)


class _Table:
    """gym-pusht for one episode. It notes each step's coverage, and may show the velocity."""

    def __init__(self, environment: Any, context: EvaluationContext, shows_velocity: bool) -> None:
        self._environment, self._context = environment, context
        self._shows_velocity = shows_velocity
        self.action_space, self.metadata = environment.action_space, environment.metadata
        self.render = environment.render
        self.coverages: list[float] = []

    def reset(self, *, seed: int) -> Any:
        self._seen, info = self._environment.reset(seed=seed)
        self.first_frame = self.picture()
        self._context.mark_start(self._seen)  # Without the velocity, it pairs with any provider's.
        return self._observation(info), info

    def step(self, target: Any) -> Any:
        self._seen, reward, *ends, info = self._environment.step(target)
        # The simulator adds up the block's parts in the order of their addresses in memory.
        self.coverages.append(round(info["coverage"], 9))
        return self._observation(info), round(reward, 9), *ends, info

    def picture(self) -> Any:
        return self._seen["pixels"] if "pixels" in self._seen else camera_frame(self._environment)

    def _observation(self, info: JSONDict) -> Any:
        return self._seen | {"velocity": info["vel_agent"]} if self._shows_velocity else self._seen


def _policy_seed(seed: int) -> int:
    """With the environment's own seed, a policy could rebuild the start instead of seeing it."""
    return int.from_bytes(sha256(f"pusht-control:{seed}".encode()).digest()[:4])


def _as_info(seen: Any) -> JSONDict:
    if "pixels" in seen:
        return {"state": seen["agent_pos"].tolist(), "frame": seen["pixels"]}
    return {
        "state": seen["agent_pos"].tolist(),
        "environment_state": seen["environment_state"].tolist(),
    }


def _target(action: Action) -> tuple[float, float]:
    match action.kind, action.parameters.get("values"):
        case "control", [int() | float() as x, int() | float() as y]:
            return x, y
    raise ProviderError(f"PushT takes Action.control([x, y]), not {action.to_json()[:200]}")
