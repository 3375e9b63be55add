"""The metrics that `prediction` declares, and their values for one start."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from worldforge_host import JSONDict, Metric, ProviderError
from worldforge_suite_standard.world_models import measures, trees, uncertainty
from worldforge_suite_standard.world_models.measures import Paths
from worldforge_suite_standard.world_models.trees import Array, Tree

_OWN_SPACE = "the model's own units, which do not compare between models"
_IDEAL = "shares (best at 0.9)"


class Comparison(NamedTuple):
    """Predicted and true paths (K, H, ...), and the last that the model was shown, by key.

    If the model gave `draws` (S, K, H, ...), the predicted paths are their mean.
    """

    predicted: Paths
    true: Paths
    last: Paths
    draws: Paths | None = None

    @classmethod
    def of(cls, predicted: Tree, true: Tree, last: Tree, draws: Tree = None) -> "Comparison":
        """Flatten trees of one structure."""
        flat = None if draws is None else trees.leaves(draws)
        return cls(trees.leaves(predicted), trees.leaves(true), trees.leaves(last), flat)

    def sound_steps(self) -> int:
        """Count the steps before the prediction diverges. A mean could hide one wild draw."""
        draws = {key: one.reshape(-1, *one.shape[2:]) for key, one in (self.draws or {}).items()}
        return measures.sound_steps(draws or self.predicted, self.true, self.last)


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
        for name in ("mse", "copy_mse", "crps"):
            yield Metric(prefix + name, higher_is_better=False, low=0)
        yield Metric(f"{prefix}coverage90", higher_is_better=None, unit=_IDEAL, low=0, high=1)
        if branches and not prefix:
            yield Metric("reward_mse", higher_is_better=False, low=0)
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
    futures: Tree,
    observed: Comparison | None,
    latent: Comparison | None,
    horizons: Sequence[int],
    rewards: tuple[Array, Array] | None = None,
) -> JSONDict:
    """Return the metrics of one start. Past a divergence, the model's errors are None.

    `rewards` are the predicted and the true ones.
    """
    given = [one for one in (observed, latent) if one is not None]
    true = trees.leaves(futures)
    count, steps = next(iter(true.values())).shape[:2]
    sound = min(one.sound_steps() for one in given)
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
        if observed and observed.draws:
            values |= _spread(observed.draws, observed.true, horizon - 1, is_sound)
        if rewards:
            values["reward_mse"] = _reward_error(*rewards, horizon - 1) if is_sound else None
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
            require_pixel_values(guess[key], paths)
            pixels = (trees.as_pixels(one, paths[0]) for one in (guess[key], paths))
            found |= measures.image_quality(*pixels)
        figures |= {(_prefix(key, true), name): value for name, value in found.items()}
    return figures


def _spread(draws: Paths, true: Paths, step: int, is_sound: bool) -> JSONDict:
    """Return the figures of the draws: over all numbers, and for each key if there are several."""
    groups = {_prefix(key, true): [key] for key in true} | {"": list(true)}
    if not is_sound:
        return {prefix + name: None for prefix in groups for name in ("crps", "coverage90")}

    pairs = {key: (draws[key][:, :, step], true[key][:, step]) for key in true}
    for drawn, actual in pairs.values():
        if trees.is_image(actual[0]):  # Their mean no longer has the type that this looks for.
            require_pixel_values(drawn, actual)
    scores = {key: uncertainty.crps(*pair) for key, pair in pairs.items()}
    covered = {key: uncertainty.coverage(*pair) for key, pair in pairs.items()}
    figures: JSONDict = {}
    for prefix, keys in groups.items():
        total = math.fsum(scores[key].sum() for key in keys)
        figures[f"{prefix}crps"] = total / sum(scores[key].size for key in keys)
        if tested := sum(covered[key][1] for key in keys):
            shares = measures.sum_in_any_order(covered[key][0] for key in keys) / tested
            curve = dict(zip(map(str, uncertainty.LEVELS), shares.tolist(), strict=True))
            figures[f"{prefix}coverage90"] = curve["90"]
            figures |= {} if prefix else {"calibration": curve}
    return figures


def _reward_error(predicted: Array, true: Array, step: int) -> float | None:
    with np.errstate(over="ignore"):
        error = measures.squared_error((predicted[:, step], true[:, step]))
    return error if math.isfinite(error) else None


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


def require_pixel_values(predicted: Array, true: Array) -> None:
    if true.dtype.kind == "f":
        if predicted.dtype == np.uint8 and predicted.max() > 1:
            raise ProviderError("the predicted images are uint8. Return floats from 0 to 1")
    elif predicted.dtype.kind == "f" and 0 < np.abs(predicted).max() <= 1.5 < true.max() / 8:
        raise ProviderError(
            "the predicted images seem to be normalised. Return uint8, or floats from 0 to 255"
        )


def _prefix(key: str, observation: Paths) -> str:
    return f"{key}/" if len(observation) > 1 else ""
