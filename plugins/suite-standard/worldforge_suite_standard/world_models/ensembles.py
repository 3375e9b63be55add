"""One prediction with its `samples`, from a model that returns them or draws one for each seed."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from worldforge_host import EvaluationContext, JSONDict, ProviderError, RolloutResult
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.trees import Tree

_REMEDY = "Draw from `seed`, return `samples`, or run this model without the option"


class CannotSampleError(ProviderError):
    """The run asks for samples, and the model gives only one prediction."""


def predict(context: EvaluationContext, request: JSONDict, samples: int | None) -> RolloutResult:
    """Return the model's prediction. Where there are several draws, each part is their mean."""
    rollout = partial(context.forge.rollout, context.provider, **request)
    first = rollout()
    if first.samples is not None:
        return first._replace(observation=_mean(first.samples))
    if samples is None:
        return first

    if "seed" not in context.forge.rollout_keywords(context.provider):
        raise CannotSampleError(f"samples={samples} needs a rollout() that names `seed`. {_REMEDY}")
    seeds = ((request["seed"] + number) % 2**32 for number in range(1, samples))
    draws = [first, *(rollout(seed=seed) for seed in seeds)]
    observations, latents, rewards = (
        _stacked([getattr(draw, part) for draw in draws], part)
        for part in ("observation", "latent", "reward")
    )
    if not _varies(latents if observations is None else observations):
        raise CannotSampleError(
            f"samples={samples} got the same prediction for every seed. {_REMEDY}"
        )
    return RolloutResult(_mean(observations), _mean(rewards), _mean(latents), observations)


def _stacked(parts: Sequence[Tree | None], name: str) -> Tree | None:
    if all(part is None for part in parts):
        return None
    forms = [{key: np.shape(leaf) for key, leaf in trees.leaves(one).items()} for one in parts]
    if any(form != forms[0] for form in forms):
        raise ProviderError(f"rollout() must return its {name} in the same form for every seed")
    return trees.stacked(parts)


def _varies(draws: Tree) -> bool:
    """Draws that are not finite pass, so that they are counted as diverged."""
    leaves = trees.leaves(draws).values()
    return any((leaf != leaf[0]).any() or not np.isfinite(leaf).all() for leaf in leaves)


def _mean(draws: Tree | None) -> Tree | None:
    if draws is None:
        return None
    with np.errstate(invalid="ignore", over="ignore"):  # A rollout may diverge.
        return trees.mapped(lambda leaf: leaf.mean(axis=0, dtype=float), draws)
