"""Tells whether a log has changed, and which of its runs are alive."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ASKING = threading.Lock()


class LogState(NamedTuple):
    """Every write changes `stamps`. `running` has the runs that `event_store.claimed` locks."""

    stamps: tuple[tuple[int, int], ...]
    running: frozenset[str]


def state_of(log: Path) -> LogState:
    stamps = []
    for file in (log, Path(f"{log.resolve()}-wal")):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:  # A reader leaves an empty WAL file.
                stamps.append((status.st_size, status.st_mtime_ns))
    locks = filter(_is_held, log.parent.glob(".*.lock"))
    return LogState(tuple(stamps), frozenset(lock.stem[1:] for lock in locks))


def _is_held(lock: Path) -> bool:
    """Only ask. Taking the lock, however briefly, could keep a run from starting."""
    if sys.platform == "win32":
        return True
    with _ASKING, suppress(OSError):
        if _is_open_here(lock):  # Closing any descriptor of a file drops a process's locks on it.
            return True
        with lock.open("rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (PermissionError, BlockingIOError):
                return True
    return False


def _is_open_here(file: Path) -> bool:
    status = file.stat()
    for descriptor in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor.name)), status):
                return True
    return False
