"""Where two responses differ."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from worldforge_host.core.json_values import JSONDict, digest_bytes
from worldforge_host.log.events import Difference, DriftFinding
from worldforge_host.log.headers import Tolerance

# A provider's own name is in its answers, and is not what anybody wants to know about.
_NAMES = re.compile(r"(?:state\.)?(?:metadata\.)?(?:provider|model)")
_LONGEST_SHOWN = 80
_ABSENT = "(absent)"


def compare_responses(recorded: JSONDict, answered: JSONDict, tolerance: Tolerance) -> DriftFinding:
    """Return the `first` difference that counts and the `largest` of numbers, if there are any."""
    found: DriftFinding = {}
    largest = 0.0
    for field, old, new in _unequal(recorded, answered, "", tolerance.ignore):
        entry: Difference = {"field": field, "recorded": _shown(old), "answered": _shown(new)}
        if type(old) in (int, float) and type(new) in (int, float):
            entry["difference"] = gap = min(abs(new - old), 1e308)
            if gap > largest:
                found["largest"], largest = entry, gap
            if gap <= tolerance.atol + tolerance.rtol * abs(old):
                continue
        found.setdefault("first", entry)
    return found


def _unequal(
    old: Any, new: Any, field: str, ignore: Sequence[str]
) -> Iterator[tuple[str, Any, Any]]:
    if any(field == pattern or fnmatchcase(field, pattern) for pattern in ignore):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            sides = old.get(key, _ABSENT), new.get(key, _ABSENT)
            inner = f"{field}.{key}" if field else key
            if not (all(isinstance(side, str) for side in sides) and _NAMES.fullmatch(inner)):
                yield from _unequal(*sides, inner, ignore)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _unequal(*pair, f"{field}[{index}]", ignore)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield field, old, new


def _shown(value: Any) -> Any:
    if isinstance(value, bytes):
        return digest_bytes(value)
    if isinstance(value, list | dict):
        return f"({len(value)} entries)"
    # Cutting a text could leave half of a secret, which redaction would not recognise.
    is_long = isinstance(value, str) and len(value) > _LONGEST_SHOWN
    return f"({len(value)} characters)" if is_long else value
