"""Waits for a call with a time limit. A thread cannot be killed, so a hung one is abandoned."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from worldforge_host.portable.process import exit_if_forked

T = TypeVar("T")

_abandoned_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class OverdueError(Exception):
    """The call has not returned in time."""


def abandon_thread(thread: threading.Thread) -> None:
    _abandoned_threads.add(thread)


def has_hung_calls() -> bool:
    """Tell whether an abandoned call is still running, and could block the exit."""
    return any(thread.is_alive() for thread in _abandoned_threads)


def wait_for(call: Callable[[], T], seconds: float | None) -> T:
    """With a limit, make the call on a new thread, with the caller's context and gradient mode."""
    if seconds is None:
        return call()
    torch: Any = sys.modules.get("torch")
    tracks_gradients = torch and torch.is_grad_enabled()
    ending: list[Any] = []

    def run() -> None:
        process_id, result, error = os.getpid(), None, None
        try:
            if torch:
                torch.set_grad_enabled(tracks_gradients)
            result = call()
        except BaseException as raised:
            error = raised
        exit_if_forked(process_id, error)
        ending.extend((result, error, time.monotonic()))

    deadline = time.monotonic() + seconds
    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    abandon_thread(thread)  # Until it ends, as Ctrl-C may interrupt the wait.
    thread.start()
    thread.join(min(seconds, threading.TIMEOUT_MAX))
    if not ending or ending[2] > deadline:  # Thread scheduling must not decide the result.
        raise OverdueError
    if ending[1] is not None:
        raise ending.pop(1)
    returned: T = ending[0]
    return returned
