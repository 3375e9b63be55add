"""A run's events as plain values, for people who want to read the log itself."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from event_store import OmittedBlobError, Row, StoredRun
from worldforge_host.model.json_values import JSONDict


def events_matching(
    run: StoredRun, filters: Mapping[str, object], *, with_blobs: bool
) -> Iterator[JSONDict]:
    """`filters` maps columns to the lists of values that they may have, or to `None` for any."""
    wanted = {name: json.dumps(values) for name, values in filters.items() if values}
    conditions = [f"{name} IN (SELECT value FROM json_each(?))" for name in wanted]
    for row in run.events(" AND ".join(conditions) or "1", *wanted.values()):
        event = {**row._asdict(), "payload": row.data()}
        if with_blobs:
            digests = event["payload"].get("blobs", {})
            event["blobs"] = {name: _document(run, row, name) for name in digests}
        yield event


def _document(run: StoredRun, event: Row, name: str) -> Any:
    try:
        return run.document(event, name)
    except OmittedBlobError:
        return {"$omitted": event.data()["blobs"][name]}
