"""Opening the SQLite file: to append, beside other writers, or to read, on any storage."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from event_store.errors import LogError, UnreadableLogError

FORMAT = 1
JOURNAL_MODE_VARIABLE = "WORLDFORGE_JOURNAL_MODE"
_LOCK_WAIT_SECONDS = 60.0


@contextmanager
def failing_as(action: str, path: Path) -> Iterator[None]:
    """Turn storage failures into a `LogError` that says what was being done, and to which file."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = " Check free space and permissions." if action == "write" else ""
        raise LogError(f"cannot {action} the event log {path}: {cause}.{advice}") from error


@contextmanager
def write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock first: under WAL, a reader that turns writer fails without waiting."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def open_for_append(path: Path, views: Mapping[str, str] | None = None) -> sqlite3.Connection:
    """Open the log for writing. One that must be created or migrated gets `views`, by name."""
    journal_mode = os.environ.get(JOURNAL_MODE_VARIABLE, "").strip().lower()
    if journal_mode not in ("", "wal", "delete"):
        raise UnreadableLogError(
            f"{JOURNAL_MODE_VARIABLE} must be 'wal' or 'delete', not {journal_mode!r}"
        )
    with failing_as("write", path), ExitStack() as on_failure:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = _connect(path, "mode=rwc")
        on_failure.callback(connection.close)
        stored_format = _stored_format(connection, path)
        _set_journal_mode(connection, journal_mode or "wal")
        if stored_format < FORMAT:
            from event_store.schema import migrate

            with write_transaction(connection):
                migrate(connection, views or {})
        on_failure.pop_all()
    return connection


def open_for_reading(path: Path) -> sqlite3.Connection:
    """Open the log without ever writing to it or migrating it."""
    with failing_as("read", path), ExitStack() as on_failure:
        if not path.is_file():
            raise UnreadableLogError(f"there is no event log at {path}")
        connection = _connect_read_only(path)
        on_failure.callback(connection.close)
        if _stored_format(connection, path) == 0:
            raise UnreadableLogError(f"{path} holds no events")
        on_failure.pop_all()
    return connection


def log_exists(path: Path) -> bool:
    """A file whose creator has not made its tables yet, or was killed before that, is no log."""
    with failing_as("read", path):
        if not path.is_file():
            return False
        with closing(_connect_read_only(path)) as connection:
            return _stored_format(connection, path) > 0


def _connect(path: Path, query: str) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{query}",
        uri=True,
        timeout=_LOCK_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


def _connect_read_only(path: Path) -> sqlite3.Connection:
    # SQLite reads a WAL database through a -shm file, which read-only storage cannot create.
    if os.access(path.parent, os.W_OK) or Path(f"{path}-shm").exists():
        return _connect(path, "mode=ro")
    if not Path(f"{path}-wal").exists():
        return _connect(path, "immutable=1")
    # An immutable file's -wal is ignored. Exclusive mode keeps the WAL index in memory instead.
    connection = _connect(path, "mode=ro&vfs=" + ("win32-none" if os.name == "nt" else "unix-none"))
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def _stored_format(connection: sqlite3.Connection, path: Path) -> int:
    stored_format: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if stored_format > FORMAT:
        raise UnreadableLogError(
            f"{path} is in log format {stored_format}, and this version knows formats up to "
            f"{FORMAT}. Upgrade worldforge-host to open it."
        )
    return stored_format


def _set_journal_mode(connection: sqlite3.Connection, mode: str) -> None:
    # Changing the mode ignores the busy timeout, so processes that create a log together retry.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            break
        except sqlite3.OperationalError as error:
            busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
            if not busy or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    if mode == "wal":
        connection.execute("PRAGMA synchronous = NORMAL")
