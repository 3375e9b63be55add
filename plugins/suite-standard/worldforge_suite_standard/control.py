"""`control`: how well does a policy do in a Gymnasium environment?"""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Metric,
    WorldForgeError,
    describe_space,
    run_episode,
    step_limit,
)
from worldforge_suite_standard.baselines import random_action
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.limits import MOST_STEPS, require_count


def loop_metrics(
    success: Literal["last", "any"], missing_return: float | None = None
) -> list[Metric]:
    """Declare what `run_episode` reports. Where any step counts, `success_once` is `success`."""
    successes = ["success", "success_once"] if success == "last" else ["success"]
    return [
        *(Metric(name, low=0, high=1, if_missing=0) for name in successes),
        Metric("return", if_missing=missing_return),
        Metric("steps", higher_is_better=None, low=0),
        Metric("terminated", higher_is_better=None, low=0, high=1),
        Metric("actions_out_of_bounds", higher_is_better=False, low=0),
    ]


class ControlSuite(EvaluationSuite):
    """Runs a policy in `env`: a Gymnasium id, a function that makes an environment, or its name."""

    def __init__(
        self,
        env: str | Callable[..., Any],
        env_kwargs: dict[str, Any] | None = None,
        reset_options: dict[str, Any] | None = None,
        max_steps: int | None = None,
        chunk_steps: int | None = None,
        success: Literal["last", "any"] = "last",
        instruction: str | None = None,
        reuse_env: bool = False,
    ) -> None:
        require_count("chunk_steps", chunk_steps, MOST_STEPS)
        self._source = source = EnvironmentSource(env, env_kwargs or {}, reuse_env)
        self._max_steps = step_limit(source.get(), max_steps)
        self._reset_options, self._chunk_steps = reset_options, chunk_steps
        self._success, self._instruction = success, instruction
        description = f"The policy acts in {source.name} for at most {self._max_steps} steps."
        description += source.particulars
        which_steps = "any step" if success == "any" else "the last step"
        super().__init__(
            "Control Suite",
            [EvaluationScenario(source.name, description, ["policy"], self._evaluate)],
            suite_id="control",
            suite_version="control:2",
            episodes=50,
            claim_boundary=(
                "This suite runs a policy in one environment, which waits for every answer. It "
                "says nothing of other tasks, control in real time, safety or performance on a "
                "real robot."
            ),
            metric_semantics=(
                "return is the undiscounted sum of the task's own rewards. success, where the "
                f"environment reports it, is whether it did so at {which_steps}."
            ),
            metrics=loop_metrics(success),
            packages=source.packages,
        )

    def sample_requests(self, count: int) -> list[JSONDict]:
        """Return arguments for `forge.act`, from the first `count` steps of random episodes."""
        try:
            return list(itertools.islice(self._random_steps(), count))
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise WorldForgeError(f"{self._source.name} gives no inputs: {reason}") from error

    def close(self) -> None:
        """Close the environment."""
        self._source.close()

    def _evaluate(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        with self._source.episode(context.seed, renders=context.camera is not None) as environment:
            result = run_episode(
                context,
                environment,
                max_steps=self._max_steps,
                chunk_steps=self._chunk_steps,
                success=self._success,
                instruction=self._instruction,
                reset_options=self._reset_options,
            )
        return context.outcome(metrics=result.metrics)

    def _random_steps(self) -> Iterator[JSONDict]:
        generator, call_seeds = np.random.default_rng(0), itertools.count()
        options = {} if self._reset_options is None else {"options": self._reset_options}
        for seed in itertools.count():
            with self._source.repeatable_episode(seed) as environment:
                observation, _ = environment.reset(seed=seed, **options)
                space = describe_space(environment.action_space)
                for _ in range(self._max_steps):
                    yield {
                        "observation": copy.deepcopy(observation),
                        "instruction": self._instruction,
                        "seed": next(call_seeds),
                        "action_space": space,
                    }
                    observation, _, *ends, _ = environment.step(random_action(space, generator))
                    if any(ends):
                        break
