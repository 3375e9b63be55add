"""Between an environment's own observations and actions, and the model's."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import torch
from worldforge_host import WorldForgeError, checked_array
from worldforge_provider_leworldmodel.moves import statistics_for
from worldforge_provider_leworldmodel.settings import PUSHT_STATISTICS, Conventions

FROM_PIXELS = "--env worldforge_provider_leworldmodel.environments:from_pixels"
# No training action lies this many standard deviations out.
_MOST_DEVIATIONS = 100


def frames_in(observations: Any, key: str | None, *, is_stacked: bool = True) -> torch.Tensor:
    """Return the images under `key`, or else the only ones or `pixels`, with a leading axis."""
    parts = {
        name: np.asarray(part if is_stacked else [part]) for name, part in _leaves(observations, "")
    }
    images = [name for name, part in parts.items() if part.ndim == 4 and part.shape[-1] == 3]
    key = key or (images[0] if len(images) == 1 else "pixels")
    if key not in images:
        found = ", ".join(f"{name} {part.shape[1:]}" for name, part in parts.items())
        advice = (
            "Choose one with the option image_key"
            if images
            else f"For an environment of stable-worldmodel, give {FROM_PIXELS}"
        )
        raise WorldForgeError(
            f"the model takes one image of (height, width, 3), and the observation has {found}. "
            + advice
        )
    shape = ("frames", "height", "width", 3)
    return torch.from_numpy(checked_array(parts[key], key, shape, dtype="uint8"))


class Scaler:
    """An environment's actions of `axes` values. Standardised, `stride` of them make one step."""

    def __init__(self, conventions: Conventions, axes: int, width: int) -> None:
        statistics, stride = conventions.statistics, conventions.stride
        if statistics is None:
            raise WorldForgeError(
                "give the options move_mean and move_std of the model's training actions: for "
                f"PushT {PUSHT_STATISTICS.mean} and {PUSHT_STATISTICS.std}, or [0] and [1] "
                "if they were not standardised"
            )
        if axes * stride != width:
            advice = "" if width % axes else f". Set the option stride={width // axes}"
            raise WorldForgeError(
                f"the model takes {width} values a step, not {stride} actions of {axes}{advice}"
            )
        self._mean, self._std = statistics_for(statistics, axes)
        self._axes, self._width = axes, width

    def steps(self, actions: torch.Tensor) -> torch.Tensor:
        """Turn (sequences, actions, axes) into the model's (sequences, steps, width)."""
        standard = (actions - self._mean) / self._std
        furthest = float(standard.abs().max())
        if furthest > _MOST_DEVIATIONS and (self._std != 1).any():
            raise WorldForgeError(
                f"an action lies {furthest:,.0f} times move_std from move_mean, so the model was "
                "trained on another kind. gym-pusht takes targets, and stable-worldmodel's PushT "
                "takes moves: only pusht-control and pusht-ranking convert them"
            )
        return standard.float().reshape(len(actions), -1, self._width)

    def actions(self, steps: torch.Tensor) -> torch.Tensor:
        """Turn the model's (steps, width) into (actions, axes)."""
        return steps.reshape(-1, self._axes) * self._std + self._mean


def model_steps(
    actions: Any, past_actions: Any, frames: int, conventions: Conventions, width: int
) -> torch.Tensor:
    """Return the steps between so many frames, followed by those of each sequence of actions."""
    given = checked_array(actions, "actions", ("sequences", "actions", "values"), dtype="float64")
    sequences, count, axes = given.shape
    scaler = Scaler(conventions, axes, width)
    if count % conventions.stride:
        raise WorldForgeError(f"{count} actions are not whole steps of {conventions.stride}")
    if between := (frames - 1) * conventions.stride:
        past = checked_array(past_actions, "past_actions", (between, axes), dtype="float64")
        given = np.concatenate([np.broadcast_to(past, (sequences, between, axes)), given], axis=1)
    return scaler.steps(torch.from_numpy(given))


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(part, f"{name}.{key}" if name else key)
    else:
        yield name or "observation", value
