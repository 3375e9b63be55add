"""Runs calls with a timeout. A thread cannot be killed, so a hung thread is abandoned.

Each call runs on a helper thread that mirrors the caller's context variables, torch's gradient mode
and the ability to set signal handlers.
"""

import contextvars
import math
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from worldforge_host.portable.process import exit_if_forked

T = TypeVar("T")
Setting = Callable[[], AbstractContextManager[object]]

_abandoned_threads: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()
_set_signal_handler = signal.signal
# On a helper thread, holds the message queue to the waiting thread.
_serving = threading.local()


class OverdueError(Exception):
    """The call has not returned in time, and may still be running."""


def abandon_thread(thread: threading.Thread) -> None:
    _abandoned_threads.add(thread)


def has_hung_calls() -> bool:
    """Tell whether an abandoned call is still running, and could block the exit."""
    return any(thread.is_alive() for thread in _abandoned_threads)


class Watchdog:
    """Runs calls on daemon threads, one for each calling thread.

    The thread is kept between calls because runtimes tie sockets and contexts to it.
    """

    def __init__(self, setting: Setting = nullcontext) -> None:
        """Each helper thread runs inside its own `setting()` context manager."""
        self._setting = setting
        self._local = threading.local()

    def run(self, call: Callable[[], T], seconds: float | None) -> T:
        worker: _Worker | None = getattr(self._local, "worker", None)
        if worker is None or not worker.thread.is_alive():
            worker = self._local.worker = _Worker(self._setting)
        context = contextvars.copy_context()
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        try:
            with _signals_forwarded():
                worker.calls.put((context, call, _tracks_gradients()))
                answer = worker.answer(deadline)
        except BaseException:
            abandon_thread(worker.thread)
            self._local.worker = None
            raise
        # Copy context variables back, so that a setting such as numpy.seterr outlives the call.
        for variable, value in context.items():
            variable.set(value)
        _track_gradients(answer.tracks_gradients)
        if answer.error is not None:
            raise answer.error
        returned: T = answer.result
        return returned


class _Answer(NamedTuple):
    result: Any
    error: BaseException | None
    tracks_gradients: bool | None
    ended: float


class _Worker:
    def __init__(self, setting: Setting) -> None:
        self.calls: SimpleQueue[Any] = SimpleQueue()
        # Carries the call's result, and before that any functions for the waiting thread to run.
        self._messages: SimpleQueue[_Answer | Callable[[], None]] = SimpleQueue()
        self.thread = threading.Thread(
            target=_serve,
            args=(self.calls, self._messages, setting),
            name="worldforge-call",
            daemon=True,
        )
        self.thread.start()
        weakref.finalize(self, self.calls.put, None)

    def answer(self, deadline: float) -> _Answer:
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)
            try:
                message = self._messages.get(timeout=seconds)
            except Empty:
                raise OverdueError from None
            if not isinstance(message, _Answer):
                message()
            elif message.ended > deadline:  # Thread scheduling must not decide the result.
                raise OverdueError
            else:
                return message


def _serve(calls: SimpleQueue[Any], messages: SimpleQueue[Any], setting: Setting) -> None:
    _serving.messages = messages
    with setting():
        while task := calls.get():
            messages.put(_answer(*task))
            del task  # An idle thread must keep no provider alive.


def _answer(
    context: contextvars.Context, call: Callable[[], object], tracks_gradients: bool | None
) -> _Answer:
    process_id, result, error = os.getpid(), None, None
    try:
        _track_gradients(tracks_gradients)
        result = context.run(call)
    except BaseException as raised:
        error = raised
    exit_if_forked(process_id, error)
    return _Answer(result, error, _tracks_gradients(), time.monotonic())


def _tracks_gradients() -> bool | None:
    """Return torch's gradient mode for this thread, or `None` if torch is not imported."""
    ask = getattr(sys.modules.get("torch"), "is_grad_enabled", None)
    return ask() if ask else None


def _track_gradients(wanted: bool | None) -> None:
    if wanted is not None and wanted != _tracks_gradients():
        sys.modules["torch"].set_grad_enabled(wanted)


@contextmanager
def _signals_forwarded() -> Iterator[None]:
    """Forward `signal.signal` to the main thread. Simulators call it when they start."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before, signal.signal = signal.signal, _set_handler_on_the_main_thread
    try:
        yield
    finally:
        signal.signal = before


def _set_handler_on_the_main_thread(signalnum: Any, handler: Any) -> Any:
    from concurrent.futures import Future

    if threading.current_thread() is threading.main_thread() or not vars(_serving):
        return _set_signal_handler(signalnum, handler)
    previous: Future[Any] = Future()
    _serving.messages.put(partial(_set_handler, previous, signalnum, handler))
    return previous.result()


def _set_handler(previous: Any, signalnum: Any, handler: Any) -> None:
    try:
        previous.set_result(_set_signal_handler(signalnum, handler))
    except Exception as error:
        previous.set_exception(error)
