"""Bounding the time of a call. A thread cannot be killed, so one that hangs is left behind."""

import contextvars
import threading
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_left_behind: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()


class OverdueError(Exception):
    """The call has not returned in time, and may still be running."""


def leave_behind(thread: threading.Thread) -> None:
    _left_behind.add(thread)


def calls_are_hanging() -> bool:
    """Tell whether a call that was given up on is still running, and could block the exit."""
    return any(thread.is_alive() for thread in _left_behind)


class Watchdog:
    """Runs calls on daemon threads, one for each calling thread.

    The thread is kept between calls because runtimes tie sockets and contexts to it.
    """

    def __init__(self) -> None:
        self._local = threading.local()

    def run(self, call: Callable[[], T], seconds: float) -> T:
        worker: _Worker | None = getattr(self._local, "worker", None)
        if worker is None or not worker.thread.is_alive():
            worker = self._local.worker = _Worker()
        worker.calls.put((contextvars.copy_context(), call))
        try:
            result, error = worker.results.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except (Empty, KeyboardInterrupt) as reason:
            leave_behind(worker.thread)
            self._local.worker = None
            if isinstance(reason, Empty):
                raise OverdueError from None
            raise
        if error is not None:
            raise error
        returned: T = result
        return returned


class _Worker:
    def __init__(self) -> None:
        self.calls: SimpleQueue[Any] = SimpleQueue()
        self.results: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self.thread = threading.Thread(
            target=_serve, args=(self.calls, self.results), name="worldforge-call", daemon=True
        )
        self.thread.start()
        weakref.finalize(self, self.calls.put, None)


def _serve(calls: SimpleQueue[Any], results: SimpleQueue[Any]) -> None:
    for context, call in iter(calls.get, None):
        try:
            results.put((context.run(call), None))
        except BaseException as error:
            results.put((None, error))
