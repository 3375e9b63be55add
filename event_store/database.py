"""Opens the SQLite file, for concurrent appending or for reading on any kind of storage."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from event_store.errors import DamagedLogError, LogChangedError, LogError, UnreadableLogError
from event_store.migrations import migrate
from event_store.schema import FORMAT, StoredSchema

JOURNAL_MODE_VARIABLE = "WORLDFORGE_JOURNAL_MODE"
_LOCK_WAIT_SECONDS = 60.0
_WAL_HEADER_BYTES = 32
# What SQLite says when it cannot create, grow or lock a file.
_STORAGE_REFUSALS = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
)


@contextmanager
def translate_errors(action: str, path: Path) -> Iterator[None]:
    """Turn storage failures into a `LogError` that says what was being done, and to which file."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        if is_damage(error):
            raise DamagedLogError(f"the event log {path} is damaged: {cause}") from error
        advice = " Check free space and permissions." if action == "write" else ""
        raise LogError(f"cannot {action} the event log {path}: {cause}.{advice}") from error


def is_damage(error: BaseException) -> bool:
    """Tell whether an error comes from corrupt content rather than the storage or the query."""
    # Python's error for undecodable stored text has no SQLite error code.
    is_bad_text = isinstance(error, sqlite3.Error) and str(error).startswith("Could not decode")
    # A writer only appends, so a constraint or trigger fails only if the file is corrupt.
    return is_bad_text or _code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT)


@contextmanager
def write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Begin a transaction with the write lock. Under WAL, a lock upgrade would fail, not wait."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def open_for_append(path: Path, views: Mapping[str, str] | None = None) -> sqlite3.Connection:
    """Open the log for writing. Creating or migrating it also installs `views`."""
    journal_mode = os.environ.get(JOURNAL_MODE_VARIABLE, "").strip().lower()
    if journal_mode not in ("", "wal", "delete"):
        raise UnreadableLogError(
            f"{JOURNAL_MODE_VARIABLE} must be 'wal' or 'delete', not {journal_mode!r}"
        )
    with translate_errors("write", path), ExitStack() as on_failure:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = _connect(path, "mode=rwc")
        on_failure.callback(connection.close)
        stored_format = _stored_format(connection, path)
        for fault in StoredSchema(connection).trigger_faults(required=()):
            raise DamagedLogError(f"the event log {path} is damaged: {fault}. Drop it to write.")
        _set_journal_mode(connection, journal_mode or "wal")
        if stored_format < FORMAT:
            with write_transaction(connection):
                migrate(connection, views or {})
        on_failure.pop_all()
    return connection


class Snapshot(NamedTuple):
    """An open read transaction. If it holds no lock, `stamp` is the file's size and mtime."""

    path: Path
    connection: sqlite3.Connection
    format: int
    stamp: tuple[int, int] | None

    def check_unchanged(self) -> None:
        """Raise if a writer may have changed pages between two reads."""
        if self.stamp and self.stamp != _stamp_of(self.path):
            raise LogChangedError(
                f"{self.path} was written while it was read without locks, so disregard any "
                "output and try again"
            )


def open_for_reading(path: Path) -> Snapshot:
    """Open the log without ever writing to it or migrating it."""
    with translate_errors("read", path):
        if not path.is_file():
            raise UnreadableLogError(f"there is no event log at {path}")
        snapshot = _snapshot_of(path)
    if snapshot.format == 0:
        snapshot.connection.close()
        raise UnreadableLogError(f"{path} holds no events")
    return snapshot


def log_exists(path: Path) -> bool:
    """Tell whether `path` is a log. A file whose tables have not been created yet is not."""
    with translate_errors("read", path):
        if not path.is_file():
            return False
        snapshot = _snapshot_of(path)
        with closing(snapshot.connection):
            return snapshot.format > 0


def _connect(path: Path, query: str) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{query}",
        uri=True,
        timeout=_LOCK_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


def _snapshot_of(path: Path) -> Snapshot:
    """Read under SQLite's locks wherever the storage allows it.

    A log in WAL mode is read through a -shm file, which a full disk cannot grow and read-only
    storage cannot create.
    """
    for query in ("mode=ro", "mode=ro&readonly_shm=1"):
        try:
            return _begin(path, query)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname == "SQLITE_READONLY_ROLLBACK":
                raise LogError(
                    f"cannot read the event log {path}: a write to it was cut off. Any command "
                    "that starts a run there undoes that write."
                ) from error
            if _code_of(error) not in _STORAGE_REFUSALS:
                raise
    stamp, wal = _stamp_of(path), Path(f"{path.resolve()}-wal")
    if not wal.exists() or wal.stat().st_size <= _WAL_HEADER_BYTES:
        return _begin(path, "immutable=1", stamp)
    # An immutable file's -wal is ignored. Exclusive mode keeps the WAL index in memory instead.
    query = "mode=ro&vfs=" + ("win32-none" if os.name == "nt" else "unix-none")
    return _begin(path, query, stamp, locking_mode="EXCLUSIVE")


def _begin(
    path: Path, query: str, stamp: tuple[int, int] | None = None, locking_mode: str = "NORMAL"
) -> Snapshot:
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(closing(_connect(path, query)))
        connection.execute(f"PRAGMA locking_mode = {locking_mode}")
        connection.execute("BEGIN")
        snapshot = Snapshot(path, connection, _stored_format(connection, path), stamp)
        on_failure.pop_all()
    return snapshot


def _stored_format(connection: sqlite3.Connection, path: Path) -> int:
    """Return the file's format version, or 0 if it has no tables. Raise for foreign tables."""
    # One statement, as another process may be creating the log.
    query = """
        SELECT user_version, EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'events')
        FROM pragma_user_version"""
    try:
        stored_format, has_events = connection.execute(query).fetchone()
    except UnicodeDecodeError:  # SQLite's message quotes the definition that it cannot parse.
        raise DamagedLogError(f"the event log {path} is damaged: its schema is not text") from None
    if stored_format > FORMAT:
        raise UnreadableLogError(
            f"{path} is in log format {stored_format}, and this version knows formats up to "
            f"{FORMAT}. Upgrade worldforge-host to open it."
        )
    if stored_format == 0 and not has_events:
        return 0
    if stored_format <= 0:
        raise DamagedLogError(f"the event log {path} is damaged: its format is {stored_format}")
    for fault in StoredSchema(connection).table_faults():
        raise DamagedLogError(f"the event log {path} is damaged: {fault}")
    return int(stored_format)


def _stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _code_of(error: BaseException) -> int:
    """Return SQLite's primary result code, or 0 for an error that did not come from SQLite."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _set_journal_mode(connection: sqlite3.Connection, mode: str) -> None:
    # Changing the mode ignores the busy timeout, so processes that create a log together retry.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            break
        except sqlite3.OperationalError as error:
            busy = _code_of(error) == sqlite3.SQLITE_BUSY
            if not busy or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    if mode == "wal":
        connection.execute("PRAGMA synchronous = NORMAL")
