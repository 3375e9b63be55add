"""Natural sort order: 9 before 10, and 1e-4 before 0.01."""

import math
import re
from contextlib import suppress


def natural_key(text: str) -> tuple[object, ...]:
    """Return a sort key. Numbers sort first, by value, and digits in other text as numbers."""
    if (number := as_number(text)) is not None:
        return 0, number, text
    parts = re.split(r"([0-9]{1,100})", text)
    return 1, [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def as_number(text: str) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return None
