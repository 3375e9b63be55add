"""Where two responses differ."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from worldforge_host.model.json_values import JSONDict, digest_bytes

# A provider's own name is in its answers, and is not what anybody wants to know about.
_NAMES = re.compile(r"(?:state\.)?(?:metadata\.)?(?:provider|model)")
_LONGEST_SHOWN = 80
_ABSENT = "(absent)"


class Tolerance(NamedTuple):
    """Numbers agree within `atol + rtol * |recorded|`. `ignore` holds patterns of fields."""

    atol: float
    rtol: float
    ignore: Sequence[str] = ()


def compare_responses(recorded: JSONDict, answered: JSONDict, tolerance: Tolerance) -> JSONDict:
    """Return the `first` difference that counts and the `largest` of numbers, if there are any."""
    found: JSONDict = {}
    for field, old, new in _unequal(recorded, answered, "", tolerance.ignore):
        entry = {"field": field, "recorded": _shown(old), "answered": _shown(new)}
        if type(old) in (int, float) and type(new) in (int, float):
            entry["difference"] = gap = min(abs(new - old), 1e308)
            if gap > found.get("largest", {}).get("difference", 0):
                found["largest"] = entry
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
