"""The provider's options, in groups. Importing this needs no torch."""

from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    name: str
    revision: str | None
    cache_dir: Path | None
    is_trusted: bool


class Search(NamedTuple):
    """The planner draws `samples` sequences of `horizon` steps in each of its `rounds`."""

    samples: int
    rounds: int
    horizon: int


class MoveScale(NamedTuple):
    """The model takes a move as `(move / unit - mean) / std`."""

    unit: float
    mean: list[float]
    std: list[float]
