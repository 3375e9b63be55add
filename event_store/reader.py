"""Reading the log. A reader never writes, and sees the log as it was when it was opened."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import orjson

from event_store.blobs import DamagedBlobError, read_blob
from event_store.database import failing_as, open_for_reading
from event_store.decoding import decode
from event_store.errors import BrokenChainError, LogError, OmittedBlobError, UnknownRunError
from event_store.rows import (
    COLUMNS,
    RUN_COPIED,
    RUN_FINISHED,
    RUN_STARTED,
    Row,
    checked_chain,
    event_hash,
)

# SQLite uses a partial index only for a query that repeats the index's own condition.
_BY_KIND = "events INDEXED BY events_by_kind WHERE kind <> 'provider.call' AND kind = ?"
_RUN_IDS = """
    WITH RECURSIVE runs(run_id) AS (
        SELECT min(run_id) FROM events
        UNION ALL
        SELECT (SELECT min(run_id) FROM events WHERE run_id > runs.run_id) FROM runs
        WHERE run_id IS NOT NULL)
    SELECT run_id FROM runs WHERE run_id IS NOT NULL
    ORDER BY (SELECT rowid FROM events WHERE run_id = runs.run_id ORDER BY seq LIMIT 1)"""


class StoredRun:
    """One run's events. Nothing about it is checked until `check_chain` is called."""

    def __init__(self, connection: sqlite3.Connection, log_path: Path, run_id: str) -> None:
        self.run_id = run_id
        self.log_path = log_path
        self._connection = connection
        self.start = self._end("ASC")
        self.head = self._end("DESC")

    @property
    def finish(self) -> Row | None:
        return self.head if self.head.kind == RUN_FINISHED else None

    def events(self, condition: str = "1", *values: object) -> Iterator[Row]:
        """Yield the events that meet an SQL condition, in order."""
        return map(Row._make, self.select(COLUMNS, condition, *values))

    def events_of(self, kind: str) -> Iterator[Row]:
        """Yield the events of a kind other than `provider.call`, without reading the calls."""
        return map(Row._make, self.select_of(kind, COLUMNS))

    def select_of(
        self, kind: str, columns: str, condition: str = "1", *values: object
    ) -> sqlite3.Cursor:
        """Like `select`, for a kind other than `provider.call`, and without reading the calls."""
        query = f"SELECT {columns} FROM {_BY_KIND} AND run_id = ? AND ({condition}) ORDER BY seq"
        return self._connection.execute(query, (kind, self.run_id, *values))

    def select(self, columns: str, condition: str = "1", *values: object) -> sqlite3.Cursor:
        """Read some columns of the matching events, in order, without building a `Row` for each."""
        return self._connection.execute(
            f"SELECT {columns} FROM events WHERE run_id = ? AND ({condition}) ORDER BY seq",
            (self.run_id, *values),
        )

    def document(self, event: Row, name: str, *, exactly: bool = False) -> Any:
        """Return the value that `event` has as `name`, or `None`. See `decode` for `exactly`."""
        read = partial(self.blob, event)
        digest = event.blobs().get(name)
        document = read(digest) if digest else event.inline_documents().get(name)
        return document and decode(document, read, exactly=exactly)

    def blob(self, event: Row, digest: str) -> bytes:
        """Return the bytes of a blob that `event` needs."""
        with self._reading_for(event):
            return read_blob(self._connection, digest)

    def sibling(self, run_id: str) -> "StoredRun":
        """Return another run of the same log."""
        return StoredRun(self._connection, self.log_path, run_id)

    @cached_property
    def copy_note(self) -> dict[str, Any] | None:
        """The payload of the `run.copied` event, if the run came from another log."""
        query = f"SELECT payload FROM {_BY_KIND} AND json_extract(payload, '$.run_id') = ?"
        notes = self._connection.execute(query, (RUN_COPIED, self.run_id))
        parsed = (orjson.loads(payload) for (payload,) in notes)
        return next((note for note in parsed if note["log_head"] == self.head.hash), None)

    def check_chain(self) -> None:
        """Recompute every hash. Raise `BrokenChainError` at the first event that fails."""
        seq = 0
        try:
            for columns in checked_chain(self.run_id, self.select(COLUMNS)):
                seq = columns[7]
        except sqlite3.DatabaseError as error:
            reason = f"the event cannot be read ({error})"
            raise BrokenChainError(self.run_id, seq + 1, reason) from error

    def check_start(self) -> None:
        """Check the first event alone, for those who only need to know what the run is."""
        if self.start.seq != 1 or event_hash(None, self.start) != self.start.hash:
            self.check_chain()

    @cached_property
    def _omitted_blobs(self) -> frozenset[str]:
        return frozenset(self.copy_note["omitted_blobs"] if self.copy_note else ())

    @contextmanager
    def _reading_for(self, event: Row) -> Iterator[None]:
        try:
            yield
        except DamagedBlobError as damage:
            if damage.is_missing and damage.digest in self._omitted_blobs:
                raise OmittedBlobError(
                    f"run {self.run_id} came in a bundle that left out the blob {damage.digest}"
                ) from None
            raise BrokenChainError(self.run_id, event.seq, str(damage)) from None

    def _end(self, direction: str) -> Row:
        query = f"SELECT {COLUMNS} FROM events WHERE run_id = ? ORDER BY seq {direction} LIMIT 1"
        columns = self._connection.execute(query, (self.run_id,)).fetchone()
        if columns is None:
            raise UnknownRunError(f"the log has no run {self.run_id}")
        return Row._make(columns)


class LogReader:
    """A context manager over one consistent snapshot of a log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = open_for_reading(path)
        self._connection.execute("BEGIN")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._connection.close()
        if isinstance(error, sqlite3.Error):
            with failing_as("read", self.path):
                raise error

    def release(self) -> None:
        """Give up the snapshot before writing to the same log: without WAL, it blocks writers."""
        self._connection.commit()

    def run_ids(self) -> list[str]:
        """Return every run's id, in the order in which the runs started."""
        return [run_id for (run_id,) in self._connection.execute(_RUN_IDS)]

    def run(self, run_id: str) -> StoredRun:
        return StoredRun(self._connection, self.path.absolute(), run_id)

    def has_run(self, run_id: str) -> bool:
        query = "SELECT 1 FROM events WHERE run_id = ? LIMIT 1"
        return self._connection.execute(query, (run_id,)).fetchone() is not None

    def runs_with(self, json_path: str, value: str) -> list[str]:
        """Return the ids of the runs whose first payload has a value at a path such as `$.a.b`."""
        query = f"SELECT run_id FROM {_BY_KIND} AND json_extract(payload, ?) = ?"
        found = self._connection.execute(query, (RUN_STARTED, json_path, value))
        return [run_id for (run_id,) in found]

    def query(self, sql: str) -> sqlite3.Cursor:
        """Run somebody's own statement, which can write neither to the log nor to any file."""
        # A read-only connection would still let ATTACH and VACUUM INTO create files.
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self._connection.execute("PRAGMA query_only = ON")
        # Python sees Ctrl-C only while Python runs.
        self._connection.set_progress_handler(lambda: None, 100_000)
        return self._connection.execute(sql)

    def backup(self, target: Path) -> None:
        """Write this snapshot as one self-contained file. An existing file is never replaced."""
        if target.exists():
            raise FileExistsError(target)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(partial)) as copy:
                self._connection.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            partial.replace(target)
        except (sqlite3.Error, OSError) as error:
            raise LogError(f"cannot write the backup {target}: {error}") from error
        finally:
            if partial.exists():
                partial.unlink()
