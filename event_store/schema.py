"""The log's tables, index and triggers, and how a file's own definitions differ from them."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

FORMAT = 3

TABLES = {
    "events": """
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
        )""",
    "blobs": """
        CREATE TABLE blobs (
            digest      TEXT    NOT NULL PRIMARY KEY,
            size        INTEGER NOT NULL,
            compression TEXT    NOT NULL,
            data        BLOB    NOT NULL
        )""",
}
INDEXES = {
    # Calls are nearly all of the rows. Leaving them out keeps this index close to free.
    "events_by_kind": """
        CREATE INDEX events_by_kind ON events (kind, run_id, seq) WHERE kind <> 'provider.call'""",
}
TRIGGERS = {
    **{
        f"{table}_no_{change}": f"""
            CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table}
            BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"""
        for table in TABLES
        for change in ("update", "delete")
    },
    # INSERT OR REPLACE deletes rows without firing delete triggers, so inserts are guarded too.
    # ABORT would make SQLite journal every insert, so that it could undo that one alone.
    "events_append_only": """
        CREATE TRIGGER events_append_only BEFORE INSERT ON events
        WHEN EXISTS (SELECT 1 FROM events WHERE rowid = NEW.rowid) OR coalesce(
            (SELECT NEW.seq <> seq + 1 OR kind = 'run.finished' FROM events
             WHERE run_id = NEW.run_id ORDER BY seq DESC LIMIT 1),
            NEW.seq <> 1)
        BEGIN
            SELECT RAISE(ROLLBACK, 'the log is append-only: only an unfinished run can grow');
        END""",
    "blobs_stored_once": """
        CREATE TRIGGER blobs_stored_once BEFORE INSERT ON blobs
        WHEN EXISTS (SELECT 1 FROM blobs WHERE digest = NEW.digest OR rowid = NEW.rowid)
        BEGIN SELECT RAISE(IGNORE); END""",
}

# Read as bytes, because damaged text may not be valid UTF-8.
_STORED = """
    SELECT CAST(name AS BLOB), CAST(sql AS BLOB), lower(tbl_name) IN ('events', 'blobs')
    FROM main.sqlite_master WHERE lower(type) = ? AND sql IS NOT NULL"""


class SchemaFault(NamedTuple):
    """A table, index, trigger or view that differs from the log format's definition."""

    type: str
    name: str
    problem: str

    def __str__(self) -> str:
        return f"the {self.type} {self.name} {self.problem}"


class StoredSchema:
    """Checks the definitions in one file. Objects that its owner added are allowed."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def table_faults(self) -> Iterator[SchemaFault]:
        """Yield the tables that are missing or redefined, which make the file unusable."""
        return self._compare("table", _digests_of(TABLES), required=TABLES)

    def index_faults(self) -> Iterator[SchemaFault]:
        """Yield the indexes that are missing or redefined. Their content is not looked at."""
        return self._compare("index", _digests_of(INDEXES), required=INDEXES)

    def trigger_faults(self, *, required: Collection[str] = TRIGGERS) -> Iterator[SchemaFault]:
        """Yield missing, redefined and unknown triggers. A trigger can alter what is appended."""
        yield from self._compare("trigger", _digests_of(TRIGGERS), required)
        for name, _, is_on_the_log in self._stored("trigger"):
            if is_on_the_log and name not in TRIGGERS:
                yield SchemaFault("trigger", name, "is not part of the log's format")

    def view_faults(
        self, views: Mapping[str, str], released: Mapping[str, str] | None = None
    ) -> Iterator[SchemaFault]:
        """Yield the views that are missing or redefined.

        `views` are the current queries. `released` has the digests of an older format's views.
        """
        accepted = _digests_of({name: create_view(name, query) for name, query in views.items()})
        for name, digest in (released or {}).items():
            accepted.setdefault(name, set()).add(digest)
        return self._compare("view", accepted, required=released or views)

    def _compare(
        self, type_: str, accepted: Mapping[str, set[str]], required: Collection[str]
    ) -> Iterator[SchemaFault]:
        stored = {name: digest for name, digest, _ in self._stored(type_)}
        for name, digests in accepted.items():
            if name in stored and stored[name] not in digests:
                yield SchemaFault(type_, name, "was redefined")
            elif name not in stored and name in required:
                yield SchemaFault(type_, name, "is missing")

    def _stored(self, type_: str) -> Iterator[tuple[str, str, bool]]:
        for name, sql, is_on_the_log in self._connection.execute(_STORED, (type_,)).fetchall():
            yield (name or b"").decode(errors="replace"), definition_digest(sql), is_on_the_log


def create_view(name: str, query: str) -> str:
    return f"CREATE VIEW {name} AS {query}"


def definition_digest(sql: bytes) -> str:
    """Digest a CREATE statement, ignoring differences in whitespace."""
    return sha256(b" ".join(sql.split())).hexdigest()


def _digests_of(statements: Mapping[str, str]) -> dict[str, set[str]]:
    return {name: {definition_digest(sql.encode())} for name, sql in statements.items()}
