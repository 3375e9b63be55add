"""Reads one run of a log, returning only the rows that its chain check covered.

The check walks the primary key and hashes the rows that it points to. Every later read uses the
same index and stops at the same head, so no other index can add, hide or swap a row.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

import orjson

from event_store.blobs import DamagedBlobError, read_blob
from event_store.database import is_damage
from event_store.decoding import decode
from event_store.errors import BrokenChainError, OmittedBlobError
from event_store.rows import COLUMNS, RUN_FINISHED, RUN_STARTED, Row, checked_chain, event_hash

if TYPE_CHECKING:
    from event_store.reader import LogReader

BY_KEY = "INDEXED BY sqlite_autoindex_events_1"
# SQLite uses a partial index only for a query that repeats the index's own condition.
IS_NO_CALL = "kind <> 'provider.call'"

# Without the join, SQLite would read run_id and seq from the index and never from the table. A scan
# also accepts an out-of-order index entry, which would mislead a later lookup. So each entry must
# equal its row. IS stops SQLite from substituting the parameter for the entry.
_CHAIN = f"""
    SELECT {", ".join(f"event.{column}" for column in Row._fields)}
    FROM events AS entry {BY_KEY} LEFT JOIN events AS event NOT INDEXED
        ON event.rowid = entry.rowid AND event.seq = entry.seq AND event.run_id = entry.run_id
    WHERE entry.run_id IS ?"""
_UNINDEXED_NEXT_EVENT = f"""
    SELECT 1 FROM events NOT INDEXED
    WHERE rowid > (SELECT rowid FROM events {BY_KEY} WHERE run_id = :run_id AND seq = :seq)
        AND seq = :seq + 1 AND run_id = :run_id
        AND NOT EXISTS (SELECT 1 FROM events {BY_KEY} WHERE run_id = :run_id AND seq = :seq + 1)"""
# Up to this many events of a kind are fetched by position. More are found by scanning the run.
_MOST_LISTED = 1000


class StoredRun:
    """One run's events. The first read of anything but `start` and `head` checks the chain."""

    def __init__(self, log: "LogReader", run_id: str) -> None:
        self.log = log
        self.run_id = run_id
        self.log_path = log.absolute_path
        self._connection = log.connection
        self._positions: dict[str, list[int]] | None = None
        self.start = self._end("ASC")
        self.head = self._end("DESC")

    @property
    def finish(self) -> Row | None:
        """The `run.finished` event, which a run that was killed or is still going lacks."""
        return self.head if self.head.kind == RUN_FINISHED else None

    @property
    def copy_note(self) -> dict[str, Any] | None:
        """The payload of the `run.copied` event, if the run came from another log."""
        return self.log.copy_note(self.run_id, self.head.hash)

    def events(self, condition: str = "1", *values: object) -> Iterator[Row]:
        """Yield the events that meet an SQL condition, in order."""
        return map(Row._make, self.select(COLUMNS, condition, *values))

    def events_of(self, kind: str) -> Iterator[Row]:
        """Yield the events of a kind other than `provider.call`, in order."""
        return map(Row._make, self.select_of(kind, COLUMNS))

    def select_of(
        self, kind: str, columns: str, condition: str = "1", *values: object
    ) -> sqlite3.Cursor:
        """Like `select`, for one kind other than `provider.call`. A rare kind needs no scan."""
        positions = self._checked_positions().get(kind, [])
        if len(positions) <= _MOST_LISTED:
            condition = f"seq IN ({', '.join(map(str, positions))}) AND ({condition})"
        return self.select(columns, f"kind = ? AND ({condition})", kind, *values)

    def select(self, columns: str, condition: str = "1", *values: object) -> sqlite3.Cursor:
        """Read some columns of the matching events, in order, without building a `Row` for each."""
        self.check_chain()
        # The unary plus stops SQLite from preferring this bound to a narrower one in `condition`.
        query = f"""
            SELECT {columns} FROM events {BY_KEY}
            WHERE run_id = ? AND +seq <= ? AND ({condition}) ORDER BY seq"""
        return self._connection.execute(query, (self.run_id, self.head.seq, *values))

    def document(self, event: Row, name: str, *, exactly: bool = False) -> Any:
        """Return the value that `event` has as `name`, or `None`. See `decode` for `exactly`."""
        read = partial(self.blob, event)
        digest = event.blobs().get(name)
        document = read(digest) if digest else event.inline_documents().get(name)
        return document and decode(document, read, exactly=exactly)

    def blob(self, event: Row, digest: str) -> bytes:
        """Return the bytes of a blob that `event` needs."""
        try:
            return read_blob(self._connection, digest)
        except DamagedBlobError as damage:
            if damage.is_missing and (why := self._why_omitted(event, digest)):
                raise OmittedBlobError(why) from None
            raise BrokenChainError(self.run_id, event.seq, str(damage)) from None
        except sqlite3.DatabaseError as error:
            self._raise_unreadable(error, event.seq, "a blob")

    def sibling(self, run_id: str) -> "StoredRun":
        """Return another run of the same log."""
        return self.log.run(run_id)

    def check_chain(self) -> None:
        """Recompute every hash. Raise `BrokenChainError` at the first event that fails."""
        self._checked_positions()

    def check_start(self) -> None:
        """Check only the first event. That is enough to trust the run's header."""
        start = self.start
        is_whole = event_hash(None, start) == start.hash and _is_object(start.payload)
        if not is_whole or start.seq != 1:
            self._check_every_event()

    def verified_events(self) -> Iterator[Sequence[Any]]:
        """Check and yield each event's columns, up to the first that is broken."""
        seq, last_payload, last_hash = 0, None, None
        query = f"{_CHAIN} AND entry.seq <= ? ORDER BY entry.seq"
        try:
            rows = self._connection.execute(query, (self.run_id, self.head.seq))
            for columns in checked_chain(self.run_id, rows):
                seq += 1
                if columns[10] != last_payload and not _is_object(columns[10]):
                    reason = f"the payload of the {columns[1]} event is not a JSON object"
                    raise BrokenChainError(self.run_id, seq, reason)
                last_payload, last_hash = columns[10:]
                yield columns
        except sqlite3.DatabaseError as error:
            self._raise_unreadable(error, seq + 1, "the event")
        if (seq, last_hash) != (self.head.seq, self.head.hash):
            raise BrokenChainError(self.run_id, seq + 1, "the event is missing")

    def _checked_positions(self) -> dict[str, list[int]]:
        if self._positions is None:
            self._positions = self._check_every_event()
        return self._positions

    def _check_every_event(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = defaultdict(list)
        first: Sequence[Any] = ()
        last: Sequence[Any] = ()
        for last in self.verified_events():
            first = first or last
            if last[1] != "provider.call" and len(positions[last[1]]) <= _MOST_LISTED:
                positions[last[1]].append(last[7])
        if (first, last) != (self.start, self.head):
            raise BrokenChainError(self.run_id, 1, "the primary key leads to other events")
        if positions[RUN_STARTED] != [1]:
            raise BrokenChainError(self.run_id, 1, "the run does not begin once, with run.started")
        if (finishes := positions[RUN_FINISHED]) and finishes[0] != self.head.seq:
            raise BrokenChainError(self.run_id, finishes[0] + 1, "the event follows run.finished")
        # The chain reveals every gap except a missing tail, which looks like a killed run.
        if not finishes and not self.log.passed_integrity_check:
            head = {"run_id": self.run_id, "seq": self.head.seq}
            if self._connection.execute(_UNINDEXED_NEXT_EVENT, head).fetchone():
                reason = "the event is missing from the primary key"
                raise BrokenChainError(self.run_id, self.head.seq + 1, reason)
        return positions

    @cached_property
    def _omitted_blobs(self) -> frozenset[str]:
        return frozenset(self.copy_note["omitted_blobs"] if self.copy_note else ())

    def _why_omitted(self, event: Row, digest: str) -> str | None:
        """Say why a blob is missing, if the log has a record of that."""
        if digest in self._omitted_blobs:
            return f"run {self.run_id} came in a bundle that left out the blob {digest}"
        is_part = event.kind == "provider.call" and digest not in event.payload
        if is_part and self.log.deletion_notes().get(self.run_id, {}).get("frames_only"):
            return f"the frames of run {self.run_id} were deleted"
        return None

    def _end(self, direction: str) -> Row:
        query = f"{_CHAIN} ORDER BY entry.seq {direction} LIMIT 1"
        try:
            columns = self._connection.execute(query, (self.run_id,)).fetchone()
        except sqlite3.DatabaseError as error:
            self._raise_unreadable(error, self._seq_of_end(direction), "the event")
        if columns and columns[0] == self.run_id and type(columns[7]) is int:
            return Row._make(columns)
        raise BrokenChainError(self.run_id, self._seq_of_end(direction), "the event is missing")

    def _seq_of_end(self, direction: str) -> int:
        query = f"SELECT count(*) FROM events {BY_KEY} WHERE run_id = ?"
        (count,) = self._connection.execute(query, (self.run_id,)).fetchone()
        return 1 if direction == "ASC" else max(1, count)

    def _raise_unreadable(self, error: sqlite3.DatabaseError, seq: int, what: str) -> NoReturn:
        if not is_damage(error):
            raise error
        raise BrokenChainError(self.run_id, seq, f"{what} cannot be read ({error})") from error


class UncheckedRun(StoredRun):
    """A run whose chain is not checked, for listings that cannot afford to read every call."""

    def select_of(
        self, kind: str, columns: str, condition: str = "1", *values: object
    ) -> sqlite3.Cursor:
        """Read the events of a kind through the `events_by_kind` index, unchecked."""
        return self.select(columns, f"{IS_NO_CALL} AND kind = ? AND ({condition})", kind, *values)

    def select(self, columns: str, condition: str = "1", *values: object) -> sqlite3.Cursor:
        """Read some columns of the matching events, unchecked."""
        query = f"SELECT {columns} FROM events WHERE run_id = ? AND ({condition}) ORDER BY seq"
        return self._connection.execute(query, (self.run_id, *values))

    def sibling(self, run_id: str) -> "UncheckedRun":
        """Return another run of the same log, unchecked too."""
        return UncheckedRun(self.log, self.log.run(run_id).run_id)


def _is_object(payload: Any) -> bool:
    try:
        return type(payload) is str and type(orjson.loads(payload)) is dict
    except orjson.JSONDecodeError:
        return False
