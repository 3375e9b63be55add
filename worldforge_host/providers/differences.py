"""Compares two responses and reports where they differ."""

import math
import re
import reprlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from worldforge_host.core.json_values import JSONDict, digest_bytes
from worldforge_host.log.events import Difference, DriftFinding
from worldforge_host.log.headers import Tolerance

# Responses contain the provider's and model's names, which are expected to differ.
_NAMES = re.compile(r"(?:state\.)?(?:metadata\.)?(?:provider|model)")
_LONGEST_SHOWN = 80
_MOST_WALKED = 64
_ABSENT = "(absent)"


def compare_responses(recorded: JSONDict, answered: JSONDict, tolerance: Tolerance) -> DriftFinding:
    """Return the `first` difference beyond the tolerance, and the `largest` numeric one."""
    found: DriftFinding = {}
    largest = 0.0
    for field, old, new in _unequal(recorded, answered, "", tolerance):
        entry: Difference = {"field": field, "recorded": _shown(old), "answered": _shown(new)}
        if _is_finite(old) and _is_finite(new):
            entry["difference"] = gap = min(abs(new - old), 1e308)
            if gap > largest:
                found["largest"], largest = entry, gap
            if gap <= tolerance.atol + tolerance.rtol * abs(old):
                continue
        found.setdefault("first", entry)
    return found


def _unequal(
    old: Any, new: Any, field: str, tolerance: Tolerance
) -> Iterator[tuple[str, Any, Any]]:
    if any(field == pattern or fnmatchcase(field, pattern) for pattern in tolerance.ignore):
        return
    if _are_large_arrays_alike(old, new):
        for index in _reportable_indices(old, new, tolerance):
            inner = field + "".join(f"[{position}]" for position in index)
            yield from _unequal(old[index], new[index], inner, tolerance)
        return
    # Compare values only: a list may equal an array, and a float64 a float32.
    old, new = (side.tolist() if hasattr(side, "tolist") else side for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            sides = old.get(key, _ABSENT), new.get(key, _ABSENT)
            inner = f"{field}.{key}" if field else key
            if not (all(isinstance(side, str) for side in sides) and _NAMES.fullmatch(inner)):
                yield from _unequal(*sides, inner, tolerance)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from _unequal(*pair, f"{field}[{position}]", tolerance)
    elif not _agree(old, new):
        yield field, old, new


def _agree(old: Any, new: Any) -> bool:
    """Compare two leaves. A bool never equals a number, and NaN equals NaN."""
    if isinstance(old, list | tuple | dict) or isinstance(old, bool) != isinstance(new, bool):
        return False
    return bool(old == new or (old != old and new != new))


def _are_large_arrays_alike(old: Any, new: Any) -> bool:
    kinds = {getattr(getattr(side, "dtype", None), "kind", None) for side in (old, new)}
    return kinds <= {"i", "u", "f"} and old.shape == new.shape and old.size > _MOST_WALKED


def _reportable_indices(old: Any, new: Any, tolerance: Tolerance) -> list[tuple[int, ...]]:
    """Return the indices of the few elements that could be reported, using NumPy for speed."""
    import numpy as np

    unequal = (old != new) & ((old == old) | (new == new))
    if not any("[" in pattern for pattern in tolerance.ignore):
        with np.errstate(invalid="ignore", over="ignore"):
            recorded = old.astype(float)
            gaps = np.where(unequal, abs(new - recorded), 0)
            within = np.isfinite(gaps) & (gaps <= tolerance.atol + tolerance.rtol * abs(recorded))
        chosen = np.zeros(old.shape, bool)
        largest = np.where(np.isfinite(gaps), gaps, 0).argmax()
        chosen.flat[[(unequal & ~within).argmax(), largest]] = True
        unequal &= chosen
    return list(map(tuple, np.argwhere(unequal).tolist()))


def _is_finite(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _shown(value: Any) -> Any:
    if isinstance(value, bytes):
        return digest_bytes(value)
    if isinstance(value, list | tuple | dict):
        return f"({len(value)} entries)"
    if not (isinstance(value, str | bool | None) or _is_finite(value)):
        return reprlib.repr(value)
    # Cutting a text could leave half of a secret, which redaction would not recognise.
    is_long = isinstance(value, str) and len(value) > _LONGEST_SHOWN
    return f"({len(value)} characters)" if is_long else value
