"""The log's formats, as ordered steps. A released step is never edited: add the next one.

Importing sqlite-utils is slow, so this module is imported only when a log must be created or
brought up to date.
"""

import sqlite3
from collections.abc import Mapping

from sqlite_utils import Database, Migrations

from event_store.schema import INDEXES, TABLES, TRIGGERS, create_view

migrations = Migrations("event_store")


def migrate(connection: sqlite3.Connection, views: Mapping[str, str]) -> None:
    """Apply the pending steps inside the caller's write transaction."""
    db = Database(connection, execute_plugins=False)
    migrations.apply(db)
    # Views hold no data, so each migration ends with the current ones.
    for name, query in views.items():
        db.execute(f"DROP VIEW IF EXISTS {name}")
        db.execute(create_view(name, query))


@migrations()
def format_1(db: Database) -> None:
    for statement in (TABLES | INDEXES | TRIGGERS).values():
        db.execute(statement)
    db.execute("PRAGMA user_version = 1")


@migrations()
def format_2(db: Database) -> None:
    """Only raise the version: format 1 readers would miss the inline documents in payloads."""
    db.execute("PRAGMA user_version = 2")


@migrations()
def format_3(db: Database) -> None:
    """Only raise the version: format 2 readers would take a batch's calls for no episode's."""
    db.execute("PRAGMA user_version = 3")
