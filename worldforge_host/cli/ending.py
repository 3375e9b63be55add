"""Controls how the process exits, whatever a plugin or a job scheduler does."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from worldforge_host.cli import console
from worldforge_host.portable.waiting import has_hung_calls
from worldforge_host.reports.outcome import ExitCode

if TYPE_CHECKING:
    from multiprocessing.process import BaseProcess

_SECONDS_FOR_STRAGGLERS = 5
# `timeout` and some schedulers signal the process and then its group.
_DUPLICATE_SIGNAL_SECONDS = 2
# A signal to the whole group also comes a second time, through the supervisor.
_ECHO_SECONDS = 0.25


class ProcessEnd:
    """Makes SIGTERM act like Ctrl-C, and tells the supervisor the final exit code."""

    def __init__(self, report: Callable[[int], object]) -> None:
        self._report = report
        self._interrupted_at = -_ECHO_SECONDS
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._on_ctrl_c)
        self._code: int = ExitCode.EVIDENCE_NOT_WHOLE
        self._terminated_at: float | None = None
        self._is_leaving = False
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._interrupt)
            if sys.platform != "win32":
                os.register_at_fork(after_in_child=self._let_sigterm_kill)

    def leave(self, code: int) -> NoReturn:
        self._is_leaving = True
        if code == ExitCode.INTERRUPTED and self._terminated_at is not None:
            code = ExitCode.TERMINATED
        self._code = code
        self._report(code)
        console.drop_broken_streams()
        if has_hung_calls():
            # A provider's own thread pools would be joined at a normal exit, and wait for ever.
            os._exit(code)
        if _stragglers():
            threading.Thread(target=self._outwait_stragglers, daemon=True).start()
        sys.exit(code)

    def _on_ctrl_c(self, *_: object) -> None:
        before, self._interrupted_at = self._interrupted_at, time.monotonic()
        if self._interrupted_at - before >= _ECHO_SECONDS:
            raise KeyboardInterrupt

    def _interrupt(self, *_: object) -> None:
        before, now = self._terminated_at, time.monotonic()
        if before is not None and now - before < _DUPLICATE_SIGNAL_SECONDS:
            return
        self._terminated_at = now
        if self._is_leaving:
            os._exit(self._code)
        raise KeyboardInterrupt("SIGTERM")

    def _let_sigterm_kill(self) -> None:
        """Restore SIGTERM's default in a child. Process pools use it to stop their workers."""
        if signal.getsignal(signal.SIGTERM) == self._interrupt:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _outwait_stragglers(self) -> None:
        """Stop waiting for leftover threads and processes after a grace period.

        Python would wait for them without limit. Idle pools end by themselves during the period.
        """
        time.sleep(_SECONDS_FOR_STRAGGLERS)
        if not (stragglers := _stragglers()):
            return
        names = ", ".join(straggler.name for straggler in stragglers)
        console.say(f"warning: not waiting any longer for what a plugin left running: {names}")
        for straggler in stragglers:
            if not isinstance(straggler, threading.Thread):
                straggler.kill()
        if any(isinstance(straggler, threading.Thread) for straggler in stragglers):
            with suppress(BaseException):
                atexit._run_exitfuncs()
            console.drop_broken_streams()
            os._exit(self._code)


def _stragglers() -> "list[threading.Thread | BaseProcess]":
    processes = sys.modules.get("multiprocessing.process")
    running = [*threading.enumerate(), *(processes.active_children() if processes else ())]
    return [one for one in running if not one.daemon and one is not threading.main_thread()]
