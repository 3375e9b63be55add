"""Sorting the rows of a table, and cutting it into pages."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from natsort import natsort_keygen, ns

T = TypeVar("T")

ROWS_PER_PAGE = 50
_natural = natsort_keygen(alg=ns.IGNORECASE | ns.FLOAT)


class Page(NamedTuple, Generic[T]):
    """`number` counts from 1 to `last`, and `total` the rows of all pages."""

    rows: Sequence[T]
    number: int
    last: int
    total: int


def page_of(rows: Sequence[T], wanted: str | None) -> Page[T]:
    last = max(1, math.ceil(len(rows) / ROWS_PER_PAGE))
    number = min(max(1, whole_number(wanted)), last)
    start = (number - 1) * ROWS_PER_PAGE
    return Page(rows[start : start + ROWS_PER_PAGE], number, last, len(rows))


def sorted_rows(
    rows: Sequence[T], order: str | None, columns: Mapping[str, Callable[[T], Any]]
) -> list[T]:
    """`order` is a column, with a minus for descending. Rows without a value come last."""
    if not order or (value_of := columns.get(order.removeprefix("-"))) is None:
        return list(rows)
    having = [row for row in rows if value_of(row) not in (None, "")]
    having.sort(key=lambda row: _natural(value_of(row)), reverse=order.startswith("-"))
    return having + [row for row in rows if value_of(row) in (None, "")]


def naturally(texts: set[str]) -> list[str]:
    """Sort `step=20` before `step=100`, and `lr=0.0003` before `lr=0.001`."""
    return sorted(texts - {""}, key=_natural)


def whole_number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 12 else 0
