"""Converts users' JSON to classes. Unlike plain cattrs, it rejects "false" as a bool."""

import difflib
import reprlib
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
from cattrs import cols
from cattrs.gen import make_dict_structure_fn

from worldforge_host.core.errors import WorldForgeError

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

_MAX_ERRORS_SHOWN = 10


class OpenRecord:
    """Base class for records that ignore unknown keys, unless a key looks misspelt."""


def structure(value: Any, kind: type[T], place: str = "$") -> T:
    """Convert parsed JSON to `kind`, or raise `WorldForgeError` with each fault and its place."""
    try:
        return _converter.structure(value, kind)
    except Exception as error:
        faults = [
            fault.rpartition(" @ ") for fault in cattrs.transform_error(error, place, _explain)
        ]
        complaints = [f"{where}: {what}" for what, _, where in faults[:_MAX_ERRORS_SHOWN]]
        raise WorldForgeError("; ".join(complaints)) from None


def _explain(error: BaseException, _: type | None) -> str:
    return "this key is missing" if isinstance(error, KeyError) else str(error)


def _expect(value: Any, holds: bool, wanted: str) -> Any:
    if not holds:
        raise WorldForgeError(f"expected {wanted}, found {reprlib.repr(value)}")
    return value


def _exactly(wanted: str, *kinds: type) -> Hook:
    return lambda value, kind: kind(_expect(value, type(value) in kinds, wanted))


def _integer(value: Any, _: object) -> int:
    # Spreadsheets and JavaScript write a count as 5.0.
    whole = type(value) is int or (type(value) is float and value.is_integer())
    return int(_expect(value, whole, "a whole number"))


def _is_choice(kind: object) -> bool:
    return get_origin(kind) is Literal


def _choice(value: Any, kind: object) -> Any:
    choices = get_args(kind)
    holds = not isinstance(value, bool) and value in choices
    return choices[choices.index(_expect(value, holds, " or ".join(map(repr, choices))))]


def _list_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    hook = cols.list_structure_factory(kind, converter)
    return lambda value, _: hook(_expect(value, isinstance(value, list), "a list"), kind)


def _dict_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    hook = cols.mapping_structure_factory(kind, converter)
    return lambda value, _: hook(_expect(value, isinstance(value, dict), "an object"), kind)


def _record_hook(kind: Any, converter: cattrs.Converter) -> Hook:
    hook = make_dict_structure_fn(kind, converter)

    def structure_record(value: Any, _: object) -> Any:
        _expect(value, isinstance(value, dict), "an object")
        check_keys(value, attrs.fields_dict(kind), is_open=issubclass(kind, OpenRecord))
        return hook(value, kind)

    return structure_record


def check_keys(given: Collection[str], known: Collection[str], *, is_open: bool = False) -> None:
    absent = [key for key in known if key not in given]
    for key in given:
        if key in known:
            continue
        if meant := difflib.get_close_matches(str(key).lower(), absent, n=1, cutoff=0.8):
            raise WorldForgeError(f"unknown key {key!r}; did you mean {meant[0]!r}?")
        if not is_open:
            raise WorldForgeError(f"unknown key {key!r}; the keys are {', '.join(known)}")


_converter = cattrs.Converter()
_converter.register_structure_hook(int, _integer)
_converter.register_structure_hook(float, _exactly("a number", int, float))
_converter.register_structure_hook(bool, _exactly("true or false", bool))
_converter.register_structure_hook(str, _exactly("text", str))
_converter.register_structure_hook_func(_is_choice, _choice)
_converter.register_structure_hook_factory(cols.is_mutable_sequence, _list_hook)
_converter.register_structure_hook_factory(cols.is_mapping, _dict_hook)
_converter.register_structure_hook_factory(attrs.has, _record_hook)
