"""`prediction`: does a world model foresee what actions lead to?"""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from worldforge_host import (
    EnvironmentFailedError,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    ProviderError,
    RolloutSpec,
    WorldForgeError,
    load_reference,
)
from worldforge_suite_standard.environments import EnvironmentSource
from worldforge_suite_standard.faults import blaming_the_source
from worldforge_suite_standard.limits import refuse_given, require_count
from worldforge_suite_standard.world_models import ensembles, trees
from worldforge_suite_standard.world_models.branches import StartPolicy, Truth, past_steps
from worldforge_suite_standard.world_models.pictures import Pictures
from worldforge_suite_standard.world_models.scoring import Comparison, declared_metrics, scored
from worldforge_suite_standard.world_models.starts import (
    EnvironmentStarts,
    RecordedStarts,
    model_seed,
)
from worldforge_suite_standard.world_models.trees import Array, Tree

_MOST_BRANCHES = 256
_MOST_SAMPLES = 1000
_LONGEST_HORIZON = 10_000
_CLAIM = (
    "This suite compares predictions with what followed from {}. It does not show that a planner "
    "can use the model, nor how it does elsewhere. Errors of latents do not compare between "
    "models, and horizons only between models of one stride."
)
_ERRORS = (
    "mse@H is the mean squared error after H predicted steps, and copy_mse@H that of repeating the "
    "last observation. diverged is the share of starts whose rollout held a NaN or ran away. From "
    "there on, its errors are null. For a model that gives samples, mse@H is that of their mean "
    "and grows with their spread, so compare such models by crps@H. coverage90@H is the share of "
    "true numbers inside the 90 % interval."
)
_MATCH = (
    "action_match@H is the share of predicted paths that lie nearest their own true path, once "
    "the mean over the action sequences is taken from both. A model that ignores actions gets "
    "1/{}, an exact one match_ceiling@H, and one that diverged 0. "
)


class PredictionSuite(EvaluationSuite):
    """Holds a model's rollouts against an environment, `env`, or recorded episodes, `dataset`."""

    def __init__(
        self,
        env: str | Callable[..., Any] | None = None,
        dataset: str | None = None,
        horizons: list[int] | int | str = "1,5,10",
        instruction: str | None = None,
        *,
        env_kwargs: dict[str, Any] | None = None,
        reset_options: dict[str, Any] | None = None,
        context: int | None = None,
        samples: int | None = None,
        reuse_env: bool = False,
        branches: int = 8,
        max_start: int = 50,
        start_policy: str | Callable[..., Any] | None = None,
        dataset_episodes: str | None = None,
        observation_keys: str | None = None,
        action_key: str | None = None,
        revision: str | None = None,
        action_alignment: str | None = None,
        episode_length: int | None = None,
    ) -> None:
        self._horizons, self._instruction = _horizons(horizons), instruction
        if context is not None and not 1 <= context <= _LONGEST_HORIZON:
            raise WorldForgeError(f"context must be from 1 to {_LONGEST_HORIZON:,}")
        require_count("samples", samples, _MOST_SAMPLES, least=2)
        self._context, self._samples, self._warned = context, samples, set[str]()
        self._starts: EnvironmentStarts | RecordedStarts
        choices: dict[str, Any] = {"observation_keys": observation_keys, "action_key": action_key}
        choices |= {"revision": revision, "action_alignment": action_alignment}
        choices["episode_length"] = episode_length
        if env is not None and dataset is None:
            refuse_given("--dataset", dataset_episodes=dataset_episodes, **choices)
            if not 2 <= branches <= _MOST_BRANCHES or max_start < 0:
                raise WorldForgeError(
                    f"branches must be from 2 to {_MOST_BRANCHES}, and max_start 0 or more"
                )
            require_count("max_start", max_start, 100_000, least=0)
            loaded = load_reference(start_policy) if isinstance(start_policy, str) else start_policy
            policy = None if loaded is None else StartPolicy(loaded)
            source = EnvironmentSource(env, env_kwargs or {}, reuse_env)
            self._starts = EnvironmentStarts(source, reset_options, branches, max_start, policy)
        elif dataset is not None and env is None:
            from worldforge_suite_standard.datasets import open_dataset

            refuse_given(
                "--env",
                env_kwargs=env_kwargs,
                reset_options=reset_options,
                start_policy=start_policy,
            )
            data = open_dataset(dataset, episodes=dataset_episodes, **choices)
            self._starts = RecordedStarts(data)
        else:
            raise WorldForgeError("give it either an environment or a data set: --env or --dataset")
        # A first start refuses, before any run, an environment that does not repeat.
        observation = trees.taken(self._sample(0).history, 0)
        starts, has_branches = self._starts, env is not None
        has_images = any(map(trees.is_image, trees.leaves(observation).values()))
        super().__init__(
            "Prediction Suite",
            [EvaluationScenario(starts.name, starts.description, ["rollout"], self._evaluate)],
            suite_id="prediction",
            suite_version="prediction:2",
            episodes=50,
            claim_boundary=_CLAIM.format(
                "random actions in one environment"
                if has_branches
                else "recorded actions, which cannot tell whether the model heeds them"
            ),
            metric_semantics=(_MATCH.format(branches) if has_branches else "") + _ERRORS,
            metrics=declared_metrics(observation, self._horizons, has_branches),
            packages=[*starts.packages, *(["scikit-image"] if has_images else [])],
            counts_seeds=not has_branches,
            fit_to_models=self._fit_to_models,
        )

    def sample_requests(self, count: int) -> list[JSONDict]:
        """Return arguments for `forge.rollout`, for a context and a stride of 1."""
        return [self._request(self._sample(seed), seed) for seed in range(count)]

    def close(self) -> None:
        """Close the environment, or the data set's files."""
        self._starts.close()

    def _shared_context(self, specs: Mapping[str, RolloutSpec]) -> int:
        """Return how many observations, one for each environment step, lead up to every start."""
        needs = {name: past_steps(spec) + 1 for name, spec in specs.items()}
        name = max(needs, key=needs.__getitem__)
        if self._context is not None and needs[name] > self._context:
            raise WorldForgeError(
                f"the model {name!r} needs a history of {needs[name]} steps, and the option "
                f"prediction.context gives {self._context}. Raise the option, or leave it out"
            )
        return self._context or needs[name]

    def _fit_to_models(self, specs: Mapping[str, RolloutSpec]) -> tuple[JSONDict, int | None]:
        shared, stride = self._shared_context(specs), max(spec.stride for spec in specs.values())
        # As a recorded option, it gives a model the same starts when it is run again alone.
        options = {"context": shared} if shared > 1 else {}
        return options, self._starts.count(shared - 1 + self._horizons[0] * stride)

    def _sample(self, seed: int) -> Truth:
        try:
            return self._starts.draw(seed, RolloutSpec(), 0, self._horizons[0])
        except EnvironmentFailedError as error:
            raise WorldForgeError(str(error)) from error

    def _request(self, truth: Truth, seed: int) -> JSONDict:
        return {
            "observations": truth.history,
            "actions": truth.actions,
            "past_actions": truth.past_actions,
            "instruction": self._instruction or truth.instruction,
            "seed": model_seed(seed),
        }

    def _warn_once(self, message: str, *values: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logging.getLogger("worldforge").warning(message, *values)

    def _warn_if_short(self, steps: int) -> None:
        if steps < self._horizons[0]:
            self._warn_once(
                "random actions end an episode of %s within %d predicted steps. Such a start has "
                "no figures for the horizons that it does not reach",
                self._starts.name,
                self._horizons[0],
            )

    def _rewards(self, predicted: Array | None, truth: Truth) -> tuple[Array, Array] | None:
        if predicted is None:
            return None
        if truth.rewards is None:
            self._warn_once("the rewards of a data set are not read, so there is no reward_mse")
            return None
        if truth.reward_fault:
            raise EnvironmentFailedError(truth.reward_fault)
        return predicted, truth.rewards

    def _evaluate(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        specs = {name: context.forge.rollout_spec(name) for name in context.providers}
        spec, shared = specs[context.provider], self._shared_context(specs)
        with blaming_the_source():
            truth = self._starts.draw(context.seed, spec, shared - 1, self._horizons[0], context)
        last, observed, latent = trees.taken(truth.history, -1), None, None
        conditions = {"prediction.context": shared, "stride": spec.stride}
        conditions |= {"sampling": True} if self._samples else {}
        self._warn_if_short(truth.actions.shape[1] // spec.stride)
        request = self._request(truth, context.seed)
        try:
            predicted = ensembles.predict(context, request, self._samples)
        except ensembles.CannotSampleError:
            conditions["sampling"] = False  # The model is not worse for it, so it gets no verdict.
            raise
        finally:
            unit = truth.origin.get("dataset_episode")
            context.mark_start([truth.origin, last], unit=unit, conditions=conditions)
        if predicted.observation is not None:
            observed = Comparison.of(predicted.observation, truth.futures, last, predicted.samples)
        if predicted.latent is not None:
            if "encode" in context.forge.provider_operations(context.provider):
                latent = _in_latents(context, predicted.latent, truth.futures, last)
            elif observed is None:
                raise ProviderError("a model that predicts only latents needs encode(observations)")
        rewards = self._rewards(predicted.reward, truth)
        metrics = scored(truth.futures, observed, latent, self._horizons, rewards)
        if shown := observed or latent:
            pictures = Pictures(shown, "observation" if observed else "latent")
            pictures.attach_figures(context, self._horizons)
            context.attach_data("timeline", pictures.timeline(truth, rewards))
        metrics["start"] = truth.origin
        return context.outcome(
            metrics=metrics | ({"stride": spec.stride} if spec.stride > 1 else {})
        )


def _in_latents(
    context: EvaluationContext, predicted: Tree, futures: Tree, last: Tree
) -> Comparison:
    """Encode the last observation and the true futures, in one call."""
    count, steps = next(iter(trees.leaves(futures).values())).shape[:2]
    batch = trees.mapped(
        lambda one, paths: np.concatenate([one[None], paths.reshape(count * steps, *one.shape)]),
        trees.mapped(np.asarray, last),
        futures,
    )
    encoded = context.forge.encode(context.provider, batch)
    true = trees.mapped(lambda rows: rows[1:].reshape(count, steps, *rows.shape[1:]), encoded)
    compared = Comparison.of(predicted, true, trees.taken(encoded, 0))
    ours, theirs = ({key: side[key].shape[2:] for key in side} for side in compared[:2])
    if ours != theirs:
        raise ProviderError(
            f"a latent of rollout() is {ours.get('', ours)}, and one of encode() "
            f"{theirs.get('', theirs)}"
        )
    if not all(np.isfinite(rows).all() for rows in trees.leaves(encoded).values()):
        raise ProviderError("encode() gave a NaN or an infinity for a true observation")
    return compared


def _horizons(given: list[int] | int | str) -> list[int]:
    """Return them with the longest first."""
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    texts = [str(part).strip() for part in parts]
    if not texts or not all(
        text.isdecimal() and 0 < int(text) <= _LONGEST_HORIZON for text in texts
    ):
        raise WorldForgeError(
            f"horizons must be from 1 to {_LONGEST_HORIZON:,}, such as 1,5,10, not {given!r}"
        )
    return sorted(set(map(int, texts)), reverse=True)
