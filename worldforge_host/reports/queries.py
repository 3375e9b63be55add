"""Reads events, and the documents that they hold, for `wf events` and `wf query`."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from event_store import LogError, LogReader, OmittedBlobError, Row, StoredRun
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import ProviderReplayed
from worldforge_host.reports.rows import as_json, json_line


def events_matching(
    run: StoredRun, filters: Mapping[str, object], *, with_blobs: bool
) -> Iterator[JSONDict]:
    """`filters` maps columns to the lists of values that they may have, or to `None` for any."""
    wanted = {name: json.dumps(values) for name, values in filters.items() if values}
    conditions = [f"{name} IN (SELECT value FROM json_each(?))" for name in wanted]
    if "episode" in wanted:  # A batch's call lists its episodes.
        conditions[list(wanted).index("episode")] = """EXISTS (
            SELECT 1 FROM json_each(coalesce(json_extract(payload, '$.episodes'), episode))
            WHERE value IN (SELECT value FROM json_each(?)))"""
    for row in run.events(" AND ".join(conditions) or "1", *wanted.values()):
        event = {**row._asdict(), "payload": row.data()}
        if with_blobs:
            event["blobs"] = {name: _document(run, row, name) for name in row.digests()}
        yield event


def _document(run: StoredRun, event: Row, name: str) -> Any:
    try:
        return run.document(event, name)
    except OmittedBlobError:
        return {"$omitted": event.blobs()[name]}


class Documents:
    """Adds `document(run_id, seq, name)` to a log's SQL. SQLite would hide its `error`."""

    def __init__(self, log: LogReader) -> None:
        self._run = cache(log.unchecked_run)
        self.error: LogError | None = None
        log.connection.create_function("document", 3, self._document, deterministic=True)

    def _document(self, run_id: str | None, seq: int | None, name: str) -> str | None:
        if run_id is None:
            return None
        try:
            run = self._run(run_id)
            event = next(run.events("seq = ?", seq), None)
            if event and event.kind == ProviderReplayed.kind:  # A rescored run cites its calls.
                cited = ProviderReplayed.from_row(event)
                return self._document(cited.run_id, cited.seq, name)
            value = event and _document(run, event, name)
        except LogError as error:
            self.error = error
            raise
        return None if value is None else json_line(_as_lists(value))


def _as_lists(value: Any) -> Any:
    """Turn arrays and tuples into lists, so that `json_extract` can index them."""
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_lists(item) for item in value]
    return as_json(value)["$array"]["values"] if hasattr(value, "dtype") else value
