"""The provider's options, in groups. Importing this needs no torch."""

from pathlib import Path
from typing import Literal, NamedTuple

Controller = Literal["auto", "pusht", "instant"]


class Source(NamedTuple):
    """Where the checkpoint is, and whether it may run code."""

    name: str
    revision: str | None
    cache_dir: Path | None
    is_trusted: bool


class Search(NamedTuple):
    """In each of its `rounds`, the planner draws `samples` sequences of `horizon` steps.

    The next round is drawn around the cheapest `elites`.
    """

    samples: int
    elites: int
    rounds: int
    horizon: int


class Statistics(NamedTuple):
    """Of the training actions, which the model takes as `(action - mean) / std`."""

    mean: list[float]
    std: list[float]


class Conventions(NamedTuple):
    """How the model's training data was written, which its checkpoint does not say.

    A control task's target is the action `(target - position) / unit`. `stride` actions of an
    environment make one step, and its image is under `image_key`.
    """

    statistics: Statistics | None
    unit: float
    controller: Controller
    stride: int
    image_key: str | None


# Those of the PushT demonstrations, as DINO-WM publishes them.
PUSHT_STATISTICS = Statistics([-0.0087, 0.0068], [0.2019, 0.2002])
