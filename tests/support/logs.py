"""Reading and damaging a log as an outsider would: with sqlite3 alone."""

import hashlib
import json
import sqlite3
import struct
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

LOG = Path(".worldforge/events.sqlite3")


def query(sql, *values, log=LOG):
    with closing(sqlite3.connect(log)) as connection:
        return connection.execute(sql, values).fetchall()


def payloads(kind, log=LOG):
    rows = query("SELECT payload FROM events WHERE kind = ? ORDER BY rowid", kind, log=log)
    return [json.loads(payload) for (payload,) in rows]


def blob(digest, log=LOG):
    sql = "SELECT compression, data FROM blobs WHERE digest = ?"
    ((compression, data),) = query(sql, digest, log=log)
    return zlib.decompress(data) if compression == "zlib" else data


@contextmanager
def editing(log=LOG):
    """Yield a connection without the triggers, and put them back to leave no trace."""
    with closing(sqlite3.connect(log)) as connection, connection:
        sql = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        triggers = dict(connection.execute(sql))
        for name in triggers:
            connection.execute(f"DROP TRIGGER {name}")
        yield connection
        for statement in triggers.values():
            connection.execute(statement)


def tamper(sql, log=LOG):
    with editing(log) as connection:
        assert connection.execute(sql).rowcount > 0


def encoded(value):
    if value is None:
        return b"N"
    if isinstance(value, str):
        return b"T" + struct.pack(">q", len(value.encode())) + value.encode()
    is_integer = isinstance(value, int)
    return b"I" + struct.pack(">q", value) if is_integer else b"R" + struct.pack(">d", value)


def forge_run(run_id, change, where, log=LOG):
    """Edit a run's events and recompute its chain, as the manual says that anyone can."""
    with editing(log) as connection:
        sql = f"UPDATE events SET {change} WHERE run_id = ? AND ({where})"
        assert connection.execute(sql, (run_id,)).rowcount > 0
        head = None
        sql = "SELECT rowid, * FROM events WHERE run_id = ? ORDER BY seq"
        for rowid, *values, _ in connection.execute(sql, (run_id,)).fetchall():
            head = hashlib.sha256(b"".join(map(encoded, [head, *values]))).hexdigest()
            connection.execute("UPDATE events SET hash = ? WHERE rowid = ?", (head, rowid))


def hide_from_index(condition, log=LOG):
    """Build `events_by_kind` without some rows, under its old definition."""
    ((sql,),) = query("SELECT sql FROM sqlite_master WHERE name = 'events_by_kind'", log=log)
    with closing(sqlite3.connect(log)) as connection, connection:
        connection.execute("DROP INDEX events_by_kind")
        connection.execute(f"{sql} AND NOT coalesce({condition}, 0)")
        connection.execute("PRAGMA writable_schema = ON")
        connection.execute("UPDATE sqlite_master SET sql = ? WHERE name = 'events_by_kind'", (sql,))


def every_byte(workspace=LOG.parent):
    """Return all that a workspace holds, with its compressed blobs unpacked."""
    files = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    log = workspace / LOG.name
    blobs = [blob(digest, log) for (digest,) in query("SELECT digest FROM blobs", log=log)]
    return b"\n".join(files + blobs)
