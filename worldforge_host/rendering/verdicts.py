"""The verdict that a report opens with."""

from typing import NamedTuple


class Verdict(NamedTuple):
    """`state` is a class of the style sheet: passed, failed, error, unfinished or neutral."""

    state: str
    headline: str
    detail: str
