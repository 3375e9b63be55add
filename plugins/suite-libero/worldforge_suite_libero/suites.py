"""The five suites: a scenario for each task, and an episode for each published start state."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    run_episode,
)
from worldforge_suite_libero import library
from worldforge_suite_libero.library import Task
from worldforge_suite_libero.protocol import Protocol

if TYPE_CHECKING:
    from worldforge_suite_libero.cameras import Renderer

STARTS = 50


class _LiberoSuite(EvaluationSuite):
    _suite_id: ClassVar[str]
    _usual_max_steps: ClassVar[int]

    def __init__(
        self,
        tasks: str | None = None,
        observation: Literal["both", "state"] = "both",
        max_steps: int | None = None,
        idle_steps: int = 10,
        image_size: int = 256,
        layout_seed: int = 7,
        control: Literal["delta", "absolute"] = "delta",
        accept_mujoco: bool = False,
    ) -> None:
        steps = self._usual_max_steps if max_steps is None else max_steps
        self._protocol = Protocol(observation, control, steps, idle_steps, image_size, layout_seed)
        self._protocol.check()
        self._tasks = _chosen(library.tasks_of(self._suite_id.replace("-", "_")), tasks)
        if not accept_mujoco:
            library.check_mujoco()
        self._renderers: dict[str, Renderer] = {}
        super().__init__(
            f"{self._suite_id.title().replace('Libero', 'LIBERO')} Suite",
            [
                EvaluationScenario(one.name, one.instruction, ["policy"], partial(self._play, one))
                for one in self._tasks
            ],
            suite_id=self._suite_id,
            suite_version=f"{self._suite_id}:1",
            episodes=STARTS,
            claim_boundary=(
                "This suite runs a policy on simulated tabletop tasks, in the scenes and with the "
                "instructions that the benchmark also trains on. It says nothing of new tasks, "
                "control in real time, safety or performance on a real robot."
            ),
            metric_semantics=(
                "An episode succeeds, and ends, at the first step at which LIBERO's goal holds. "
                f"Idle steps do not count. The protocol is {self._protocol}."
            ),
            metrics=[
                Metric("success", low=0, high=1),
                Metric("steps", higher_is_better=False, low=0),
                Metric("actions_out_of_bounds", higher_is_better=False, low=0),
            ],
            counts_seeds=True,
            packages=["mujoco", "numpy", "robosuite"],
            record="digests",
            fit_to_models=self._prepare_run,
        )

    def close(self) -> None:
        """Free the renderer."""
        while self._renderers:
            self._renderers.popitem()[1].close()

    def _prepare_run(self, _models: object) -> tuple[Mapping[str, object], int]:
        """Check the files only now, as `wf plugins` builds a suite and must download nothing."""
        library.check_files(self._tasks)
        return self._protocol._asdict(), STARTS

    def _play(self, task: Task, context: EvaluationContext) -> EvaluationScenarioOutcome:
        from worldforge_suite_libero.cameras import Renderer
        from worldforge_suite_libero.environment import TaskEnvironment

        protocol = self._protocol
        if task.name not in self._renderers:
            self.close()
            self._renderers[task.name] = Renderer(protocol.image_size)
        with closing(TaskEnvironment(task, protocol, self._renderers[task.name])) as environment:
            result = run_episode(
                context,
                environment,
                max_steps=protocol.max_steps,
                success="any",
                instruction=task.instruction,
                reset_options={"start": context.seed % STARTS},
                observe=environment.with_frames if protocol.observation == "both" else None,
            )
        metrics = result.metrics
        del metrics["return"], metrics["terminated"]  # Both are the success again.
        return context.outcome(metrics=metrics)


def _chosen(tasks: list[Task], names: str | None) -> list[Task]:
    if names is None:
        return tasks
    known = {key: task for task in tasks for key in (str(task.number), task.name)}
    keys = [name.strip() for name in str(names).split(",")]
    if unknown := [key for key in keys if key not in known]:
        raise WorldForgeError(
            f"{unknown[0]!r} is not a task. Give numbers from 0 to {len(tasks) - 1}, or names such "
            f"as {tasks[0].name}, with commas between"
        )
    return [known[key] for key in keys]


class SpatialSuite(_LiberoSuite):
    """10 tasks that differ in where a bowl stands."""

    _suite_id, _usual_max_steps = "libero-spatial", 220


class ObjectSuite(_LiberoSuite):
    """10 tasks that differ in the object to pick up."""

    _suite_id, _usual_max_steps = "libero-object", 280


class GoalSuite(_LiberoSuite):
    """10 goals in one scene."""

    _suite_id, _usual_max_steps = "libero-goal", 300


class Libero10Suite(_LiberoSuite):
    """10 long tasks, also known as LIBERO-Long."""

    _suite_id, _usual_max_steps = "libero-10", 520


class Libero90Suite(_LiberoSuite):
    """90 short tasks."""

    _suite_id, _usual_max_steps = "libero-90", 400
