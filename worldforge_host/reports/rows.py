"""Query results and events for auditors. Values stay exact, and rows are formatted as they come."""

import base64
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from worldforge_host.reports.text import visible_json, visible_line

_WIDEST_PADDING = 72


def json_line(value: object) -> str:
    return visible_json(orjson.dumps(as_json(value)).decode())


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


def as_json(value: Any) -> Any:
    """Return JSON values. What JSON lacks becomes an object with one key, such as `$tuple`."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": as_json(list(value))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(float(value))}
    if isinstance(value, bytes):
        return {"$base64": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"$complex": repr(value)}
    if hasattr(value, "dtype"):
        about = {"dtype": value.dtype.str, "shape": value.shape}
        is_exotic = value.dtype.kind in "mM" or value.dtype.char in "gG"
        values = as_json((value.astype(str) if is_exotic else value).tolist())
        return {"$array": about | {"values": values}}
    return value
