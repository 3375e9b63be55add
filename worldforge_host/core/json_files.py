"""Reading a user's JSON file, strictly and within limits."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import MAX_DEPTH, JSONDict, collector_paused, plain

MEGABYTE = 1_000_000

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_BRACE = re.compile(rf"({_STRING})(\s*+:)?|[{{}}]")


class JsonFile(NamedTuple):
    text: str
    value: Any


class _RepeatedKeyError(Exception):
    pass


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix the message of any `WorldForgeError` from the block with `source`."""
    try:
        yield
    except WorldForgeError as error:
        raise WorldForgeError(f"{source}: {error}") from None


def read_text_file(path: str | PathLike[str], *, max_megabytes: int) -> str:
    """Read UTF-8. A byte-order mark and CRLF make no difference."""
    with prefix_errors(path):
        try:
            with Path(path).open("rb") as file:
                content = file.read(max_megabytes * MEGABYTE + 1)
            if len(content) > max_megabytes * MEGABYTE:
                raise WorldForgeError(f"the file is larger than the limit of {max_megabytes} MB")
            return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        except OSError as error:
            raise WorldForgeError(f"the file cannot be read: {error.strerror}") from None
        except UnicodeDecodeError as error:
            raise WorldForgeError(f"byte {error.start} is not UTF-8; save it as UTF-8") from None


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise WorldForgeError(
            "the JSON has too many values for the memory that this process may use"
        ) from None


def read_json_file(path: str | PathLike[str], *, max_megabytes: int) -> JsonFile:
    text = read_text_file(path, max_megabytes=max_megabytes)
    with prefix_errors(path):
        return JsonFile(text, parse_json(text))


@_within_memory()
def parse_json(text: str) -> Any:
    """Parse JSON, refusing what `json.loads` lets through: repeated keys, NaN and infinities."""
    try:
        try:
            with collector_paused():
                value = json.loads(text, object_pairs_hook=_without_repeats)
        except _RepeatedKeyError:
            raise _locate_repeat(text) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise WorldForgeError(f"{place}: {_cause_of(error)}") from None
    except RecursionError:
        raise WorldForgeError(f"$ is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError:
        raise WorldForgeError("an integer has thousands of digits") from None
    if len(text) > MEGABYTE:
        bytes(_memory_to_copy(value, len(text)))  # Raises MemoryError, and touches no page.
    return plain(value, "$")


def _cause_of(error: json.JSONDecodeError) -> str:
    """Explain a parse error, naming common mistakes such as trailing commas and comments."""
    before, found = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 2]
    if before.endswith(",") and found.startswith(("]", "}")):
        return "JSON allows no comma after the last item"
    if found.startswith(("//", "/*", "#")):
        return "JSON allows no comments"
    if error.msg == "Expecting value":
        return "this is not JSON: a value is expected here"
    return error.msg


def _memory_to_copy(value: Any, characters: int) -> int:
    """Estimate the address space that orjson will request. It crashes if an allocation fails."""
    level: list[Any] = [[value]]
    containers = longest = 0
    while level:
        containers += len(level)
        longest = max(longest, max(map(len, level)))
        items = chain.from_iterable(one.values() if type(one) is dict else one for one in level)
        level = [item for item in items if type(item) in (list, dict)]
    # Measured: orjson preallocates for a whole list, and for a whole text before parsing it.
    return 512 * longest + 200 * containers + 25 * characters


def _without_repeats(pairs: list[tuple[str, Any]]) -> JSONDict:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise _RepeatedKeyError
    return entries


def _locate_repeat(text: str) -> json.JSONDecodeError:
    """Locate the repeated key. The parser's hook gets no position."""
    open_objects: list[set[str]] = []
    for token in _STRING_OR_BRACE.finditer(text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in open_objects[-1]:
                return json.JSONDecodeError(f"the key {key!r} is repeated", text, token.start())
            open_objects[-1].add(key)
    raise AssertionError("the parser saw a repeated key that is not in the text")
