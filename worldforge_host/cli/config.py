"""`--config FILE.toml`: a command's flags, kept in a file."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import prefix_errors, read_text_file
from worldforge_host.core.json_values import plain

_MOST_MEGABYTES = 1
# The parameters whose flags are KEY=VALUE. A file may hold a table for them.
_KEYED = ("settings", "tags", "swept", "perturbed")
_SET_OPTIONS = ("settings", "swept")
_FROM_THE_FILE = "worldforge.config"
# tomllib's time grows with the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")
# tomllib reads these at any length, but Python cannot print them.
_LONG_INTEGER = re.compile(r"\b0[xob][0-9a-fA-F_]{1000}")


def load_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's settings the command's defaults. This callback runs before all others."""
    if path is None:
        return None
    import tomllib

    flags = {
        flag.removeprefix("--"): parameter
        for parameter in context.command.params
        for flag in parameter.opts
        if flag != "--config"
    }
    text = read_text_file(path, max_megabytes=_MOST_MEGABYTES)
    defaults: dict[str, Any] = {}
    with prefix_errors(path):
        if _LONG_KEY.search(text):
            raise WorldForgeError("a key is nested beyond the limit of 100 levels")
        try:
            table = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise WorldForgeError(f"this is not TOML: {error}") from None
        if _LONG_INTEGER.search(text):
            raise WorldForgeError("an integer is longer than the limit of 1,000 digits")
        if not text.strip():
            raise WorldForgeError("the file is empty")
        for key, value in table.items():
            parameter = _parameter(key, flags)
            if parameter.name in defaults:
                raise WorldForgeError(f"{key} is given more than once")
            defaults[parameter.name] = _as_flag_values(key, value, parameter)
    context.meta[_FROM_THE_FILE] = {name: defaults.pop(name, []) for name in _KEYED}
    context.default_map = defaults
    return path


def with_config(context: typer.Context, name: str, given: Sequence[str] | None) -> list[str]:
    """Return the file's KEY=VALUE settings and the flags'. A flag replaces one with its key."""
    rivals = _SET_OPTIONS if name in _SET_OPTIONS else (name,)
    keys = {one.partition("=")[0] for rival in rivals for one in context.params[rival] or ()}
    from_file = context.meta.get(_FROM_THE_FILE, {}).get(name, [])
    return [*(one for one in from_file if one.partition("=")[0] not in keys), *(given or ())]


def _parameter(key: str, flags: Mapping[str, Any]) -> Any:
    """Return the parameter for a config key. A repeatable flag may be plural, as in `tags`."""
    flag = key.lower().replace("_", "-")
    singular = re.sub("ies$", "y", flag).removesuffix("s")
    if flag in flags:
        return flags[flag]
    if singular in flags and flags[singular].multiple:
        return flags[singular]
    close = difflib.get_close_matches(flag, flags, n=1)
    hint = f"did you mean {close[0]!r}?" if close else "the keys are the command's flags"
    raise WorldForgeError(f"unknown key {key!r}; {hint}")


def _as_flag_values(key: str, value: Any, parameter: Any) -> Any:
    if isinstance(value, dict) and parameter.name in ("swept", "perturbed"):
        return list(_lists(value))
    if isinstance(value, dict) and parameter.name in _KEYED:
        return list(_settings(value, is_nested=parameter.name == "settings"))
    if getattr(parameter, "is_flag", False):
        return checks.flag(value, key)
    values = value if isinstance(value, list) else [value]
    if any(isinstance(item, bool) or not isinstance(item, str | int | float) for item in values):
        checks.refuse(key, "text or a number, as its flag takes", value)
    if parameter.multiple:
        return list(map(str, values))
    if isinstance(value, list) and parameter.name != "seeds":
        checks.refuse(key, "one value", value)
    return ",".join(map(str, values))


def _settings(table: Mapping[str, Any], *, is_nested: bool) -> Iterator[str]:
    """`[option.control]` with `max_steps = 9` is `--option control.max_steps=9`."""
    for key, value in table.items():
        if is_nested and isinstance(value, dict) and "." not in key:
            yield from (f"{key}.{setting}" for setting in _settings(value, is_nested=False))
        else:
            yield f"{key}={_as_typed(value, key)}"


def _lists(table: Mapping[str, Any]) -> Iterator[str]:
    """`[perturb]` with `delay = [1, 2]` is `--perturb delay=1,2`."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from (f"{key}.{setting}" for setting in _lists(value))
        else:
            values = [
                _as_typed(one, key) for one in (value if isinstance(value, list) else [value])
            ]
            if isinstance(value, list) and any(
                isinstance(one, str) and "," in one for one in value
            ):
                raise WorldForgeError(f"a text in the list {key} cannot hold a comma")
            yield f"{key}={','.join(values)}"


def _as_typed(value: object, key: str) -> str:
    return value if isinstance(value, str) else json.dumps(plain(value, key))
