"""Placing numbers along an axis of an SVG plot."""

import math
from typing import NamedTuple


class Axis(NamedTuple):
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """Return the pixel and the label of each round value."""
        rough = (self.high - self.low) / most
        magnitude = 10 ** math.floor(math.log10(rough))
        step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= rough)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(multiple * step), f"{multiple * step:,.7g}") for multiple in multiples]
