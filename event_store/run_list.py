"""Lists the runs in a log without reading their calls. The list is cached for one snapshot."""

import sqlite3
from collections import defaultdict
from functools import cached_property

from event_store.stored_run import BY_KEY

# One step for each run, however long it is. UNION ends the walk even if the key is out of order.
_WITH_STARTS = f"""
    WITH RECURSIVE runs(run_id) AS (
        SELECT min(run_id) FROM events {BY_KEY}
        UNION
        SELECT (SELECT min(run_id) FROM events {BY_KEY} WHERE run_id > runs.run_id) FROM runs
        WHERE run_id IS NOT NULL),
    starts(run_id, start_row) AS (
        SELECT CAST(run_id AS TEXT), coalesce(
            (SELECT rowid FROM events {BY_KEY} WHERE run_id = runs.run_id ORDER BY seq LIMIT 1), 0)
        FROM runs WHERE run_id IS NOT NULL)"""
_HIDDEN = f"""{_WITH_STARTS}
    SELECT run_id FROM events NOT INDEXED
    WHERE rowid >= ? AND seq = 1 AND rowid NOT IN (SELECT start_row FROM starts)"""
_VALUES = """
    SELECT run_id, CAST(json_extract(payload, ?) AS BLOB) FROM events NOT INDEXED
    WHERE rowid IN (SELECT value FROM json_each(?)) AND json_valid(payload)"""


class RunList:
    """Lists runs from the primary key index. Only `hidden_run` scans the table."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._is_whole = False
        self._by_value: dict[str, dict[bytes | None, list[str]]] = {}

    @cached_property
    def start_rows(self) -> dict[str, int]:
        """The rowid of each run's first event, by run id, in the order in which they started."""
        return dict(self._connection.execute(f"{_WITH_STARTS} SELECT * FROM starts ORDER BY 2"))

    def hidden_run(self, since: str | None = None) -> str | None:
        """Return a run that the index omits or misplaces. `since` limits this to later runs."""
        if self._is_whole:
            return None
        first_row = self.start_rows[since] if since else 0
        for (run_id,) in self._connection.execute(_HIDDEN, (first_row,)):
            return str(run_id)
        self._is_whole = since is None
        return None

    def runs_with(self, json_path: str, value: str) -> list[str]:
        """Return the runs whose first payload has a value at a path. Each path is read once."""
        if json_path not in self._by_value:
            runs, rowids = defaultdict(list), str([*self.start_rows.values()])
            for run_id, found in self._connection.execute(_VALUES, (json_path, rowids)):
                runs[found].append(run_id)
            self._by_value[json_path] = runs
        return self._by_value[json_path].get(value.encode(errors="replace"), [])
