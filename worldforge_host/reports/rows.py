"""Query results and events for auditors. Values stay exact, and rows are formatted as they come."""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import orjson

from event_store import LogError, LogReader, OmittedBlobError, Row, StoredRun
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import ProviderReplayed
from worldforge_host.reports.text import visible_json, visible_line

_WIDEST_PADDING = 72


def json_line(value: object) -> str:
    return visible_json(orjson.dumps(_as_json(value)).decode())


def json_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Format a list of objects, with one on each line."""
    seen: Counter[str] = Counter()
    keys = []
    for name in columns:  # A join can give two columns one name.
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name}:{seen[name]}")
    previous = "["
    for row in rows:
        yield previous if previous == "[" else f"{previous},"
        previous = f"  {json_line(dict(zip(keys, row, strict=True)))}"
    yield previous
    yield "]"


def table_lines(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = [[_table_cell(cell) for cell in row] for row in (columns, *rows)]
    widths = [min(_WIDEST_PADDING, max(map(len, column))) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def with_hex(row: Sequence[object]) -> list[object]:
    return [cell.hex() if isinstance(cell, bytes) else cell for cell in row]


def _table_cell(value: object) -> str:
    return "NULL" if value is None else visible_line(str(value))


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": _as_json(list(value))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(float(value))}
    if isinstance(value, bytes):
        return {"$base64": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"$complex": repr(value)}
    if hasattr(value, "dtype"):
        about = {"dtype": value.dtype.str, "shape": value.shape}
        is_exotic = value.dtype.kind in "mM" or value.dtype.char in "gG"
        values = _as_json((value.astype(str) if is_exotic else value).tolist())
        return {"$array": about | {"values": values}}
    return value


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
    return _as_json(value)["$array"]["values"] if hasattr(value, "dtype") else value
