"""Converting the text of `--option` to the type that the parameter is annotated with."""

import math
import os
from contextlib import suppress
from enum import Enum
from inspect import Parameter, isclass
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import parse_json

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a number", NoneType: "null"}


def convert_option(name: str, text: str, parameter: Parameter, scope: dict[str, Any]) -> Any:
    """Convert `text` to the first type of the annotation that it fits."""
    kind = _declared_type(name, parameter, scope)
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    for member in members:
        with suppress(KeyError, ValueError):
            return _convert(text, member)
    raise WorldForgeError(f"the option {name} must be {' or '.join(map(_describe, members))}")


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
    holder = SimpleNamespace(__annotations__={"option": parameter.annotation})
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

    from worldforge_host.core.converter import structure

    return int(text) if kind is int and text.isdecimal() else structure(parse_json(text), kind)


def _choices(kind: Any) -> dict[str, Any]:
    if isclass(kind) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {str(choice): choice for choice in get_args(kind) if get_origin(kind) is Literal}


def _describe(kind: Any) -> str:
    if choices := _choices(kind):
        return f"one of {', '.join(choices)}"
    return _DESCRIPTIONS.get(kind) or f"JSON for {kind.__name__ if isclass(kind) else kind}"
