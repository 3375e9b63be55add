"""The figures of `prediction`. Paths are arrays of (sequences, steps, ...), by their keys."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction

import numpy as np

from worldforge_suite_standard.world_models.trees import Array

Paths = Mapping[str, Array]

# A prediction has diverged once it is this many times as large as anything true.
_DIVERGENCE = 1000.0
# An exact image has an infinite PSNR, which no mean could hold.
HIGHEST_PSNR = 100.0
SMALLEST_SSIM_SIDE = 7


def sound_steps(predicted: Paths, true: Paths, last: Paths) -> int:
    """Count the steps before any sequence holds a NaN, an infinity or a runaway number."""
    counts = []
    for key, paths in predicted.items():
        largest = max(1.0, *(np.abs(side[key].astype(float)).max() for side in (true, last)))
        is_sound = np.abs(paths) <= _DIVERGENCE * largest
        by_step = is_sound.reshape(*paths.shape[:2], -1).all(axis=(0, 2))
        counts.append(paths.shape[1] if by_step.all() else int(by_step.argmin()))
    return min(counts)


def squared_error(*pairs: tuple[Array, Array]) -> float:
    """The mean over all numbers of the pairs, each of a predicted and a true array."""
    squares = [np.subtract(predicted, true, dtype=float) ** 2 for predicted, true in pairs]
    return math.fsum(part.sum() for part in squares) / sum(part.size for part in squares)


def sum_in_any_order(arrays: Iterable[Array]) -> Array:
    """Add arrays of one shape. Sorting keeps their order from changing how the sum rounds."""
    return np.asarray(np.sort(list(arrays), axis=0).sum(axis=0))


def action_matches(predicted: Paths, true: Paths, steps: int) -> list[float]:
    """Return `action_match` for each horizon from 1 to `steps`.

    Each key weighs by how far the actions spread its true paths, so that pixels do not drown a
    state. A key that they do not spread has nothing to tell.
    """
    count = len(next(iter(true.values())))
    distances = {key: np.zeros((count, count)) for key in true}
    spreads, matches = dict.fromkeys(true, 0.0), []
    for step in range(steps):
        for key in true:
            ours, theirs = (_centred(side[key][:, step]) for side in (predicted, true))
            # Not by a matrix product, which may round equal rows differently and break a tie.
            distances[key] += [((path - theirs) ** 2).sum(axis=1) for path in ours]
            spreads[key] += float((theirs**2).sum())
        weighted = (distances[key] / spread for key, spread in spreads.items() if spread)
        total = sum_in_any_order([np.zeros((count, count)), *weighted])
        matches.append(_share_nearest_their_own(total))
    return matches


def match_ceilings(true: Paths) -> list[float]:
    """Return, for each horizon, the share of true paths that differ: an exact model's match."""
    count, steps = next(iter(true.values())).shape[:2]
    kinds, shares = [0] * count, []
    for step in range(steps):
        seen: dict[tuple[object, ...], int] = {}
        for row in range(count):
            # Adding zero makes -0.0 and 0.0 one.
            now = tuple((paths[row, step] + 0).tobytes() for paths in true.values())
            kinds[row] = seen.setdefault((kinds[row], now), len(seen))
        shares.append(len(seen) / count)
    return shares


def image_quality(predicted: Array, true: Array) -> dict[str, float]:
    """Return the mean PSNR and SSIM of images that are stacked on a first axis."""
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    pairs = list(zip(true.astype(float), np.clip(predicted, 0, 255).astype(float), strict=True))
    with np.errstate(divide="ignore"):
        ratios = [
            min(peak_signal_noise_ratio(*pair, data_range=255), HIGHEST_PSNR) for pair in pairs
        ]
    quality = {"psnr": math.fsum(ratios) / len(pairs)}
    if min(true.shape[1:3]) >= SMALLEST_SSIM_SIDE:
        values = [structural_similarity(*pair, data_range=255, channel_axis=-1) for pair in pairs]
        quality["ssim"] = min(math.fsum(values) / len(pairs), 1.0)
    return quality


def _centred(values: Array) -> Array:
    flat = values.reshape(len(values), -1).astype(float)
    flat -= flat[0].copy()  # Equal rows then give exact zeros, which their mean alone would not.
    return np.asarray(flat - flat.mean(axis=0))


def _share_nearest_their_own(distances: Array) -> float:
    """Rows are predicted paths, and columns true ones. Fractions keep chance at exactly 1/K."""
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    credits = (Fraction(int(row[own]), int(row.sum())) for own, row in enumerate(is_nearest))
    return float(sum(credits) / len(distances))
