"""Runs a command in a fork, so that native code's `exit(0)` cannot pass for the command's success.

The first process only waits, passes signals on, and exits with the code that the fork reports.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

_COMMANDS = (
    "eval",
    "benchmark",
    "gate",
    "resume",
    "rerun",
    "rescore",
    "drift",
    "render",
    "plugins",
)
_EVIDENCE_NOT_WHOLE = 3


def supervise(arguments: list[str]) -> Callable[[int], object]:
    """Return, in the fork alone, the function by which it reports its exit code."""
    command = next((word for word in arguments if word != "--debug"), None)
    if sys.platform != "linux" or command not in _COMMANDS:
        return lambda code: None
    from worldforge_host.portable.lifeline import kill_when_closed

    watched = {signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
    watched |= {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    (lifeline, held_end), (reports, report_end) = os.pipe(), os.pipe()
    if not (fork := os.fork()):
        kill_when_closed(lifeline, os.getpid())
        os.close(held_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return lambda code: os.write(report_end, bytes([code % 256]))
    code = _wait(fork, watched)
    os.set_blocking(reports, False)
    with suppress(BlockingIOError):
        os._exit(os.read(reports, 1)[0])
    if code < 0:  # End as the fork did.
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    with suppress(OSError):
        os.write(2, f"error: a plugin ended the process, with exit code {code}\n".encode())
    os._exit(code or _EVIDENCE_NOT_WHOLE)


def _wait(fork: int, watched: set[signal.Signals]) -> int:
    while True:
        received = signal.sigwaitinfo(watched)
        # A terminal sends its keys' signals to the fork as well.
        is_typed = received.si_code > 0 and received.si_signo in (signal.SIGINT, signal.SIGQUIT)
        if received.si_signo == signal.SIGCHLD:
            if (ended := os.waitpid(fork, os.WNOHANG))[0]:
                return os.waitstatus_to_exitcode(ended[1])
        elif not is_typed:
            os.kill(fork, received.si_signo)
