"""Converting the text of `--option` to the type that the parameter is annotated with."""

from __future__ import annotations

import ast
import json
import math
import os
import sys
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum
from inspect import Parameter, isclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.portable.option_texts import as_json

NoneType = type(None)

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a number", NoneType: "null"}


def convert_option(name: str, text: str, parameter: Parameter, scope: dict[str, Any]) -> Any:
    """Convert `text` to the first type of the annotation that it fits."""
    kind = _declared_type(name, parameter, scope)
    is_union = get_origin(kind) is Union or type(kind).__name__ == "UnionType"
    members = get_args(kind) if is_union else (kind,)
    for member in members:
        with suppress(KeyError, ValueError):
            return _convert(text, member)
    raise WorldForgeError(f"the option {name} must be {' or '.join(map(_describe, members))}")


def with_parts(
    name: str, value: Any, parts: Mapping[str, object], parameter: Parameter, scope: dict[str, Any]
) -> Any:
    """Set parts of an option that is a dict or a record, each by its dotted path."""
    whole = {} if value is None or value is Parameter.empty else _untyped(value)
    whole = whole if isinstance(whole, dict) else as_json(whole)
    for path, part in parts.items():
        whole = _with_part(name, whole, path.split("."), _untyped(part))
    if parameter.annotation in (Parameter.empty, Any) and not hasattr(
        parameter.default, "__dict__"
    ):
        return whole
    try:
        text = json.dumps(whole)
    except TypeError:  # It holds objects from Python, which stay as they are.
        return whole
    if isinstance(converted := convert_option(name, text, parameter, scope), (str, Path)):
        raise WorldForgeError(f"the option {name} has no parts")
    return converted


def _with_part(name: str, whole: Any, path: list[str], part: object) -> Any:
    if not path:
        return part
    if not isinstance(whole, dict):
        raise WorldForgeError(f"the option {name} has no part {path[0]!r}")
    inner = _with_part(f"{name}.{path[0]}", whole.get(path[0], {}), path[1:], part)
    return {**whole, path[0]: inner}


def _untyped(value: object) -> object:
    """Read a text that no annotation describes: as JSON or as Python writes it, or else as text."""
    if not isinstance(value, str):
        return value
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(value)
    return value


def unpacked(keywords: Parameter, scope: dict[str, Any]) -> list[Parameter]:
    """Return a parameter for each key of the `TypedDict` that annotates a `**` parameter."""
    (keys,) = get_args(_declared_type(keywords.name, keywords, scope))
    return [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if name in keys.__required_keys__ else None,
            annotation=kind,
        )
        for name, kind in get_type_hints(keys).items()
    ]


def _declared_type(name: str, parameter: Parameter, scope: dict[str, Any]) -> Any:
    if parameter.annotation is Parameter.empty:
        has_typed_default = (
            parameter.default is not None and parameter.default is not Parameter.empty
        )
        return type(parameter.default) if has_typed_default else str
    # Resolve only this annotation: another may name a type imported only for type checking.
    annotation = parameter.annotation
    if sys.version_info < (3, 10) and isinstance(annotation, str) and "|" in annotation:
        annotation = f"__import__('typing').Union[{annotation.replace('|', ',')}]"
    holder = SimpleNamespace(__annotations__={"option": annotation})
    try:
        return get_type_hints(holder, scope)["option"]
    except NameError as error:
        raise WorldForgeError(f"the type of the option {name} is unknown: {error}") from None


def _convert(text: str, kind: Any) -> Any:
    if kind in (str, Any, object):
        return text
    if kind is bool:
        return _FLAGS[text.strip().lower()]
    if kind is NoneType:
        return {"null": None, "none": None}[text.strip().lower()]
    if kind is float:
        if not math.isfinite(number := float(text)):
            raise ValueError(text)
        return number
    if choices := _choices(kind):
        return choices[text]
    if isclass(origin := get_origin(kind) or kind) and issubclass(origin, os.PathLike):
        return Path(text).expanduser()
    if kind is int and text.isdecimal():
        return int(text)
    if not has_host():
        return _from_json(json.loads(text), kind)
    from worldforge_host.core.converter import structure
    from worldforge_host.core.json_files import parse_json

    return structure(parse_json(text), kind)


def has_host() -> bool:
    """Tell whether this process has all of the host, and not only the folder `portable`."""
    return hasattr(sys.modules["worldforge_host"], "__all__")


def _from_json(value: Any, kind: Any) -> Any:
    """Without the host's converter, convert a container's items as if each were typed."""
    origin, inner = get_origin(kind) or kind, [one for one in get_args(kind) if one is not ...]

    def item(part: Any, place: int) -> Any:
        if not inner or inner[min(place, len(inner) - 1)] in (Any, object):
            return part
        text = part if isinstance(part, str) else json.dumps(part)
        return _convert(text, inner[min(place, len(inner) - 1)])

    if isinstance(value, list) and isclass(origin) and issubclass(origin, (Sequence, Set)):
        make = origin if origin in (tuple, set, frozenset) else list
        return make(item(part, place) for place, part in enumerate(value))
    if isinstance(value, dict) and isclass(origin) and issubclass(origin, Mapping):
        return {key: item(part, 1) for key, part in value.items()}
    if kind is int and isinstance(value, (int, float)) and value == int(value):
        return int(value)
    raise ValueError(value)


def _choices(kind: Any) -> dict[str, Any]:
    if isclass(kind) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {str(choice): choice for choice in get_args(kind) if get_origin(kind) is Literal}


def _describe(kind: Any) -> str:
    if choices := _choices(kind):
        return f"one of {', '.join(choices)}"
    return _DESCRIPTIONS.get(kind) or f"JSON for {kind.__name__ if isclass(kind) else kind}"
