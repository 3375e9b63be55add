"""The metrics that `prediction` declares, and their values for one start."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from worldforge_host import JSONDict, Metric, ProviderError
from worldforge_suite_standard.world_models import measures, trees
from worldforge_suite_standard.world_models.measures import Paths
from worldforge_suite_standard.world_models.trees import Array, Tree

_OWN_SPACE = "the model's own units, which do not compare between models"


class Comparison(NamedTuple):
    """Predicted and true paths (K, H, ...), and the last that the model was shown, by key."""

    predicted: Paths
    true: Paths
    last: Paths

    @classmethod
    def of(cls, predicted: Tree, true: Tree, last: Tree) -> "Comparison":
        """Flatten three trees of one structure."""
        return cls(*map(trees.leaves, (predicted, true, last)))


def declared_metrics(observation: Tree, horizons: Sequence[int], branches: bool) -> list[Metric]:
    """Return the metrics for observations like this one. `horizons` has the longest first."""
    per_horizon = list(_per_horizon(trees.leaves(observation), branches))
    metrics = [
        Metric(f"{one.name}@{horizon}", one.higher_is_better, one.unit, one.low, one.high)
        for horizon in horizons
        for one in per_horizon
    ]
    return [*metrics, Metric("diverged", higher_is_better=False, low=0, high=1)]


def _per_horizon(observation: Paths, branches: bool) -> Iterator[Metric]:
    if branches:
        yield Metric("action_match", low=0, high=1)
    # The errors over all keys come first, so that no single key gives the headline.
    for prefix in dict.fromkeys(["", *(_prefix(key, observation) for key in sorted(observation))]):
        for name in ("mse", "copy_mse"):
            yield Metric(prefix + name, higher_is_better=False, low=0)
    for key, value in sorted(observation.items()):
        prefix = _prefix(key, observation)
        for whose in ("", "copy_") if trees.is_image(value) else ():
            yield Metric(f"{prefix}{whose}psnr", unit="dB", low=0, high=measures.HIGHEST_PSNR)
            yield Metric(f"{prefix}{whose}ssim", low=-1, high=1)
    # It comes before the errors, so that a collapsed encoder's error of 0 is never the headline.
    yield Metric("latent_beats_copy", low=0, high=1)
    for name in ("latent_mse", "latent_copy_mse"):
        yield Metric(name, higher_is_better=False, unit=_OWN_SPACE, low=0)
    if branches:
        yield Metric("match_ceiling", low=0, high=1)


def scored(
    futures: Tree, observed: Comparison | None, latent: Comparison | None, horizons: Sequence[int]
) -> JSONDict:
    """Return the metrics of one start. Past a divergence, the model's errors are None."""
    given = [one for one in (observed, latent) if one is not None]
    true = trees.leaves(futures)
    count, steps = next(iter(true.values())).shape[:2]
    sound = min(measures.sound_steps(*one) for one in given)
    metrics: JSONDict = {"diverged": float(sound < steps)}
    matches = measures.action_matches(given[0].predicted, given[0].true, sound) if count > 1 else []
    ceilings = measures.match_ceilings(true) if count > 1 else []
    for horizon in (horizon for horizon in horizons if horizon <= steps):
        values: JSONDict = {}
        is_sound = horizon <= sound
        if count > 1:
            values["action_match"] = matches[horizon - 1] if is_sound else 0.0
            values["match_ceiling"] = ceilings[horizon - 1]
        if observed:
            values |= _errors(observed, horizon - 1, is_sound)
        if latent:
            values |= _latent_errors(latent, horizon - 1, is_sound)
        metrics |= {f"{name}@{horizon}": value for name, value in values.items()}
    return metrics


def _errors(observed: Comparison, step: int, is_sound: bool) -> JSONDict:
    true, predicted, copied = _at_step(observed, step)
    of_copy = _figures(copied, true)
    own = _figures(predicted, true) if is_sound else dict.fromkeys(of_copy)
    return {
        prefix + whose + name: value
        for whose, figures in (("", own), ("copy_", of_copy))
        for (prefix, name), value in figures.items()
    }


def _figures(guess: Paths, true: Paths) -> dict[tuple[str, str], float | None]:
    """Return the errors of one step, by their key's prefix and their name."""
    figures: dict[tuple[str, str], float | None] = {("", "mse"): _pooled_error(guess, true)}
    for key, paths in true.items():
        found = {"mse": measures.squared_error((guess[key], paths))}
        if trees.is_image(paths[0]):
            _require_pixel_values(guess[key], paths)
            pixels = (trees.as_pixels(one, paths[0]) for one in (guess[key], paths))
            found |= measures.image_quality(*pixels)
        figures |= {(_prefix(key, true), name): value for name, value in found.items()}
    return figures


def _latent_errors(latent: Comparison, step: int, is_sound: bool) -> JSONDict:
    true, predicted, copied = _at_step(latent, step)
    error = _pooled_error(predicted, true) if is_sound else None
    copy_error = _pooled_error(copied, true)
    return {
        "latent_beats_copy": float(error is not None and error < copy_error),
        "latent_mse": error,
        "latent_copy_mse": copy_error,
    }


def _at_step(compared: Comparison, step: int) -> tuple[Paths, Paths, Paths]:
    """Return what was true at a step, what the model predicted, and what a copy would."""
    true = {key: paths[:, step] for key, paths in compared.true.items()}
    predicted = {key: compared.predicted[key][:, step] for key in true}
    copied = {key: np.broadcast_to(compared.last[key], true[key].shape) for key in true}
    return true, predicted, copied


def _pooled_error(guess: Paths, true: Paths) -> float:
    return measures.squared_error(*((guess[key], true[key]) for key in true))


def _require_pixel_values(predicted: Array, true: Array) -> None:
    if true.dtype.kind == "f":
        if predicted.dtype == np.uint8 and predicted.max() > 1:
            raise ProviderError("the predicted images are uint8. Return floats from 0 to 1")
    elif predicted.dtype.kind == "f" and 0 < np.abs(predicted).max() <= 1.5 < true.max() / 8:
        raise ProviderError(
            "the predicted images seem to be normalised. Return uint8, or floats from 0 to 255"
        )


def _prefix(key: str, observation: Paths) -> str:
    return f"{key}/" if len(observation) > 1 else ""
