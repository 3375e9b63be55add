"""Copies a run from another log, keeping its hashes."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from event_store.blobs import blob_row, digest_of
from event_store.database import open_for_append, translate_errors, write_transaction
from event_store.rows import Row, checked_chain
from event_store.writer import INSERT_BLOB, INSERT_EVENT


def copy_run(path: Path, run_id: str, rows: Iterable[Row], blobs: Iterable[bytes]) -> None:
    """Copy a whole run, or nothing if its chain is broken. An existing run is left alone."""
    connection = open_for_append(path)
    with closing(connection), translate_errors("write", path):
        connection.execute("PRAGMA synchronous = FULL")
        with write_transaction(connection):
            if connection.execute("SELECT 1 FROM events WHERE run_id = ?", (run_id,)).fetchone():
                return
            connection.executemany(INSERT_EVENT, checked_chain(run_id, rows))
            connection.executemany(INSERT_BLOB, (blob_row(digest_of(one), one) for one in blobs))
