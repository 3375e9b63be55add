"""The verdict that a report opens with."""

from typing import NamedTuple


class Verdict(NamedTuple):
    """`state` is a class of the style sheet: passed, failed, error, unfinished or neutral."""

    state: str
    headline: str
    detail: str


STATE_OF_CHANGE = {
    "regressed": "failed",
    "improved": "passed",
    "unchanged": "neutral",
    "inconclusive": "unfinished",
}


def verdict_of_change(status: str, detail: str) -> Verdict:
    return Verdict(STATE_OF_CHANGE[status], status.capitalize(), detail)
