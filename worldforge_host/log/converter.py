"""Converts between the log's JSON and the record classes.

Reading is more lenient than for users' files: the hash chain protects the values, and keys that a
later version added are ignored. That needs no cattrs, which is slow to import.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args, get_origin

import attrs

from event_store import BrokenChainError, Row
from worldforge_host.core.json_values import JSONDict

__all__ = ["Record", "from_event", "from_stored", "record", "sparse", "to_stored", "unstored"]

R = TypeVar("R", bound="Record")

_LEFT_OUT_AS, _UNSTORED = "left_out_as", "unstored"


if TYPE_CHECKING:
    from attrs import frozen as record
else:
    # attrs compiles each method that it adds. With fewer, start-up takes 10 ms less.
    record = partial(attrs.frozen, slots=False, repr=False, eq=False)


class Record:
    """Base class for values that the log stores as a JSON object, with a key for each field."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


def sparse(default: Any = None) -> Any:
    """Declare a field whose key is omitted while it has its default value.

    Every field added to a released class must be sparse, so that old logs can still be read.
    """
    fresh = attrs.Factory(default.copy) if isinstance(default, list | dict) else default
    return attrs.field(default=fresh, metadata={_LEFT_OUT_AS: default})


def unstored() -> Any:
    """Declare a dict that only a live record has. It is neither written nor read."""
    return attrs.field(factory=dict, metadata={_UNSTORED: True})


def to_stored(value: Any) -> JSONDict:
    """Return a record as the JSON object that is stored for it."""
    fields = ((field, getattr(value, field.name)) for field in _stored_fields(type(value)))
    return {
        field.name: _written(item)
        for field, item in fields
        if _LEFT_OUT_AS not in field.metadata or item != field.metadata[_LEFT_OUT_AS]
    }


def from_stored(stored: JSONDict, kind: type[R]) -> R:
    """Return the record that a stored JSON object stands for."""
    fields = {
        name: read(stored[name]) if read else stored[name]
        for name, read in _readers(cast("type", kind)).items()
        if name in stored
    }
    return kind(**fields)


def from_event(event: Row, stored: JSONDict, kind: type[R]) -> R:
    """Like `from_stored`, but raise `BrokenChainError` for the event if its keys do not fit."""
    try:
        return from_stored(stored, kind)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"the payload does not fit a {event.kind} event ({error})"
        raise BrokenChainError(event.run_id, event.seq, reason) from error


def _written(value: Any) -> Any:
    if isinstance(value, Record):
        return to_stored(value)
    return list(map(_written, value)) if isinstance(value, list) else value


def _stored_fields(kind: Any) -> list[Any]:
    return [field for field in attrs.fields(kind) if _UNSTORED not in field.metadata]


@cache
def _readers(kind: Any) -> dict[str, Callable[[Any], Any] | None]:
    return {field.name: _reader(field.type) for field in _stored_fields(kind)}


def _reader(kind: Any) -> Callable[[Any], Any] | None:
    """A field holds a record, an optional record or a list of records. Plain JSON has no reader."""
    inner = next(iter(get_args(kind)), kind)
    if not (isinstance(inner, type) and issubclass(inner, Record)):
        return None
    if get_origin(kind) is list:
        return lambda items: [from_stored(item, inner) for item in items]
    return lambda value: None if value is None and inner is not kind else from_stored(value, inner)
