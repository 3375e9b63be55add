"""Writes one run: numbers its events, chains their hashes and commits them."""

import os
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from event_store.blobs import BlobRow, Content, blob_row, digest_of
from event_store.buffer import Batch, EventBuffer, EventColumns
from event_store.database import open_for_append, translate_errors, write_transaction
from event_store.errors import LogError
from event_store.packing import BlobRef
from event_store.redaction import Redactor
from event_store.rows import COLUMNS, RUN_FINISHED, RUN_STARTED, Row, chained_hash

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

FLUSH_INTERVAL_SECONDS = 0.05
# A smaller blob is not worth handing over, and a larger one is not worth copying.
_SIZES_OF_FRAMES = range(50_000, 10_000_000)

_PLACEHOLDERS = ", ".join("?" * len(Row._fields))
INSERT_BLOB = "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?)"
INSERT_EVENT = f"INSERT OR ROLLBACK INTO events ({COLUMNS}) VALUES ({_PLACEHOLDERS})"
_RUN_HEAD = "SELECT seq, hash FROM events WHERE run_id = ? ORDER BY seq DESC LIMIT 1"
_LATEST_START = """
    SELECT run_id, hash FROM events WHERE rowid = (
        SELECT max(rowid) FROM events WHERE kind = 'run.started' AND kind <> 'provider.call')"""


class RunWriter(EventBuffer):
    """Appends the events of one new run. Threads may share it; processes may not.

    The appending thread commits events in batches. A background thread would compete for the GIL
    with the calls being timed. Compression needs no GIL, so with `compresses_aside` a thread
    compresses frames while the episode goes on.
    """

    def __init__(
        self,
        path: Path,
        redactor: Redactor,
        on_commit: Callable[[list[Row]], None] | None = None,
        *,
        views: Mapping[str, str] | None = None,
        keeps_arrays: bool = True,
        compresses_aside: bool = False,
        as_of: tuple[str, datetime] | None = None,
    ) -> None:
        """Open a new run. For an imported run, `as_of` gives its original id and time."""
        run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.urandom(4).hex()}"
        super().__init__(run_id, redactor, keeps_arrays=keeps_arrays)
        self._cites_predecessor = as_of is None
        if as_of:
            self.run_id, moment = as_of
            self._now = lambda: f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
        self._path = path
        self._on_commit = on_commit
        self._flush_due = 0.0
        self._failure: LogError | None = None
        self._compresses_aside = compresses_aside
        self._compressor: ThreadPoolExecutor | None = None
        self._compressing: dict[str, Future[BlobRow]] = {}
        self._connection = open_for_append(path, views)

    @property
    def is_usable(self) -> bool:
        return self._failure is None and self.belongs_to_this_process

    def start(
        self, operation: str, payload: Mapping[str, Any], blobs: Mapping[str, BlobRef] | None = None
    ) -> None:
        """Commit `run.started`. It cites the previous run, so that removing a run is detected."""
        with self.lock, translate_errors("write", self._path), write_transaction(self._connection):
            before = self._cites_predecessor and self._connection.execute(_LATEST_START).fetchone()
            cited = {"run_id": before[0], "hash": before[1]} if before else None
            text = self._encode(payload, blobs, previous_run=cited)
            labels = EventColumns(self.run_id, RUN_STARTED, None, operation, None, None, None)
            self.batch.events.append((labels, self._now(), None, text))
            rows = self._insert_batch()
        self._committed(rows)

    def flush(self) -> None:
        """Commit what is pending. After one failure, every later attempt fails the same way."""
        with self.lock:
            if self._failure:
                raise self._failure
            if not self.belongs_to_this_process:
                raise LogError(
                    f"run {self.run_id} belongs to the process that this one forked from"
                )
            if not self.batch.events:
                return
            try:
                with translate_errors("write", self._path), write_transaction(self._connection):
                    rows = self._insert_batch()
            except LogError as error:
                self._failure, self._flush_due = error, 0.0
                raise
            self._committed(rows)

    def finish(self, phase: str, payload: Mapping[str, Any] | None = None) -> None:
        """Commit `run.finished`, sync the file to disk and close it."""
        with self.lock:
            try:
                with translate_errors("write", self._path):
                    self._connection.execute("PRAGMA synchronous = FULL")
                self.append(RUN_FINISHED, payload, phase=phase)
                self.flush()
            finally:
                self.close()

    def close(self) -> None:
        with self.lock, suppress(sqlite3.Error):
            self._failure = self._failure or LogError(f"run {self.run_id} is closed")
            self._flush_due = 0.0
            if self._compressor and self.belongs_to_this_process:
                self._compressor.shutdown(cancel_futures=True)
            self._connection.close()

    def _add_blob(self, content: Content) -> str:
        if not (self._compresses_aside and len(content) in _SIZES_OF_FRAMES and self.is_usable):
            return super()._add_blob(content)
        from concurrent.futures import ThreadPoolExecutor

        self._compressor = self._compressor or ThreadPoolExecutor(1, "worldforge-compressor")
        if (digest := digest_of(content)) not in self._compressing:
            self._compressing[digest] = self._compressor.submit(blob_row, digest, bytes(content))
        return digest

    def _insert_batch(self) -> list[tuple[Any, ...]]:
        # The head comes from the file, so a Ctrl-C between a commit and the bookkeeping after it
        # can neither repeat an event nor fork the chain.
        batch = self.batch
        batch.blobs |= {digest: row.result() for digest, row in self._compressing.items()}
        self._compressing = {}
        head_seq, head = self._connection.execute(_RUN_HEAD, (self.run_id,)).fetchone() or (0, None)
        if head_seq + 1 < batch.first_seq:
            raise LogError(f"run {self.run_id} was deleted from the log while it was being written")
        rows = []
        pending = batch.events[head_seq + 1 - batch.first_seq :]
        for seq, (labels, stamp, duration_ms, payload) in enumerate(pending, head_seq + 1):
            head = chained_hash(head, labels.encoded, seq, stamp, duration_ms, payload)
            rows.append((*labels.bound, seq, stamp, duration_ms, payload, head))
        self._connection.executemany(INSERT_BLOB, batch.blobs.values())
        self._connection.executemany(INSERT_EVENT, rows)
        return rows

    def _committed(self, rows: list[tuple[Any, ...]]) -> None:
        batch = self.batch
        self.batch = Batch(batch.first_seq + len(batch.events))
        if self._on_commit:
            labels = [batch.events[row[7] - batch.first_seq][0].values for row in rows]
            self._on_commit(
                [Row._make(each + row[7:]) for each, row in zip(labels, rows, strict=True)]
            )
        self._flush_due = time.monotonic() + FLUSH_INTERVAL_SECONDS
