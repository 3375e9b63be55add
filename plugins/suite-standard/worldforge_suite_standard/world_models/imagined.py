"""`imagined`: how well does a policy do inside a world model?"""

from collections.abc import Callable
from typing import Any, Literal

from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    load_reference,
    run_episode,
)
from worldforge_suite_standard.control import loop_metrics
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.limits import MOST_STEPS, refuse_given, require_count
from worldforge_suite_standard.world_models.openings import EnvironmentOpenings, RecordedOpenings
from worldforge_suite_standard.world_models.simulation import ImaginedEnvironment, foresee


class ImaginedSuite(EvaluationSuite):
    """Runs a policy in a world model, from the starts of an environment, `env`, or a `dataset`."""

    def __init__(
        self,
        env: str | Callable[..., Any] | None = None,
        dataset: str | None = None,
        judge: str | Callable[..., Any] | None = None,
        *,
        max_steps: int | None = None,
        chunk_steps: int | None = None,
        success: Literal["last", "any"] = "last",
        instruction: str | None = None,
        max_value: float | None = None,
        draw: str | Callable[..., Any] | None = None,
        env_kwargs: dict[str, Any] | None = None,
        reset_options: dict[str, Any] | None = None,
        reuse_env: bool = False,
        dataset_episodes: str | None = None,
        observation_keys: str | None = None,
        action_key: str | None = None,
        revision: str | None = None,
        action_alignment: str | None = None,
        episode_length: int | None = None,
    ) -> None:
        require_count("chunk_steps", chunk_steps, MOST_STEPS)
        require_count("max_steps", max_steps, MOST_STEPS)
        if max_value is not None and not max_value > 0:
            raise WorldForgeError(f"max_value must be above 0, not {max_value}")
        self._judge, self._draw = _function("judge", judge), _function("draw", draw)
        self._chunk_steps, self._success = chunk_steps, success
        self._instruction, self._max_value = instruction, max_value
        choices: dict[str, Any] = {"observation_keys": observation_keys, "action_key": action_key}
        choices |= {"revision": revision, "action_alignment": action_alignment}
        choices["episode_length"] = episode_length
        openings: EnvironmentOpenings | RecordedOpenings
        if env is not None and dataset is None:
            refuse_given("--dataset", dataset_episodes=dataset_episodes, **choices)
            source = EnvironmentSource(env, env_kwargs or {}, reuse_env)
            openings = EnvironmentOpenings(source, reset_options, max_steps)
        elif dataset is not None and env is None:
            from worldforge_suite_standard.datasets import open_dataset

            refuse_given("--env", env_kwargs=env_kwargs, reset_options=reset_options)
            data = open_dataset(dataset, episodes=dataset_episodes, **choices)
            openings = RecordedOpenings(data, max_steps)
        else:
            raise WorldForgeError("give it either an environment or a data set: --env or --dataset")
        self._openings = openings
        super().__init__(
            "Imagined",
            [EvaluationScenario(openings.name, openings.description, ["policy"], self._evaluate)],
            suite_id="imagined",
            suite_version="imagined:1",
            episodes=openings.count or 50,
            claim_boundary=(
                "Only the starts are real. Every later observation is a world model's prediction, "
                "and a policy may exploit its errors. The command wf agreement says how far these "
                "figures can be trusted."
            ),
            metric_semantics=(
                f"return is the undiscounted sum of the {'judge' if judge else 'model'}'s rewards. "
                "diverged is the share of episodes in which the model gave a NaN or ran away. "
                "Those have no return, and count as no success."
            ),
            metrics=[
                # A judge may give a reward only now and then, or judge success alone.
                *loop_metrics(success, missing_return=0),
                Metric("diverged", higher_is_better=False, low=0, high=1),
            ],
            packages=openings.packages,
            counts_seeds=openings.count is not None,
            most_episodes=openings.count,
            uses_simulator=True,
        )

    def close(self) -> None:
        """Close the environment, or the data set's files."""
        self._openings.close()

    def _evaluate(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        spec = context.forge.rollout_spec(context.simulator)
        opening = self._openings.draw(context.seed, spec)
        context.mark_start(opening.observations[-1])
        opening = opening._replace(instruction=self._instruction or opening.instruction)
        environment = ImaginedEnvironment(
            context, opening, self._judge, self._draw, self._max_value
        )
        result = run_episode(
            context,
            environment,
            max_steps=opening.max_steps,
            chunk_steps=self._chunk_steps,
            success=self._success,
            instruction=opening.instruction,
            foresee=foresee,
        )
        if environment.has_diverged:
            return context.outcome(metrics={"return": None, "diverged": 1})
        metrics = result.metrics | {"diverged": 0}
        if not environment.has_rewards:
            del metrics["return"]
        return context.outcome(metrics=metrics)


def _function(option: str, given: object) -> Callable[..., Any] | None:
    function = load_reference(given) if isinstance(given, str) else given
    if function is None or callable(function):
        return function
    raise WorldForgeError(f"{option} must be a function, such as my.py:{option}")
