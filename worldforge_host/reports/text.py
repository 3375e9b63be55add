"""Making text safe for each format."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# JSON itself escapes those below the space.
_CONTROL_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_LINE_BREAK = re.compile(r"\r\n|[\r\n\u2028\u2029]")
# An underscore between letters marks nothing up, and metric names are full of them. "[" alone
# can start no link, as "]" is escaped wherever it could close one.
_MARKUP = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|#(?=#*$)")
_ENTITY = re.compile(r"&(?=#?\w+;)")
_TAG_START = re.compile("<(?!=? )")
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_WIDEST_PADDING = 40


class _Escaped(str):
    __slots__ = ()


def visible(text: str) -> str:
    """Escape control characters: XML forbids them, and terminals obey them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible_message(text: str) -> str:
    """Escape carriage returns too, with which a name could overwrite the start of its line."""
    return visible(text).replace("\r", "\\r")


def visible_line(text: str) -> str:
    """Escape whatever could end a line or a cell too."""
    return visible_message(text).replace("\n", "\\n").replace("\t", "\\t")


def visible_json(text: str) -> str:
    """Escape the control characters that JSON allows in its strings. The value stays the same."""
    return _CONTROL_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def markdown_text(value: object) -> str:
    """Escape a value for use inside a line of Markdown, table cells included."""
    if type(value) is _Escaped:
        return value
    text = _MARKUP.sub(r"\\\g<0>", visible(_LINE_BREAK.sub(" ", str(value))))
    return _TAG_START.sub("&lt;", _ENTITY.sub("&amp;", text))


def markdown_cell(value: object) -> str:
    """Escape a value that has a table cell to itself, where one star can pair with no other."""
    text = markdown_text(value)
    return _Escaped(text.replace("\\*", "*") if text.count("*") == 1 else text)


def markdown_bold(value: object) -> str:
    return _Escaped(f"**{markdown_text(value)}**")


def markdown_code(value: object) -> str:
    """Set a command as code, so that it can be copied from a terminal as it stands."""
    text = visible_line(str(value))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return _Escaped(f"{fence} {text} {fence}" if fence[1:] else f"`{text}`")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a table with its columns lined up, so that it reads well in a terminal too."""
    lines = [[markdown_text("" if c is None else c) for c in row] for row in (header, *rows)]
    widths = [
        min(_WIDEST_PADDING, max(3, *map(len, column))) for column in zip(*lines, strict=True)
    ]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def csv_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a report's table, with four decimals and lower-case booleans."""
    return csv_text(header, ([_rounded(cell) for cell in row] for row in rows))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\r\n".join(csv_lines(header, rows))


def exact(number: float | None) -> str | None:
    """Keep all digits of a number in a `csv_table`."""
    return None if number is None else _Escaped(repr(number))


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Format each row. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in itertools.chain([header], rows):
        writer.writerow(map(_csv_cell, row))
        yield buffer.getvalue().removesuffix("\r\n")
        buffer.seek(0)
        buffer.truncate()


def _rounded(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    return _Escaped(f"{value:.4f}") if isinstance(value, float) else value


def _csv_cell(value: object) -> object:
    if isinstance(value, str) and type(value) is not _Escaped:
        return visible(f"'{value}" if _FORMULA_START.match(value) else value)
    return value
