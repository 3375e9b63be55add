"""Removes runs, or only their frames, and the blobs that nothing else needs.

The caller must first have logged a `run.deleted` event for each, or the log will count as broken.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import lru_cache, partial
from pathlib import Path

from event_store.blobs import DamagedBlobError, frames_in, parts_of, read_blob
from event_store.database import open_for_append, translate_errors, write_transaction
from event_store.schema import TRIGGERS

_GUARDS = ("events_no_delete", "blobs_no_delete")
_DOCUMENTS = """
    SELECT run_id, kind = 'provider.call', document.value
    FROM events, json_each(iif(json_valid(payload), payload, '{}'), '$.blobs') AS document
    WHERE events.rowid > ? AND events.rowid <= ? AND document.type = 'text'"""
_NOTE = """
    INSERT INTO temp.needs VALUES (?, ?)
    ON CONFLICT DO UPDATE SET is_needed = max(is_needed, excluded.is_needed)"""


def remove_runs(path: Path, run_ids: Collection[str], without_frames: Collection[str]) -> None:
    """Remove all in one transaction. `without_frames` are the runs that need no frames any more."""
    with closing(open_for_append(path)) as connection, translate_errors("write", path):
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = OFF")  # Wiping would need room in the journal.
        connection.execute("CREATE TEMP TABLE needs (digest PRIMARY KEY, is_needed) WITHOUT ROWID")
        needs = partial(_needs, connection, set(run_ids), set(without_frames))
        # Most of the work needs no write lock, so that other runs can go on.
        with connection:
            connection.execute("BEGIN")
            read = _last_row(connection)
            connection.executemany(_NOTE, needs(0, read))
        with write_transaction(connection):
            connection.executemany(_NOTE, needs(read, _last_row(connection)))
            for guard in _GUARDS:
                connection.execute(f"DROP TRIGGER IF EXISTS {guard}")
            connection.executemany("DELETE FROM events WHERE run_id = ?", zip(run_ids))
            connection.execute(
                "DELETE FROM blobs WHERE digest IN (SELECT digest FROM needs WHERE NOT is_needed)"
            )
            for guard in _GUARDS:
                connection.execute(TRIGGERS[guard])


def compact(path: Path) -> None:
    """Give the file's free pages back to the disk. That takes room for a copy of the rest."""
    with closing(open_for_append(path)) as connection, translate_errors("write", path):
        connection.execute("VACUUM")
        connection.execute("PRAGMA busy_timeout = 1000")  # A reader only puts this off.
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _last_row(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT coalesce(max(rowid), 0) FROM events").fetchone()[0])


def _needs(
    connection: sqlite3.Connection, gone: set[str], without_frames: set[str], after: int, last: int
) -> Iterator[tuple[str, bool]]:
    """Yield each blob that some events refer to, and whether that reference stays."""
    parts_in: Callable[[str], dict[str, bool]] = lru_cache(4096)(partial(_parts, connection))
    for run_id, is_call, digest in connection.execute(_DOCUMENTS, (after, last)):
        stays, drops_frames = run_id not in gone, is_call and run_id in without_frames
        yield digest, stays
        for part, is_frame in parts_in(digest).items():
            yield part, stays and not (is_frame and drops_frames)


def _parts(connection: sqlite3.Connection, digest: str) -> dict[str, bool]:
    try:
        document = read_blob(connection, digest)
    except DamagedBlobError:
        return {}
    frames = set(frames_in(document))
    return {part: part in frames for part, _ in parts_of(document)}
