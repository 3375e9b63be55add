"""Isolates the host from a plugin's effects on the process: forks, `chdir` and printing."""

from __future__ import annotations

import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from worldforge_host.portable.reads import Reads

T = TypeVar("T")


def exit_if_forked(process_id: int, error: BaseException | None) -> None:
    """Exit a child process that a plugin forked, once it returns from the plugin's code.

    The child would otherwise continue the run alongside its parent.
    """
    if os.getpid() == process_id:
        return
    code = error.code if isinstance(error, SystemExit) else error
    with suppress(Exception):
        if not isinstance(code or 0, int):
            print(repr(error), file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


@contextmanager
def exiting_forks() -> Iterator[None]:
    process_id = os.getpid()
    try:
        yield
    except BaseException as error:
        exit_if_forked(process_id, error)
        raise
    exit_if_forked(process_id, None)


def line_buffer_stdout() -> None:
    """Make stdout behave like stderr: line-buffered, and escaping unencodable characters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        with suppress(OSError, ValueError):  # An earlier plugin has closed it.
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")


class _ActiveCalls:
    """Counts the plugin calls in progress. Overlapping calls share one working directory."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.caller_directory: str | None = None
        self.caller_reads: Reads | None = None
        self.process_id = os.getpid()

    def after_fork(self) -> None:
        self.lock, self.process_id = threading.Lock(), os.getpid()


_active_calls = _ActiveCalls()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_active_calls.after_fork)


class OwnDirectory:
    """One plugin's working directory. A `chdir` by the plugin affects only its own code.

    The files that it opens go to `reads`.
    """

    def __init__(self, reads: Reads | None = None) -> None:
        self._reads = reads
        self._path: str | None = None

    def run(self, call: Callable[..., T], *arguments: object) -> T:
        """Call in this directory, then restore the caller's. A forked child exits here."""
        process_id = _active_calls.process_id
        with _active_calls.lock:
            if not _active_calls.count:
                _active_calls.caller_directory = working_directory()
                _active_calls.caller_reads, Reads.current = Reads.current, self._reads
                if self._path:
                    _change_to(self._path)
            _active_calls.count += 1
        try:
            return call(*arguments)
        except BaseException as error:
            exit_if_forked(process_id, error)
            raise
        finally:
            if _active_calls.process_id != process_id:
                exit_if_forked(process_id, None)
            with _active_calls.lock:
                _active_calls.count -= 1
                if not _active_calls.count:
                    Reads.current = _active_calls.caller_reads
                    here, caller_directory = working_directory(), _active_calls.caller_directory
                    self._path = None if here == caller_directory else here
                    if here != caller_directory and caller_directory:
                        _change_to(caller_directory)


def working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been removed.
        return None


def _change_to(path: str) -> None:
    with suppress(OSError):
        os.chdir(path)
