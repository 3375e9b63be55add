"""The log's tables, as ordered migrations. A released step is never edited: add the next one.

Importing sqlite-utils is slow, so this module is imported only when a log must be created or
brought up to date.
"""

import sqlite3
from collections.abc import Mapping

from sqlite_utils import Database, Migrations

migrations = Migrations("event_store")


def migrate(connection: sqlite3.Connection, views: Mapping[str, str]) -> None:
    """Apply the pending steps inside the caller's write transaction."""
    db = Database(connection, execute_plugins=False)
    migrations.apply(db)
    # Views hold no data, so each migration ends with the current ones.
    for name, query in views.items():
        db.execute(f"DROP VIEW IF EXISTS {name}")
        db.execute(f"CREATE VIEW {name} AS {query}")


@migrations()
def format_1(db: Database) -> None:
    db.execute("""
        CREATE TABLE events (
            run_id      TEXT    NOT NULL,
            kind        TEXT    NOT NULL,
            provider    TEXT,
            operation   TEXT,
            scenario    TEXT,
            episode     INTEGER,
            phase       TEXT,
            seq         INTEGER NOT NULL,
            created_at  TEXT    NOT NULL,
            duration_ms REAL,
            payload     TEXT    NOT NULL,
            hash        TEXT    NOT NULL,
            PRIMARY KEY (run_id, seq)
        )""")
    # Calls are nearly all of the rows. Leaving them out keeps this index close to free.
    db.execute("""
        CREATE INDEX events_by_kind ON events (kind, run_id, seq) WHERE kind <> 'provider.call'""")
    db.execute("""
        CREATE TABLE blobs (
            digest      TEXT    NOT NULL PRIMARY KEY,
            size        INTEGER NOT NULL,
            compression TEXT    NOT NULL,
            data        BLOB    NOT NULL
        )""")
    for table in ("events", "blobs"):
        for change in ("update", "delete"):
            db.execute(f"""
                CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table}
                BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END""")
    # INSERT OR REPLACE deletes rows without firing delete triggers, so inserts are guarded too.
    # ABORT would make SQLite journal every insert, so that it could undo that one alone.
    db.execute("""
        CREATE TRIGGER events_append_only BEFORE INSERT ON events
        WHEN EXISTS (SELECT 1 FROM events WHERE rowid = NEW.rowid) OR coalesce(
            (SELECT NEW.seq <> seq + 1 OR kind = 'run.finished' FROM events
             WHERE run_id = NEW.run_id ORDER BY seq DESC LIMIT 1),
            NEW.seq <> 1)
        BEGIN
            SELECT RAISE(ROLLBACK, 'the log is append-only: only an unfinished run can grow');
        END""")
    db.execute("""
        CREATE TRIGGER blobs_stored_once BEFORE INSERT ON blobs
        WHEN EXISTS (SELECT 1 FROM blobs WHERE digest = NEW.digest OR rowid = NEW.rowid)
        BEGIN SELECT RAISE(IGNORE); END""")
    db.execute("PRAGMA user_version = 1")
