"""Reading and damaging a log as an outsider would: with sqlite3 alone."""

import json
import sqlite3
import zlib
from contextlib import closing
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


def tamper(sql, log=LOG):
    with closing(sqlite3.connect(log)) as connection, connection:
        triggers = connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        assert connection.execute(sql).rowcount > 0


def every_byte(workspace=LOG.parent):
    """Return all that a workspace holds, with its compressed blobs unpacked."""
    files = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    log = workspace / LOG.name
    blobs = [blob(digest, log) for (digest,) in query("SELECT digest FROM blobs", log=log)]
    return b"\n".join(files + blobs)
