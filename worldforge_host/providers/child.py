"""A provider's own process: starts it, asks it with a time limit, and ends it."""

import fcntl
import math
import os
import select
import signal
import socket
import subprocess
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldforge_host.core.errors import ProviderError
from worldforge_host.portable.lifeline import kill_when_closed
from worldforge_host.portable.waiting import OverdueError
from worldforge_host.portable.wire import Channel, Packer

_PROGRAM = str(Path(__file__).with_name("child_main.py"))
_PIPE_BYTES = 1 << 20
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_EXIT = 5
_KEPT_BYTES, _KEPT_LINES = 1200, 5

_running: "weakref.WeakSet[Child]" = weakref.WeakSet()


class ProviderCrashError(ProviderError):
    """A provider's process has ended."""


class Child:
    """A provider's process. It writes to our stderr, and its process group dies with us."""

    def __init__(self, python: str) -> None:
        self.has_ended = False
        self._descriptors: list[int] = []
        self._idle: list[Channel] = []
        self._polls: dict[int, select.poll] = {}
        self._last_output = b""
        self._lock = threading.RLock()
        self._deadlines = threading.local()
        self._control, their_control = socket.socketpair()
        self._output, their_output = os.pipe()
        their_lifeline, lifeline = os.pipe()
        self._descriptors += [self._output, lifeline]
        os.set_blocking(self._output, False)
        self._first, their_pipes = self._new_channel()
        inherited = [*their_pipes, their_control.detach(), their_lifeline]
        _running.add(self)
        try:
            self._process = subprocess.Popen(
                [python, "-u", _PROGRAM, *map(str, inherited)],
                stdout=their_output,
                stderr=their_output,
                pass_fds=inherited,
                start_new_session=True,  # Ctrl-C is ours to handle.
            )
            kill_when_closed(their_lifeline, -self._process.pid)
        except BaseException:
            self._close_pipes()
            raise
        finally:
            for descriptor in (*inherited, their_output):
                os.close(descriptor)
        self._idle.append(self._first)

    def ask(self, request: tuple[object, ...], seconds: float | None) -> tuple[Any, memoryview]:
        """Return the packed answer. Raise `OverdueError` or `ProviderCrashError` if none comes."""
        message = Packer(is_answer=False).message(*request)
        self._deadlines.time = math.inf if seconds is None else time.monotonic() + seconds
        try:
            channel = self._idle_channel()
            channel.send(message)
            answer = channel.receive()
        except (EOFError, OSError):
            raise ProviderCrashError(f"its process {self._end(1)}{self.last_lines}") from None
        except BaseException:
            self._end(0)
            raise
        # The first is served by the main thread, to which runtimes tie their state.
        self._idle.insert(len(self._idle) if channel is self._first else 0, channel)
        return answer

    @property
    def last_lines(self) -> str:
        """The end of a message about a failure. A line that was cut could hold half a secret."""
        lines = self._last_output.decode(errors="replace").splitlines()
        whole = lines[1:] if len(self._last_output) == _KEPT_BYTES else lines
        text = "\n".join([line for line in whole if line.strip()][-_KEPT_LINES:])
        return text and f". Its last lines were:\n{text}"

    def stop(self) -> None:
        """Let the process tidy up and exit, and kill whatever is left of it."""
        if not self.has_ended:
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._first.outgoing, inheritable=False)
            self._end(_SECONDS_TO_EXIT)
        self._close_pipes()

    def _idle_channel(self) -> Channel:
        if self.has_ended:
            raise EOFError
        try:
            return self._idle.pop()
        except IndexError:  # Other threads are using them all.
            channel, their_pipes = self._new_channel()
        try:
            socket.send_fds(self._control, [b"."], their_pipes)
        finally:
            for descriptor in their_pipes:
                os.close(descriptor)
        return channel

    def _new_channel(self) -> tuple[Channel, list[int]]:
        (their_incoming, outgoing), (incoming, their_outgoing) = os.pipe(), os.pipe()
        self._descriptors += [incoming, outgoing]
        for descriptor in (incoming, outgoing):
            os.set_blocking(descriptor, False)
            with suppress(AttributeError, OSError):  # Then a camera's frames fit in one write.
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return Channel(incoming, outgoing, self._wait), [their_incoming, their_outgoing]

    def _wait(self, descriptor: int) -> None:
        """Return once a pipe is ready, and pass on the output meanwhile."""
        if (poll := self._polls.get(descriptor)) is None:
            poll = self._polls[descriptor] = select.poll()
            poll.register(descriptor, select.POLLIN | select.POLLOUT)
            poll.register(self._output, select.POLLIN)
        while True:
            if (seconds := self._deadlines.time - time.monotonic()) <= 0:
                raise OverdueError
            ready = dict(poll.poll(min(seconds, _SECONDS_BETWEEN_LOOKS) * 1000))
            if self._output in ready and not self._pass_on_output():
                poll.unregister(self._output)
            if descriptor in ready:
                return
            if self._process.poll() is not None:  # One of its own children holds the pipe open.
                raise EOFError

    def _pass_on_output(self) -> bool:
        """Return false once the output is closed."""
        try:
            output = os.read(self._output, _PIPE_BYTES)
        except BlockingIOError:
            return True
        self._last_output = (self._last_output + output)[-_KEPT_BYTES:]
        with suppress(OSError), open(2, "wb", closefd=False) as stderr:
            stderr.write(output)
        return bool(output)

    def _end(self, patience: float) -> str:
        """Kill the process, unless it exits within so many seconds. Say how it ended."""
        with self._lock:
            if not self.has_ended:
                self.has_ended, deadline = True, time.monotonic() + patience
                while self._process.poll() is None and time.monotonic() < deadline:
                    self._pass_on_output()
                    time.sleep(0.002)
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
                self._pass_on_output()
        if (code := self._process.returncode) >= 0:
            return f"exited with code {code}"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"

    def _close_pipes(self) -> None:
        self.has_ended = True
        self._control.close()
        while self._descriptors:
            os.close(self._descriptors.pop())


def _close_pipes_after_fork() -> None:
    """Close inherited pipes. A fork that held a child's lifeline would keep the child alive."""
    for child in _running:
        child._close_pipes()


os.register_at_fork(after_in_child=_close_pipes_after_fork)
