"""Noticing that a log has changed, and remembering what was read while it has not."""

import os
import sys
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

# In a log that keeps changing, work that took longer than this is kept for 30 times the excess.
_QUICK_SECONDS = 0.05
_REST_FACTOR = 30


def stamp_of(log: Path) -> Hashable:
    """Return a value that every write changes. The empty WAL file of a reader does not."""
    stamps = []
    for file in (log, Path(f"{log.resolve()}-wal")):
        with suppress(FileNotFoundError):
            status = file.stat()
            stamps += [(status.st_size, status.st_mtime_ns)] if status.st_size else []
    return tuple(stamps)


def running_in(log: Path) -> frozenset[str]:
    """Return the ids of the runs whose lock, that of `event_store.claimed`, is held."""
    return frozenset(lock.stem[1:] for lock in log.parent.glob(".*.lock") if _is_held(lock))


def _is_held(lock: Path) -> bool:
    """Only ask. Taking the lock, however briefly, could keep a run from starting."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), lock.open("rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (PermissionError, BlockingIOError):
            return True
    return False


class _Slot(Generic[T]):
    def __init__(self, _key: Hashable) -> None:
        self.lock = threading.Lock()
        self.kept: tuple[Hashable, float, T] | None = None


class Memo(Generic[T]):
    """The latest `size` results of reading a log. Threads may share it."""

    def __init__(self, log: Path, size: int | None) -> None:
        self._log = log
        self._slot: Callable[[Hashable], _Slot[T]] = lru_cache(size)(_Slot)

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """Call `read` if the log has changed, but seldom enough to leave a writer its processor."""
        slot = self._slot(key)
        with slot.lock:
            stamp, started = stamp_of(self._log), time.monotonic()
            if slot.kept is None or (slot.kept[0] != stamp and started > slot.kept[1]):
                slot.kept, work_before = None, time.thread_time()
                value = read()
                excess = time.thread_time() - work_before - _QUICK_SECONDS
                slot.kept = stamp, time.monotonic() + _REST_FACTOR * excess, value
            return slot.kept[2]
