"""`metaworld-mt10` and `metaworld-mt50`: a scenario for each task, an episode for each goal."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Literal

from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    prepare_rendering,
    run_episode,
)
from worldforge_suite_metaworld.simulator import TaskEnvironment

GOALS = 50
MAX_STEPS = 500

Camera = Literal[
    "corner", "corner2", "corner3", "corner4", "topview", "behindGripper", "gripperPOV"
]


class _MultiTaskSuite(EvaluationSuite):
    _benchmark_name: ClassVar[str]

    def __init__(
        self,
        tasks: str | None = None,
        observation: Literal["state", "pixels", "both"] = "state",
        camera: Camera = "corner2",
        frame_size: int = 224,
        chunk_steps: int | None = None,
        max_steps: int = MAX_STEPS,
        benchmark_seed: int = 42,
        instructions: dict[str, str] | None = None,
    ) -> None:
        if not 1 <= max_steps <= MAX_STEPS or (chunk_steps is not None and chunk_steps < 1):
            raise WorldForgeError(f"max_steps must be 1 to {MAX_STEPS}, and chunk_steps 1 or more")
        if not 16 <= frame_size <= 1024 or not 0 <= benchmark_seed < 2**32:
            raise WorldForgeError("frame_size must be 16 to 1024, and benchmark_seed fit 32 bits")
        if observation != "state":
            prepare_rendering()
        self._observation, self._camera, self._frame_size = observation, camera, frame_size
        self._chunk_steps, self._max_steps = chunk_steps, max_steps
        self._benchmark_seed = benchmark_seed
        chosen = self._chosen(tasks)
        self._instructions = instructions or {task: task for task in chosen}
        if lacking := [task for task in chosen if not self._instructions.get(task)]:
            raise WorldForgeError(f"instructions has no text for {', '.join(lacking)}")
        self._idle: dict[str, list[TaskEnvironment]] = {}
        suite_id = f"metaworld-{self._benchmark_name.lower()}"
        description = f"The task's success flag is set within {max_steps} steps."
        super().__init__(
            f"Meta-World {self._benchmark_name} Suite",
            [EvaluationScenario(task, description, ["policy"], self._evaluate) for task in chosen],
            suite_id=suite_id,
            suite_version=f"{suite_id}:2",
            episodes=GOALS,
            claim_boundary=(
                "This suite runs a policy on simulated tabletop tasks, with the goals that the "
                "benchmark also trains on. It says nothing of new goals or tasks, control in real "
                "time, safety or performance on a real robot."
            ),
            metric_semantics=(
                "An episode succeeds, and ends, at the first step whose success flag is set. "
                "return is the sum of rewards until then, so a quicker success earns less."
            ),
            metrics=[
                Metric("success", low=0, high=1),
                Metric("return", higher_is_better=None),
                Metric("steps", higher_is_better=False, low=0),
                Metric("actions_out_of_bounds", higher_is_better=False, low=0),
            ],
            # A goal that came twice would narrow the intervals with no new start.
            most_episodes=GOALS,
            counts_seeds=True,
            packages=["gymnasium", "metaworld", "mujoco", "numpy"],
        )

    def close(self) -> None:
        """Close the simulators."""
        idle, self._idle = self._idle, {}
        for environment in itertools.chain(*idle.values()):
            environment.close()

    def _chosen(self, tasks: str | None) -> list[str]:
        from metaworld import env_dict

        known = list(getattr(env_dict, f"{self._benchmark_name}_V3"))
        chosen = known if tasks is None else [task.strip() for task in tasks.split(",")]
        if unknown := [task for task in chosen if task not in known]:
            raise WorldForgeError(f"{unknown[0]!r} is not one of the tasks: {', '.join(known)}")
        return chosen

    @cached_property
    def _benchmark(self) -> Any:
        """All tasks draw their goals from one generator, so none can be built alone."""
        import metaworld

        return getattr(metaworld, self._benchmark_name)(seed=self._benchmark_seed)

    @contextmanager
    def _environment(self, task: str) -> Iterator[TaskEnvironment]:
        """Keep one task open at a time, with a simulator for each episode of a wave."""
        if task not in self._idle:
            self.close()
        if idle := self._idle.setdefault(task, []):
            environment = idle.pop()
        else:
            goals = [goal for goal in self._benchmark.train_tasks if goal.env_name == task]
            kind = self._benchmark.train_classes[task]
            environment = TaskEnvironment(kind, goals, self._camera, self._frame_size)
        try:
            yield environment
        finally:
            idle.append(environment)

    def _evaluate(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        task = context.scenario.name

        def with_pixels(state: Any) -> dict[str, Any]:
            seen = {"pixels": environment.render(), "agent_pos": state[:4]}
            return seen | {"state": state} if self._observation == "both" else seen

        with self._environment(task) as environment:
            result = run_episode(
                context,
                environment,
                max_steps=self._max_steps,
                chunk_steps=self._chunk_steps,
                success="any",
                instruction=self._instructions[task],
                reset_options={"goal": context.seed % GOALS},
                observe=None if self._observation == "state" else with_pixels,
            )
        return context.outcome(metrics=result.metrics)


class MT10Suite(_MultiTaskSuite):
    """Meta-World's 10 tasks. `tasks` names some of them, with commas between."""

    _benchmark_name = "MT10"


class MT50Suite(_MultiTaskSuite):
    """All of Meta-World's 50 tasks. `tasks` names some of them, with commas between."""

    _benchmark_name = "MT50"
