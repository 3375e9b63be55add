"""`imitation`: how near are a policy's actions to those that were recorded?"""

import itertools
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host import (
    EnvironmentFailedError,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Metric,
    ProviderError,
    describe_space,
    run_episode,
)
from worldforge_suite_standard.datasets import DatasetError, Episode, open_dataset
from worldforge_suite_standard.faults import blaming_the_source
from worldforge_suite_standard.limits import MOST_STEPS, require_count
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.actions import space_of_recorded

_MOST_DIMENSIONS_REPORTED = 64
_DIMENSIONS_PLOTTED = 8
_POINTS_PLOTTED = 200
_MOST_VALUES_LOGGED = 500_000


class ImitationSuite(EvaluationSuite):
    """Shows a policy the observations of `dataset`, one recorded episode for each of its own."""

    def __init__(
        self,
        dataset: str,
        dataset_episodes: str | None = None,
        observation_keys: str | None = None,
        action_key: str | None = None,
        revision: str | None = None,
        chunk_steps: int | None = None,
        instruction: str | None = None,
        *,
        action_alignment: str | None = None,
        episode_length: int | None = None,
    ) -> None:
        require_count("chunk_steps", chunk_steps, MOST_STEPS)
        self._chunk_steps, self._instruction = chunk_steps, instruction
        self._dataset = data = open_dataset(
            dataset,
            episodes=dataset_episodes,
            observation_keys=observation_keys,
            action_key=action_key,
            revision=revision,
            action_alignment=action_alignment,
            episode_length=episode_length,
        )
        with closing(data):
            action = data[0].actions(0, 1)[0]
        self._is_discrete = action.dtype.kind != "f"
        self._dimensions = _dimension_names(data.action_names, action.size)
        description = f"The policy sees recorded observations, and acts. {data.description}"
        super().__init__(
            "Imitation Suite",
            [EvaluationScenario(data.name, description, ["policy"], self._evaluate)],
            suite_id="imitation",
            suite_version="imitation:2",
            episodes=len(data),
            # Going round again would narrow the intervals with no new evidence.
            most_episodes=len(data),
            counts_seeds=True,
            claim_boundary=(
                "This is not task success. The policy's actions are compared with recorded ones "
                "and never carried out, so it meets none of its own mistakes, and another good "
                "way to do the task counts as an error. Episodes that it was trained on flatter it."
            ),
            metric_semantics=(
                "action_l1 and action_mse are the mean absolute and squared errors over an "
                "episode's steps and the action's dimensions, in the data set's units. Those that "
                "begin with copy_ are of a baseline that repeats the last recorded action before "
                f"the policy was asked. {data.description}"
            ),
            metrics=_declared_metrics(self._is_discrete),
            packages=data.packages,
        )

    def sample_requests(self, count: int) -> list[JSONDict]:
        """Return arguments for `forge.act`, from the first `count` recorded steps."""
        space = describe_space(_Playback(self._dataset[0]).action_space)
        steps = (
            (episode, step) for episode in self._dataset for step in range(episode.action_count)
        )
        return [
            {
                "observation": episode.observation(step),
                "instruction": self._instruction or episode.instruction(step),
                "seed": seed,
                "action_space": space,
            }
            for seed, (episode, step) in enumerate(itertools.islice(steps, count))
        ]

    def close(self) -> None:
        """Close the data set's files."""
        self._dataset.close()

    def _evaluate(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        # By the seed, so that `--seeds` can run one of them again.
        episode = self._dataset[context.seed % len(self._dataset)]
        context.mark_start(episode.number, unit=episode.number)
        with blaming_the_source():
            playback = _Playback(episode)
            instruction = self._instruction or _instruction_of(episode)
        try:
            result = run_episode(
                context,
                playback,
                max_steps=episode.action_count,
                chunk_steps=self._chunk_steps,
                instruction=instruction,
                observe=playback.observe,
            )
        except ProviderError as error:
            step = playback.last_asked
            if trees.holds_nan(trees.as_tree(episode.observation(step))):
                raise EnvironmentFailedError(
                    f"the policy failed on a NaN in step {step} of episode {episode.number}"
                ) from error
            raise
        finally:  # The steps before a failure may explain it.
            self._attach_actions(context, episode.number, playback)
        recorded, predicted = map(_as_table, (playback.recorded, playback.predicted))
        # Nothing comes before the first action. So the baseline starts with the second.
        asked_at = np.repeat(result.asked_at, np.diff([*result.asked_at, result.steps]))
        repeated = recorded[np.maximum(asked_at[1:].astype(int) - 1, 0)]
        return context.outcome(
            metrics={
                **self._errors(predicted - recorded, ""),
                **self._errors(repeated - recorded[1:], "copy_"),
                "dataset_episode": str(episode.number),  # As a number, reports would average it.
                "steps": result.steps,
                "policy_calls": result.policy_calls,
            }
        )

    def _errors(self, differences: NDArray[Any], prefix: str) -> JSONDict:
        if not len(differences):
            return {}
        metrics: JSONDict = {}
        if self._is_discrete:
            metrics[f"{prefix}action_accuracy"] = float((differences == 0).all(axis=1).mean())
        for name, errors in (("action_l1", np.abs(differences)), ("action_mse", differences**2)):
            metrics[prefix + name] = float(errors.mean())
            if 1 < len(self._dimensions) <= _MOST_DIMENSIONS_REPORTED:
                for dimension, error in zip(self._dimensions, errors.mean(axis=0), strict=True):
                    metrics[f"{dimension}/{prefix}{name}"] = float(error)
        return metrics

    def _attach_actions(
        self, context: EvaluationContext, number: int, playback: "_Playback"
    ) -> None:
        """Attach both sets of actions, with the worst dimension first. The report gets a part."""
        if not playback.predicted:
            return
        recorded, predicted = map(_as_table, (playback.recorded, playback.predicted))
        errors = np.abs(predicted - recorded[: len(predicted)])
        order = np.argsort(-errors.mean(axis=0), kind="stable")
        columns = order[: max(_MOST_VALUES_LOGGED // len(recorded), 1)]
        both = {"recorded": recorded, "policy": predicted}
        tracks = [
            {
                "title": f"action {self._dimensions[column]}",
                "lines": {label: actions[:, column].tolist() for label, actions in both.items()},
            }
            for column in columns
        ]
        left = len(order) - len(columns)
        note = f"The log leaves out the {left:,} recorded dimensions with the smallest errors."
        context.attach_data("timeline", {"tracks": tracks, "notes": [note] if left else []})
        for column in order[:_DIMENSIONS_PLOTTED]:
            # Each stretch of steps keeps its worst one, so that thinning hides no peak.
            stretches = np.array_split(np.arange(len(errors)), min(len(errors), _POINTS_PLOTTED))
            steps = [part[errors[part, column].argmax()] for part in stretches]
            series = {
                label: np.column_stack([steps, actions[steps, column]])
                for label, actions in both.items()
            }
            title = f"Action {self._dimensions[column]} in recorded episode {number}"
            context.attach_plot(title, series, x="step", y="action")


class _Playback:
    """An environment that plays a recording whatever it is told, and notes what it was told.

    Its observation is the step's number, so that only those are read which the policy sees.
    """

    def __init__(self, episode: Episode) -> None:
        self._episode, self.last_asked = episode, 0
        self.recorded = episode.actions()
        self.predicted: list[Any] = []
        self.action_space = space_of_recorded(self.recorded)

    def reset(self, *, seed: int) -> tuple[int, JSONDict]:
        return 0, {}

    def observe(self, step: int) -> Any:
        # A user's wrapper asks after the last action too, where a recording may hold nothing.
        self.last_asked = min(step, len(self.recorded) - 1)
        return self._episode.observation(self.last_asked)

    def step(self, action: Any) -> tuple[int, float, bool, bool, JSONDict]:
        self.predicted.append(action)
        return len(self.predicted), 0.0, False, False, {}


def _instruction_of(episode: Episode) -> str | None:
    tasks = {episode.instruction(step) for step in range(episode.action_count)}
    if len(tasks) > 1:
        raise DatasetError(
            f"episode {episode.number} has {len(tasks)} tasks, and a policy gets one instruction "
            "for an episode. Give it with the option instruction"
        )
    return tasks.pop()


def _as_table(actions: Any) -> NDArray[np.float64]:
    return np.asarray(actions, np.float64).reshape(len(actions), -1)


def _dimension_names(recorded: list[str] | None, count: int) -> list[str]:
    is_usable = recorded is not None and len(set(filter(str.strip, recorded))) == count
    return recorded if recorded and is_usable else list(map(str, range(count)))


def _declared_metrics(is_discrete: bool) -> list[Metric]:
    prefixes = ("", "copy_")
    accuracies = [Metric(f"{prefix}action_accuracy", low=0, high=1) for prefix in prefixes]
    errors = [
        Metric(prefix + name, higher_is_better=False, low=0)
        for name in ("action_l1", "action_mse")
        for prefix in prefixes
    ]
    return accuracies + errors if is_discrete else errors
