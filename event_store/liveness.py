"""A lock for each run, which distinguishes a live run from a killed one. The log cannot."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from event_store.database import translate_errors
from event_store.errors import RunIsAliveError


@contextmanager
def claimed(log: Path, run_id: str) -> Iterator[None]:
    """Hold a run's lock. The operating system releases it however the process ends."""
    path = log.with_name(f".{run_id}.lock")
    with translate_errors("write", log):
        # SQLite's locks work wherever the log itself does.
        lock = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    with closing(lock):
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                with translate_errors("write", log):
                    raise
            raise RunIsAliveError(f"run {run_id} is still running, or is being resumed") from None
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def is_alive(log: Path, run_id: str) -> bool:
    try:
        with claimed(log, run_id):
            return False
    except RunIsAliveError:
        return True


def is_any_alive(log: Path) -> bool:
    # Asking removes a lock that is not held, so other programs' lock files must not match.
    locks = log.parent.glob(".????????T??????Z-????????.lock")
    return any(is_alive(log, lock.stem.removeprefix(".")) for lock in locks)
