"""The host's one audit hook. Python cannot remove a hook, so listeners must idle between runs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

_listeners: dict[str, Callable[..., None]] = {}


def listen(event: str, listener: Callable[..., None]) -> None:
    if not _listeners:
        sys.addaudithook(_dispatch)
    _listeners[event] = listener


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:  # Python calls this for every `id()` too, so it must be quick.
        _listeners[event](*arguments)
