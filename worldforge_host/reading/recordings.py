"""The calls and steps of one episode. Calls are read a few at a time.

The run's chain was checked once. An episode's events are then held against the hash that they
ended with, so that a frame of a long run costs no more than one of a short run.
"""

import math
import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import orjson

from event_store import BrokenChainError, LogReader, OmittedBlobError, Row, StoredRun
from event_store.decoding import decode
from event_store.rows import event_hash
from worldforge_host.core.stacks import row_of, without_images
from worldforge_host.log.events import (
    PROVIDER_CALL,
    EpisodeSteps,
    ProviderReplayed,
    ScenarioOutcome,
    ScenarioStarted,
    call_payload,
)
from worldforge_host.log.runs import attempts_of
from worldforge_host.log.upcast import steps_in_format_2
from worldforge_host.reading.steps import Block, Steps

_MOST_VALUES_READ = 256
_CALLS_AT_A_TIME = 500
_BETWEEN = "seq BETWEEN ? AND ?"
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

    def __getitem__(self, row: int) -> Any:
        """Return one row of the first axis. A row of 256 values or fewer is read at once."""
        import numpy as np

        row = range(self.shape[0])[row]
        if self._read and math.prod(self.shape[1:]) <= _MOST_VALUES_READ:
            return np.asarray(self)[row]
        read = self._read and (lambda: np.asarray(self)[row].tobytes())
        return LargeArray(self.dtype, self.shape[1:], read)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy as np

        if self._read is None:
            raise OmittedBlobError("the run recorded only a digest of this array")
        return np.frombuffer(bytearray(self._read()), self.dtype).reshape(self.shape)


@attrs.frozen(kw_only=True)
class Call:
    """One call of a provider: event `seq` of the run `run_id`. A failed one has no `response`.

    Of a batch's call, `request` and `response` hold this episode's row, as for a call of `act`.
    """

    run_id: str
    seq: int
    provider: str
    operation: str
    duration_ms: float | None
    request: Any
    response: Any
    error: str | None


class Recording:
    """What the log holds of an episode. `len()` counts its calls.

    `providers` names whom each call went to. The calls of a world model that stands in for the
    environment are left out.
    """

    def __init__(self, log: Path, calls: Span | None, own: Span | None) -> None:
        """A rescored episode has its `own` events, and the `calls` of the run that it rescores."""
        self._log, self._own = log, own
        self._run_id = calls.end.run_id if calls else ""
        self._episode = calls.start.episode if calls and calls.start else None
        self._seqs, self._fingerprints = array("q"), array("q")
        self._replayed: dict[int, int] = {}
        self.providers: list[str] = []
        with LogReader(log) as reader:
            blocks = self._index(reader, calls)
            self._blocks = blocks if own == calls else self._index(reader, own)

    def __len__(self) -> int:
        return len(self._seqs)

    def calls(self, start: int = 0, stop: int | None = None) -> list[Call]:
        """Return a slice of the calls, in order. Raise `BrokenChainError` for a damaged one."""
        wanted = dict(zip(self._seqs[start:stop], self._fingerprints[start:stop], strict=True))
        if not wanted:
            return []
        with LogReader(self._log) as reader:
            run = reader.unchecked_run(self._run_id)
            between = run.events(_BETWEEN, min(wanted), max(wanted))
            rows = {row.seq: row for row in between if row.seq in wanted}
            for seq, fingerprint in wanted.items():
                if hash(rows.get(seq)) != fingerprint:
                    raise BrokenChainError(self._run_id, seq, _CHANGED)
            return [self._call(run, row) for row in rows.values()]

    def attachment(self, name: str) -> Any:
        """Return the outcome's `figures`, `data`, `video` or `traceback`, or `None`."""
        if self._own is None or self._own.end.kind != ScenarioOutcome.kind:
            return None
        with LogReader(self._log) as reader:
            return reader.unchecked_run(self._own.end.run_id).document(self._own.end, name)

    def steps(self) -> Steps | None:
        """Return the steps of the episode's last `run_episode`, or `None` if it took none."""
        if not self._blocks:
            return self._steps_in_format_2()
        blocks: list[Block] = []
        with LogReader(self._log) as reader:
            run, first_seq = reader.unchecked_run(self._blocks[0].run_id), 0
            for row in self._blocks:
                block = EpisodeSteps.from_row(row)
                calls = [offset and row.seq - offset for offset in block.call_offsets]
                documents = (_if_kept(run, row, name) for name in ("actions", "observations"))
                if blocks and not block.first_step:
                    first_seq, blocks = max(self._citing_steps(blocks), default=0) + 1, []
                blocks.append(Block(block, calls, *documents))
        return Steps(blocks, self._call_steps(blocks, first_seq), self._observed_by)

    def _steps_in_format_2(self) -> Steps | None:
        """That format counts how often the policy was asked, which a planner's calls outnumber."""
        if not (earlier := steps_in_format_2(self.attachment("data") or {})):
            return None
        numbers = earlier[1]
        places: list[int | None] = [bisect_left(numbers, n + 1) for n in range(len(self))]
        is_one_to_one = len(self) - numbers[-1] in (0, 1)
        return Steps(
            [Block(*earlier)], places if is_one_to_one else [None] * len(self), lambda _: {}
        )

    def _citing_steps(self, blocks: list[Block]) -> dict[int, int]:
        """Return the first step that each call chose the action of, by the call's `seq`."""
        calls = list(enumerate(call for block in blocks for call in block.calls))
        return {self._replayed.get(call, call): step for step, call in reversed(calls) if call}

    def _call_steps(self, blocks: list[Block], first_seq: int) -> list[int | None]:
        """A step cites the last of its calls. Only an outcome shows that no steps are missing."""
        steps = self._citing_steps(blocks)
        cited, replayed = sorted(steps), set(self._replayed.values())
        has_outcome = self._own is not None and self._own.end.kind == ScenarioOutcome.kind
        # Later calls were for the step that failed. After a proper end, they are the suite's own.
        has_failed = has_outcome and not (blocks[-1].event.terminated or blocks[-1].event.truncated)
        after_all = sum(len(block.calls) for block in blocks) if has_failed else None

        def step_of(seq: int) -> int | None:
            if seq < first_seq or (replayed and seq not in replayed):
                return None
            place = bisect_left(cited, seq)
            return steps[cited[place]] if place < len(cited) else after_all

        return list(map(step_of, self._seqs))

    def _observed_by(self, seqs: Iterable[int]) -> dict[int, Any]:
        wanted, observed = {self._replayed.get(seq, seq): seq for seq in seqs}, {}
        for start in range(0, len(self), _CALLS_AT_A_TIME):
            for call in self.calls(start, start + _CALLS_AT_A_TIME):
                seen = call.request.get("info", call.request).get("observation")
                with suppress(OmittedBlobError):
                    if call.seq in wanted and (state := without_images(seen)) is not None:
                        observed[wanted[call.seq]] = state
        return observed

    def _index(self, reader: LogReader, span: Span | None) -> list[Row]:
        """Check a span's events, note the episode's calls, and return its blocks of steps."""
        if span is None or span.start is None:
            return []
        start, end = span.start, span.end
        last, blocks, is_batch = start.hash, [], False
        run = reader.unchecked_run(end.run_id)
        simulator = run.start.data().get("simulator", {}).get("name")
        for row in run.events(_BETWEEN, start.seq + 1, end.seq):
            if (last := event_hash(last, row)) != row.hash:
                raise BrokenChainError(end.run_id, row.seq, _CHANGED)
            if simulator and row.provider == simulator:  # It stands in for the environment.
                continue
            is_own = _labels(row)[1:] == _labels(start)[1:]
            if row.kind == PROVIDER_CALL and (is_own or start.episode in _episodes_of(row)):
                self._seqs.append(row.seq)
                self._fingerprints.append(hash(row))
                self.providers.append(sys.intern(row.provider or ""))
                is_batch = not is_own
            elif row.kind == EpisodeSteps.kind and is_own:
                blocks.append(row)
            elif row.kind == ProviderReplayed.kind:
                self._replayed[row.seq] = row.data()["seq"]
        if last != end.hash:
            raise BrokenChainError(end.run_id, end.seq, _CHANGED)
        if is_batch:
            self._drop_calls_after(blocks[-1] if blocks else None)
        return blocks

    def _drop_calls_after(self, last: Row | None) -> None:
        """A provider with a memory is still sent the rows of episodes that have ended."""
        kept = 1  # Unless the episode ended well, the call after its last step shows why.
        if last is not None:
            block = EpisodeSteps.from_row(last)
            kept = bisect_right(self._seqs, last.seq - (block.call_offsets[-1] or 0))
            kept += not (block.terminated or block.truncated)
        del self._seqs[kept:], self._fingerprints[kept:], self.providers[kept:]

    def _call(self, run: StoredRun, row: Row) -> Call:
        payload = row.data()
        error = ": ".join(filter(None, (payload.get("error_type"), payload.get("message"))))
        request, response = (self._document(run, row, name) for name in ("request", "response"))
        if "episodes" in payload:
            index = payload["episodes"].index(self._episode)
            own = {key: request[key][index] for key in request.keys() & {"instruction", "seed"}}
            request |= own | {"observation": row_of(request.pop("observations"), index)}
            response = response and {"action": row_of(response["actions"], index)}
        return Call(
            run_id=row.run_id,
            seq=row.seq,
            provider=row.provider or "",
            operation=row.operation or "",
            duration_ms=row.duration_ms,
            request=request,
            response=response,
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


def _episodes_of(call: Row) -> list[int]:
    return call_payload(call).get("episodes", []) if call.episode is None else []


def _if_kept(run: StoredRun, row: Row, name: str) -> Any:
    with suppress(OmittedBlobError):
        return run.document(row, name)
    return None


def _labels(row: Row) -> Labels:
    return row.provider, row.scenario, row.episode


def _unread_if_large(marker: re.Match[bytes]) -> bytes:
    """`decode` leaves a marker that it does not know as it is."""
    is_large = math.prod(orjson.loads(marker[1])["shape"]) > _MOST_VALUES_READ
    return b'{"$unread":%b}' % marker[1] if is_large else marker[0]
