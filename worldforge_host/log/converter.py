"""Converts between the log's JSON and the record classes.

Reading is more lenient than for users' files: the hash chain protects the values, and keys that a
later version added are ignored.
"""

import copy
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import attrs
import cattrs

from event_store import BrokenChainError, Row
from worldforge_host.core.json_values import JSONDict

__all__ = ["Record", "from_event", "from_stored", "record", "sparse", "to_stored"]

R = TypeVar("R", bound="Record")

_LEFT_OUT_AS = "left_out_as"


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
    return attrs.field(factory=partial(copy.copy, default), metadata={_LEFT_OUT_AS: default})


def to_stored(value: Any) -> JSONDict:
    """Return a record as the JSON object that is stored for it."""
    fields = ((field, getattr(value, field.name)) for field in attrs.fields(type(value)))
    return {
        field.name: _converter.unstructure(item)
        for field, item in fields
        if _LEFT_OUT_AS not in field.metadata or item != field.metadata[_LEFT_OUT_AS]
    }


def from_stored(stored: JSONDict, kind: type[R]) -> R:
    """Return the record that a stored JSON object stands for."""
    value: R = _converter.structure_attrs_fromdict(stored, kind)
    return value


def from_event(event: Row, stored: JSONDict, kind: type[R]) -> R:
    """Like `from_stored`, but raise `BrokenChainError` for the event if its keys do not fit."""
    try:
        return from_stored(stored, kind)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"the payload does not fit a {event.kind} event ({error})"
        raise BrokenChainError(event.run_id, event.seq, reason) from error


def _is_plain_json(kind: Any) -> bool:
    """Tell whether values of a type hold no record, and so need no conversion."""
    parts = get_args(kind)
    return all(map(_is_plain_json, parts)) if parts else not attrs.has(kind)


# `BaseConverter` generates no code. In a short command, generation costs more than it saves.
_converter = cattrs.BaseConverter(detailed_validation=False)
_converter.register_unstructure_hook(Record, to_stored)
_converter.register_unstructure_hook(dict, lambda value: value)
_converter.register_structure_hook(Record, from_stored)
_converter.register_structure_hook_func(_is_plain_json, lambda value, _: value)
for _kind in (str, int, float):
    _converter.register_structure_hook(_kind, lambda value, _: value)
