"""Takes options' values apart: into JSON, and into the texts that may name a file."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any


def texts_of(options: Mapping[str, object]) -> list[tuple[str, str]]:
    """Return each text within the options' values, after the name of its option."""
    return [(option, text) for option, value in options.items() for text in texts_in(value)]


def texts_in(value: Any) -> Iterator[str]:
    """Yield the strings and paths in containers, records, JSON and comma-separated lists."""
    if isinstance(value, (Enum, type)):
        return
    if isinstance(value, os.PathLike):
        yield os.path.join(".", value)
    elif isinstance(value, str):
        yield value
    for part in _parts_of(value):
        yield from texts_in(part)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if value.lstrip().startswith(("[", "{")):
                return [json.loads(value)]
        return [part.strip() for part in value.split(",")] if "," in value else []
    if isinstance(value, Mapping):
        # A key may be a path, as in a mix of data sets. A plain word is a field's name.
        return [key for key in value if set("./:") & set(str(key))] + list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    return list(_fields_of(value).values())


def as_json(value: Any) -> Any:
    """Convert an option's value back to JSON. An object that has no such form gives its `repr`."""
    if isinstance(value, Enum):
        return as_json(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(map(as_json, _parts_of(value)))
    if isinstance(value, dict) or _fields_of(value):
        items = value if isinstance(value, dict) else _fields_of(value)
        return {str(key): as_json(item) for key, item in items.items()}
    return value if value is None or isinstance(value, (str, int, float)) else repr(value)


def _fields_of(record: object) -> dict[str, Any]:
    """Return a record's fields, except those with `repr=False`, which may be secrets."""
    fields = [*getattr(type(record), "__attrs_attrs__", ())]
    fields += getattr(type(record), "__dataclass_fields__", {}).values()
    return {field.name: getattr(record, field.name, None) for field in fields if field.repr}
