"""Noticing that a log has changed, and remembering what was read while it has not."""

import os
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

_ASKING = threading.Lock()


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


class _Slot(Generic[T]):
    def __init__(self, _key: Hashable) -> None:
        self.lock = threading.Lock()
        self.kept: tuple[Hashable, T] | None = None


class Memo(Generic[T]):
    """The latest `size` results of reading a log. Threads may share it."""

    def __init__(self, log: Path, size: int | None) -> None:
        self._log = log
        self._slot: Callable[[Hashable], _Slot[T]] = lru_cache(size)(_Slot)

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """Return the result for a key. Call `read` for it if the log has changed."""
        slot = self._slot(key)
        with slot.lock:
            stamp = stamp_of(self._log)
            if slot.kept is None or slot.kept[0] != stamp:
                slot.kept = None  # Frees the old result before the new one is built.
                slot.kept = stamp, read()
            return slot.kept[1]
