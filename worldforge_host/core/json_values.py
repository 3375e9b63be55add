"""JSON-native data: null, bool, int, finite float, str, list, and dict with str keys."""

import gc
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import orjson

from worldforge_host.core.errors import WorldForgeError

JSONDict = dict[str, Any]

MAX_DEPTH = 100
_LARGE = 1_000_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def plain(value: Any, name: str) -> Any:
    """Return a JSON-native copy of `value`, or raise `WorldForgeError` naming the bad part.

    numpy scalars become plain numbers. Tuples, arrays and other objects are refused.
    """
    # What survives a round trip unchanged is JSON-native, and that is far quicker than a walk.
    try:
        text = orjson.dumps(value)
        if len(text) <= 2 * MAX_DEPTH or _is_shallow(text):
            copy = parsed(text)
            if copy == value:
                return copy
    except TypeError:
        pass
    return _walk(value, name, name, 0)


def parsed(text: bytes) -> Any:
    """Parse JSON that orjson wrote."""
    if len(text) < _LARGE:
        return orjson.loads(text)
    with collector_paused():
        return orjson.loads(text)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection. Parsing creates no cycles, and collecting triples its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def plain_object(value: Any, name: str) -> JSONDict:
    if not isinstance(value, dict):
        raise WorldForgeError(f"{name} must be a dict, not {type_name(value)}")
    copy: JSONDict = plain(value, name) if value else {}
    return copy


def unwrap_scalar(value: Any) -> Any:
    """Return the Python value inside a numpy scalar, and anything else as it is."""
    if getattr(value, "shape", None) != ():
        return value
    return float(value) if getattr(value.dtype, "kind", None) == "f" else value.item()


def type_name(value: object) -> str:
    return "None" if value is None else type(value).__name__


def canonical_json(value: object) -> str:
    """Format `value` as reports and their digests do."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def indented_json(value: object) -> str:
    """Format `value` as manifests and summaries do."""
    return json.dumps(value, sort_keys=True, indent=2, allow_nan=False)


def digest_bytes(content: bytes) -> str:
    return f"sha256:{sha256(content).hexdigest()}"


def digest_json(value: object) -> str:
    return digest_bytes(canonical_json(value).encode())


def _is_shallow(text: bytes) -> bool:
    """Tell whether JSON keeps within `MAX_DEPTH`, by peeling off its innermost brackets."""
    if text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return True
    brackets = _STRING.sub(b"", text).translate(_BRACES_TO_BRACKETS, _ALL_BUT_BRACKETS)
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return not brackets


def _walk(value: Any, root: str, place: str, depth: int) -> Any:
    if not isinstance(value, list | dict):
        return _scalar(unwrap_scalar(value), place)
    if depth >= MAX_DEPTH:
        raise WorldForgeError(f"{root} is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list):
        return [_walk(item, root, f"{place}[{i}]", depth + 1) for i, item in enumerate(value)]
    for key in value:
        if not isinstance(key, str):
            raise WorldForgeError(f"{place} has the key {key!r}, but keys must be strings")
    return {
        _scalar(key, place): _walk(item, root, f"{place}.{key}", depth + 1)
        for key, item in value.items()
    }


def _scalar(value: object, place: str) -> object:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise WorldForgeError(f"{place} must fit in 64 bits; pass a larger integer as text")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise WorldForgeError(f"{place} must be finite, not {value}")
        return float(value)
    raise WorldForgeError(
        f"{place} must be JSON-native (null, bool, number, str, list or dict), "
        f"not {type_name(value)}"
    )
