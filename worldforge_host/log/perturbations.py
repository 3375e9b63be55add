"""How a run was perturbed. It is stored as an option of the suite, so every rerun repeats it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from worldforge_host.core.json_values import JSONDict

PERTURBED_BY = "perturbed_by"


class Perturbation(NamedTuple):
    """One factor at one level.

    `function` is the user's own wrapper, or its reference. For a delay that was measured, `steps`
    has each provider's.
    """

    factor: str
    level: str
    function: Any = None
    steps: Mapping[str, int] = {}

    def __str__(self) -> str:
        return f"{self.factor}={self.level}"

    def as_option(self) -> JSONDict:
        return {name: value for name, value in self._asdict().items() if value}


def perturbation_in(options: Mapping[str, Any]) -> Perturbation | None:
    given = options.get(PERTURBED_BY)
    if not (isinstance(given, dict) and {"factor", "level"} <= given.keys()):
        return None
    factor, level = str(given["factor"]), str(given["level"])
    return Perturbation(factor, level, given.get("function"), given.get("steps") or {})


def clean_level(factor: str) -> str:
    """Return the level at which a factor changes nothing."""
    return {"action_gain": "1", "blank": "none"}.get(factor, "0")
