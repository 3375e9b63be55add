"""Keeping what a plugin's code does to the process from reaching the code around it."""

import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


def end_if_forked(process_id: int, error: BaseException | None) -> None:
    """End a child that a plugin forked, when it leaves the plugin's code.

    It would otherwise carry on with the run, beside its parent.
    """
    if os.getpid() == process_id:
        return
    code = error.code if isinstance(error, SystemExit) else error
    with suppress(Exception):
        if not isinstance(code, int | None):
            print(repr(error), file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit((code or 0) if isinstance(code, int | None) else 1)


@contextmanager
def forks_ending_here() -> Iterator[None]:
    process_id = os.getpid()
    try:
        yield
    except BaseException as error:
        end_if_forked(process_id, error)
        raise
    end_if_forked(process_id, None)


def print_as_to_stderr() -> None:
    """Let `print` show each line at once, and never fail over a character, as on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        with suppress(OSError, ValueError):  # An earlier plugin has closed it.
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")


class _Visits:
    """A process has one working directory, so calls that overlap change it once, together."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.came_from: str | None = None
        self.process_id = os.getpid()

    def after_fork(self) -> None:
        self.lock, self.process_id = threading.Lock(), os.getpid()


_visits = _Visits()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_visits.after_fork)


class OwnDirectory:
    """The working directory of one plugin. A change that it makes holds for its own code alone."""

    def __init__(self) -> None:
        self._path: str | None = None

    def run(self, call: Callable[..., T], *arguments: object) -> T:
        """Make a call in this directory, and return to the caller's, in the caller's process."""
        process_id = _visits.process_id
        with _visits.lock:
            if not _visits.count:
                _visits.came_from = working_directory()
                if self._path:
                    _change_to(self._path)
            _visits.count += 1
        try:
            return call(*arguments)
        except BaseException as error:
            end_if_forked(process_id, error)
            raise
        finally:
            if _visits.process_id != process_id:
                end_if_forked(process_id, None)
            with _visits.lock:
                _visits.count -= 1
                if not _visits.count:
                    here, came_from = working_directory(), _visits.came_from
                    self._path = None if here == came_from else here
                    if here != came_from and came_from:
                        _change_to(came_from)


def working_directory() -> str | None:
    try:
        return os.getcwd()  # noqa: PTH109 (a Path costs several times as much, on every call)
    except OSError:  # It has been removed.
        return None


def _change_to(path: str) -> None:
    with suppress(OSError):
        os.chdir(path)
