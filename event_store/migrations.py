"""The log's formats, as ordered steps. A released step is never edited: add the next one."""

import sqlite3
from collections.abc import Mapping

from event_store.schema import FORMAT, INDEXES, TABLES, TRIGGERS, create_view

# The statements that bring the format before to each format.
_STEPS: dict[int, list[str]] = {
    1: [*(TABLES | INDEXES | TRIGGERS).values()],
    2: [],  # Format 1 readers would miss the inline documents in payloads.
    3: [],  # Format 2 readers would take a batch's calls for no episode's.
}


def migrate(connection: sqlite3.Connection, views: Mapping[str, str]) -> None:
    """Apply the pending steps inside the caller's write transaction."""
    # Read under the lock, as another process may have just migrated the log.
    (stored_format,) = connection.execute("PRAGMA user_version").fetchone()
    for step in range(stored_format + 1, FORMAT + 1):
        for statement in _STEPS[step]:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {step}")
    # Views hold no data, so each migration ends with the current ones.
    for name, query in views.items():
        connection.execute(f"DROP VIEW IF EXISTS {name}")
        connection.execute(create_view(name, query))
