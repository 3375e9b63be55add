"""Copies a call's arguments, so that caller and provider cannot see each other's changes."""

import copy
import marshal
import sys
from collections import UserDict
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from worldforge_host.core.json_values import collector_paused

_IMMUTABLE = frozenset({type(None), bool, int, float, str, bytes})
_LARGE = 100_000


def copy_of(value: Any) -> Any:
    """Like `copy.deepcopy`, but faster. A non-leaf tensor is detached from its graph."""
    kind = type(value)
    # A value cannot come from a library that is not imported, and importing is slow.
    if (numpy := sys.modules.get("numpy")) and kind is numpy.ndarray and not value.dtype.hasobject:
        return value.copy("K")
    if kind is dict:
        copied = value.copy()
        for key, item in value.items():
            if type(item) not in _IMMUTABLE:
                copied[key] = copy_of(item)
        return copied
    if kind in _IMMUTABLE:
        return value
    if kind is list or kind is tuple:
        return kind(value if _IMMUTABLE.issuperset(map(type, value)) else map(copy_of, value))
    return _copy_of_other(value)


def _copy_of_other(value: Any) -> Any:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return copy.deepcopy(value) if value.is_leaf else value.detach().clone()
    if isinstance(value, dict | UserDict):
        mapping = copy.copy(value)
        for key, item in value.items():
            mapping[key] = copy_of(item)
        return mapping
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(copy_of, value))
    return copy.deepcopy(value)


def plain_copier(value: Any) -> Callable[[], Any] | None:
    """Return a fast function that copies `value`, or `None` unless it has only plain types."""
    try:
        # marshal alone would treat an array, or a NumPy string, as bytes.
        orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_SUBCLASS)
        packed = marshal.dumps(value, 2)
    except (TypeError, ValueError):
        return None
    return partial(marshal.loads if len(packed) < _LARGE else _unpack_large, packed)


def _unpack_large(packed: bytes) -> Any:
    with collector_paused():
        return marshal.loads(packed)
