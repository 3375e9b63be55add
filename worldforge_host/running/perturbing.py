"""From what `--perturb` says to the factor that one episode gets."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numpy as np

from worldforge_host.core import checks
from worldforge_host.core.errors import CannotPerturbError
from worldforge_host.core.ordering import as_number
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.running.factors import FACTORS, Factor, Task

MEASURED = "measured@"
# What a factor's level must be, and the highest one.
_NUMBER, _CHANCE = ("a number from 0", 1e12), ("a chance from 0 to 1", 1)
_LEVELS = {
    "delay": ("a whole number of steps up to 10,000", 10_000),
    "dropped_frames": _CHANCE,
    "sticky_actions": _CHANCE,
}


class Rehearsed(BaseException):
    """Ends a rehearsal at the start of its episode. No evaluator's `except Exception` takes it."""

    def __init__(self, task: Task, *, is_imagined: bool) -> None:
        self._task, self._is_imagined = task, is_imagined

    def check(self, perturbations: Sequence[Perturbation]) -> None:
        for perturbation in perturbations:
            if perturbation.function and self._is_imagined:
                raise CannotPerturbError(f"{perturbation}: a world model cannot be wrapped")
            if not perturbation.level.startswith(MEASURED):
                factor_for(perturbation, self._task, "", 0)


def factor_levels(given: Any, levels: Sequence[object]) -> list[Perturbation]:
    """Check one factor of `--perturb`. `given` is its name, or the user's function."""
    function = given if callable(given) or ":" in checks.text(given, "a factor") else None
    name = getattr(given, "__name__", type(given).__name__) if callable(given) else given
    name = name.rpartition(":")[2] if function else name.strip().replace("-", "_")
    if not (function or name in FACTORS):
        checks.refuse("a factor", f"one of {', '.join(FACTORS)} or file.py:function", given)
    texts = [str(level_of(Perturbation(name, str(one).strip(), function))) for one in levels]
    checks.unique(texts, f"the level of {name}")
    return [Perturbation(name, text, function) for text in texts]


def control_rate(level: str) -> float | None:
    """Return the HZ of a delay `measured@HZ`."""
    return as_number(level.removeprefix(MEASURED)) if level.startswith(MEASURED) else None


def factor_for(perturbation: Perturbation, task: Task, provider: str, seed: int) -> Factor | None:
    """Build an episode's factor. Its random stream is the same for every provider and level."""
    if perturbation.function:
        return None
    level = perturbation.steps[provider] if perturbation.steps else level_of(perturbation)
    stream = int.from_bytes(sha256(f"perturbation:{seed}".encode()).digest()[:8])
    try:
        return FACTORS[perturbation.factor](level, task, np.random.default_rng(stream))
    except CannotPerturbError as error:
        raise CannotPerturbError(f"{perturbation}: {error.args[0]}") from None


def level_of(perturbation: Perturbation) -> Any:
    """Return the checked level, as a number if it is one."""
    name, text, number = perturbation.factor, perturbation.level, as_number(perturbation.level)
    if number is not None and number.is_integer() and abs(number) < 2**53:
        number = int(number)
    if perturbation.function or name == "blank":
        checks.text(text, f"a level of {name}")
        return text if number is None or name == "blank" else number
    if name == "delay" and (control_rate(text) or 0) > 0:
        return text
    expected, highest = _LEVELS.get(name, _NUMBER)
    if number is None or not 0 <= number <= highest or (name == "delay" and number % 1):
        checks.refuse(f"a level of {name}", expected, text)
    return number
