"""The calls of one episode, read a few at a time.

The run's chain was checked once. An episode's events are then held against the hash that they
ended with, so that a frame of a long run costs no more than one of a short run.
"""

import math
import re
from array import array
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import orjson

from event_store import BrokenChainError, LogReader, OmittedBlobError, Row, StoredRun
from event_store.decoding import decode
from event_store.rows import event_hash
from worldforge_host.log.events import PROVIDER_CALL, ScenarioOutcome, ScenarioStarted
from worldforge_host.log.runs import attempts_of

_MOST_VALUES_READ = 256
_STORED_ARRAY = re.compile(rb'\{"\$array":(\{[^{}]*\})\}')
_CHANGED = "the event has changed since its chain was checked"

Labels = tuple[str | None, str | None, int | None]


class Span(NamedTuple):
    """An episode's first event, if it has one, and its outcome or else the run's head."""

    start: Row | None
    end: Row


@attrs.frozen
class LargeArray:
    """An array of more than 256 values. `numpy.asarray` reads it, if it `is_stored`."""

    dtype: str
    shape: tuple[int, ...]
    _read: Callable[[], bytes] | None = attrs.field(repr=False)

    @property
    def is_stored(self) -> bool:
        """False for an array of any size that `--record digests` left out."""
        return self._read is not None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy as np

        if self._read is None:
            raise OmittedBlobError("the run recorded only a digest of this array")
        return np.frombuffer(bytearray(self._read()), self.dtype).reshape(self.shape)


@attrs.frozen(kw_only=True)
class Call:
    """One call of a provider: event `seq` of the run `run_id`. A failed one has no `response`."""

    run_id: str
    seq: int
    provider: str
    operation: str
    duration_ms: float | None
    request: Any
    response: Any
    error: str | None


class Recording:
    """What the log holds of an episode. `len()` counts its calls."""

    def __init__(self, log: Path, calls: Span | None, outcome: Row | None) -> None:
        self._log, self._outcome = log, outcome
        self._run_id = calls.end.run_id if calls else ""
        self._seqs, self._fingerprints = array("q"), array("q")
        if calls and calls.start:
            with LogReader(log) as reader:
                self._index(reader.unchecked_run(self._run_id), calls.start, calls.end)

    def __len__(self) -> int:
        return len(self._seqs)

    def calls(self, start: int = 0, stop: int | None = None) -> list[Call]:
        """Return a slice of the calls, in order. Raise `BrokenChainError` for a damaged one."""
        wanted = dict(zip(self._seqs[start:stop], self._fingerprints[start:stop], strict=True))
        if not wanted:
            return []
        with LogReader(self._log) as reader:
            run = reader.unchecked_run(self._run_id)
            between = run.events("seq BETWEEN ? AND ?", min(wanted), max(wanted))
            rows = {row.seq: row for row in between if row.seq in wanted}
            for seq, fingerprint in wanted.items():
                if hash(rows.get(seq)) != fingerprint:
                    raise BrokenChainError(self._run_id, seq, _CHANGED)
            return [self._call(run, row) for row in rows.values()]

    def attachment(self, name: str) -> Any:
        """Return the outcome's `figures`, `data`, `video` or `traceback`, or `None`."""
        if self._outcome is None:
            return None
        with LogReader(self._log) as reader:
            return reader.unchecked_run(self._outcome.run_id).document(self._outcome, name)

    def _index(self, run: StoredRun, start: Row, end: Row) -> None:
        last = start.hash
        for row in run.events("seq > ? AND seq <= ?", start.seq, end.seq):
            if (last := event_hash(last, row)) != row.hash:
                raise BrokenChainError(run.run_id, row.seq, _CHANGED)
            if row.kind == PROVIDER_CALL and _labels(row)[1:] == _labels(start)[1:]:
                self._seqs.append(row.seq)
                self._fingerprints.append(hash(row))
        if last != end.hash:
            raise BrokenChainError(run.run_id, end.seq, _CHANGED)

    def _call(self, run: StoredRun, row: Row) -> Call:
        payload = row.data()
        error = ": ".join(filter(None, (payload.get("error_type"), payload.get("message"))))
        return Call(
            run_id=row.run_id,
            seq=row.seq,
            provider=row.provider or "",
            operation=row.operation or "",
            duration_ms=row.duration_ms,
            request=self._document(run, row, "request"),
            response=self._document(run, row, "response"),
            error=error if row.phase == "failure" else None,
        )

    def _document(self, run: StoredRun, row: Row, name: str) -> Any:
        if (digest := row.blobs().get(name)) is None:
            return self._deferring(run.document(row, name), row)
        document = _STORED_ARRAY.sub(_unread_if_large, run.blob(row, digest))
        return self._deferring(decode(document, partial(run.blob, row)), row)

    def _deferring(self, value: Any, row: Row) -> Any:
        match value:
            case {"$unread": {"dtype": dtype, "shape": shape, "data": digest}}:
                return LargeArray(dtype, tuple(shape), partial(self._blob, row, digest))
            case {"$unrecorded": {"dtype": dtype, "shape": shape}}:
                return LargeArray(dtype, tuple(shape), None)
            case dict():
                return {key: self._deferring(item, row) for key, item in value.items()}
            case list() | tuple():
                return type(value)(self._deferring(item, row) for item in value)
        return value

    def _blob(self, row: Row, digest: str) -> bytes:
        with LogReader(self._log) as reader:
            return reader.unchecked_run(row.run_id).blob(row, digest)


def spans_of(run: StoredRun) -> dict[Labels, Span]:
    """Find each episode's last try. The run's chain must hold."""
    spans: dict[Labels, Span] = {}
    for attempt in attempts_of(run):
        starts = {_labels(row): row for row in attempt.events_of(ScenarioStarted.kind)}
        spans |= {labels: Span(row, attempt.head) for labels, row in starts.items()}
        for row in attempt.events_of(ScenarioOutcome.kind):
            spans[_labels(row)] = Span(starts.get(_labels(row)), row)
    return spans


def _labels(row: Row) -> Labels:
    return row.provider, row.scenario, row.episode


def _unread_if_large(marker: re.Match[bytes]) -> bytes:
    """`decode` leaves a marker that it does not know as it is."""
    is_large = math.prod(orjson.loads(marker[1])["shape"]) > _MOST_VALUES_READ
    return b'{"$unread":%b}' % marker[1] if is_large else marker[0]
