"""Commands that start without pydantic, which typer imports to convert any parameter.

That import takes a sixth of a short command's time, and defaults, text and valid choices do not
need it. Typer still converts all other values, and words every error.
"""

import inspect
from collections import Counter
from enum import StrEnum
from functools import partial
from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(self, ctx, args)
        _skip_needless_conversions(self, ctx)
        return super().parse_args(ctx, args)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeats(self, ctx, args)
        _skip_needless_conversions(self, ctx)
        return super().parse_args(ctx, args)


def _refuse_repeats(command: Any, context: Any, arguments: list[str]) -> None:
    """Typer would keep the last value of a flag, and silently drop the others."""
    given = command.make_parser(context).parse_args(list(arguments))[2]
    for flag, count in Counter(given).items():
        if count > 1 and not (flag.multiple or flag.is_flag):
            context.fail(f"{flag.opts[0]} takes one value, and is given more than once.")


def _skip_needless_conversions(command: Any, context: Any) -> None:
    hints = inspect.get_annotations(command.callback, eval_str=True)
    for parameter in command.get_params(context):
        kind = _item_type(hints.get(parameter.name, bool))  # The help flag has no hint.
        parameter.process_value = partial(_process, parameter, kind)


def _process(parameter: Any, kind: type, context: Any, value: Any) -> Any:
    is_default = type(value) is kind and value == parameter.default
    if value is None and not parameter.required:
        value = () if parameter.multiple or parameter.nargs == -1 else None
    elif issubclass(kind, StrEnum) and value in list(kind):
        value = kind(value)
    elif not (is_default or (kind is str and value)):
        return type(parameter).process_value(parameter, context, value)
    return parameter.callback(context, parameter, value) if parameter.callback else value


def _item_type(hint: Any) -> Any:
    """Return `str` for `Annotated[str, ...]`, `str | None` and `list[str] | None`."""
    return _item_type(get_args(hint)[0]) if get_args(hint) else hint
