"""The settings that decide a LIBERO score."""

from typing import Literal, NamedTuple

from worldforge_host import WorldForgeError

_RANGES = {
    "max_steps": (1, 10**6),
    "idle_steps": (0, 1000),
    "image_size": (16, 2048),
    "layout_seed": (0, 2**32 - 1),
}


class Protocol(NamedTuple):
    """The suite's options of the same names."""

    observation: Literal["both", "state"]
    control: Literal["delta", "absolute"]
    max_steps: int
    idle_steps: int
    image_size: int
    layout_seed: int

    def check(self) -> None:
        """Refuse a number that is out of range."""
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise WorldForgeError(f"{name} must be from {low} to {high}, not {value}")

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._asdict().items())
