"""The clock of a provider's call: its duration, its notes, and the time that is left."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic, perf_counter_ns
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# A client times out just after the host does, so that a timeout is always logged the same way.
_GRACE_SECONDS = 0.02

_seconds_left: ContextVar[Callable[[], float] | None] = ContextVar("seconds_left", default=None)
notes_of_call: ContextVar[list[Any] | None] = ContextVar("notes_of_call", default=None)


class TimeLimits(NamedTuple):
    """Timeouts in seconds: `call` for each call and reset, `load` for each loading step."""

    call: float | None = None
    load: float | None = None


class CallTiming:
    """How long a call took, if it began, and the notes that the provider emitted in it."""

    __slots__ = ("duration_ms", "notes")

    def __init__(self) -> None:
        self.duration_ms: float | None = None
        self.notes: list[Any] = []


def timed(invoke: Callable[[], object], timing: CallTiming) -> object:
    token = notes_of_call.set(timing.notes)
    started = perf_counter_ns()
    try:
        return invoke()
    finally:
        timing.duration_ms = (perf_counter_ns() - started) / 1e6
        notes_of_call.reset(token)


def seconds_left() -> float | None:
    """Return how long a provider may wait for its server now, or `None` if the user set no limit.

    In a call or `reset()`, that is what remains of `--timeout`. While the provider is built or
    warmed up, it is what remains of `--load-timeout`, or else `--timeout` for each wait. Ask on
    the thread that the host called, before each wait.
    """
    ask = _seconds_left.get()
    return None if ask is None else ask()


def call_with_deadline(
    call: Callable[[], T], total_seconds: float | None, each_wait: float | None = None
) -> T:
    """Make a call in which `seconds_left()` counts down `total_seconds`, or is `each_wait`."""
    if total_seconds is not None:
        deadline = monotonic() + total_seconds + _GRACE_SECONDS
        token = _seconds_left.set(lambda: max(deadline - monotonic(), 0.0))
    else:
        token = _seconds_left.set(None if each_wait is None else lambda: each_wait)
    try:
        return call()
    finally:
        _seconds_left.reset(token)
