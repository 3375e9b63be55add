"""What a run records about where a provider or suite came from, and how it was set up."""

import os
from collections.abc import Mapping
from enum import Enum
from typing import Any

import attrs

from event_store import Redactor
from worldforge_host.discovery.entries import Entry
from worldforge_host.model.json_values import JSONDict, plain


def describe_source(entry: Entry, options: Mapping[str, object], redactor: Redactor) -> JSONDict:
    given = options_as_json(options)
    redactor.learn(given)
    stored = redactor.value(given)
    return {
        "plugin": entry.name if entry.distribution else None,
        "target": entry.reference,
        "distribution": entry.distribution,
        "version": entry.version,
        "options": stored,
        "redacted_options": [name for name in given if stored.get(name) != given[name]],
    }


def options_as_json(options: Mapping[str, object]) -> JSONDict:
    return {name: plain(_as_json(value), f"the option {name}") for name, value in options.items()}


def _as_json(value: Any) -> Any:
    """Undo the conversion of an option from its text."""
    if isinstance(value, Enum):
        return _as_json(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [_as_json(item) for item in items]
    if attrs.has(type(value)):
        return _as_json(attrs.asdict(value))
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return value if isinstance(value, str | int | float | None) else repr(value)
