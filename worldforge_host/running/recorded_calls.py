"""Reads a run's calls for a new run that uses them: a rescore or a drift check."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from event_store import NotRestorableError, OmittedBlobError, Row, StoredRun
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.runs import attempts_of, header_of, header_type_of

_PAGE = 500


class NotRecordedError(WorldForgeError):
    """The log cannot give a request or a response exactly."""


def call_counts(run: StoredRun) -> dict[str, Counter[str]]:
    """Count the calls of all attempts, by provider and then by operation."""
    counts = defaultdict[str, Counter[str]](Counter)
    for attempt in attempts_of(run):
        for provider, operation in attempt.select("provider, operation", "kind = 'provider.call'"):
            counts[provider][operation] += 1
    return counts


def paged_events(run: StoredRun, seqs: range, condition: str, *values: object) -> Iterator[Row]:
    """Read a page at a time, as an open cursor would block the writer of a log without WAL."""
    for first in seqs[::_PAGE]:
        last = min(first + _PAGE - 1, seqs[-1])
        yield from list(run.events(f"{condition} AND seq BETWEEN ? AND ?", *values, first, last))


def exact_document(run: StoredRun, call: Row, name: str) -> Any:
    """Return a call's `request` or `response` as it was, or raise `NotRecordedError`."""
    if call.is_redacted(name):
        raise NotRecordedError(f"the {name} was redacted")
    try:
        return run.document(call, name, exactly=True)
    except NotRestorableError as error:
        remedy = header_of(run, header_type_of(run)).how_to_keep_arrays
        raise NotRecordedError(f"the {name} {error}{remedy}") from None
    except OmittedBlobError:
        raise NotRecordedError(f"the {name} was deleted, or left out of a bundle") from None
