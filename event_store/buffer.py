"""Buffers events before they are committed: redacted and encoded, but not yet chained."""

import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

from event_store.blobs import BlobRow, Content, blob_row, check_size, digest_of
from event_store.encoding import inline_array
from event_store.packing import BlobPacker, BlobRef
from event_store.redaction import Redactor
from event_store.rows import encode_labels

# An event's kind, provider, operation, scenario, episode and phase.
Labels = tuple[str, str | None, str | None, str | None, int | None, str | None]


class EventColumns:
    """An event's first seven columns, prepared once for all the events that share them."""

    __slots__ = ("bound", "encoded", "values")

    def __init__(self, *values: object) -> None:
        self.values = values
        self.encoded = encode_labels(*values)
        # SQLite stores NaN as NULL, and Python binds a float much faster than None.
        self.bound = tuple(math.nan if value is None else value for value in values)


class Batch:
    """The events and blobs that have been appended but not yet committed."""

    def __init__(self, first_seq: int) -> None:
        self.first_seq = first_seq
        self.events: list[tuple[EventColumns, str, float | None, str]] = []
        self.blobs: dict[str, BlobRow] = {}
        self.labels: dict[tuple[Any, ...], EventColumns] = {}


class EventBuffer:
    """Collects a run's events. A worker process sends its buffer to the run's `RunWriter`.

    If `keeps_arrays` is false, only the digests of large arrays are kept.
    """

    def __init__(self, run_id: str, redactor: Redactor, *, keeps_arrays: bool = True) -> None:
        self.run_id = run_id
        self.redactor = redactor
        self.batch = Batch(1)
        self._now = _now
        self._packer = BlobPacker(redactor, keeps_arrays=keeps_arrays)
        self._whole_packer = self._packer if keeps_arrays else BlobPacker(redactor)
        self._flush_due = math.inf
        self.lock = threading.RLock()
        self._process_id = os.getpid()

    @property
    def belongs_to_this_process(self) -> bool:
        return self._process_id == os.getpid()

    @property
    def position(self) -> int:
        """How many events have been appended."""
        return self.batch.first_seq - 1 + len(self.batch.events)

    def put(self, value: object, inline: bool = False, *, whole: bool = False) -> BlobRef:
        """Store `value` as a document for later events to refer to, or raise `TooLargeError`.

        With `inline`, a small document is embedded in the event. Use that for values that seldom
        repeat, such as an episode's observations. With `whole`, even large arrays are always kept.
        """
        with self.lock:
            packer = self._whole_packer if whole else self._packer
            return packer.pack(value, self._add_blob, inline)

    def put_inputs(self, inputs: Mapping[str, object]) -> dict[str, BlobRef]:
        """Store a run's inputs by name. A bytes value is treated as a JSON file and redacted."""
        with self.lock:
            return {
                name: self._packer.pack_json_file(value, self._add_blob)
                if isinstance(value, bytes)
                else self.put(value)
                for name, value in inputs.items()
            }

    def append(
        self,
        kind: str,
        payload: Mapping[str, Any] | None = None,
        *,
        provider: str | None = None,
        operation: str | None = None,
        scenario: str | None = None,
        episode: int | None = None,
        phase: str | None = None,
        duration_ms: float | None = None,
        blobs: Mapping[str, BlobRef] | None = None,
    ) -> int:
        """Add an event, flush if that is due, and return the event's `position`."""
        given = (kind, provider, operation, scenario, episode, phase)
        # SQLite reads -0.0 back as 0.0, and an integer here as a real.
        duration_ms = None if duration_ms is None else duration_ms + 0.0
        with self.lock:
            return self._add(given, duration_ms, self._encode(payload, blobs))

    def array_appender(
        self, labels: Labels, first: tuple[str, str], second: tuple[str, str]
    ) -> Callable[[float, Any, Any], int]:
        """Return a quick `append` for events with two inline documents of one small array each.

        `first` and `second` give a document's name and its array's key. The function takes the
        duration and the two arrays, and writes the same bytes as `put` and `append`.
        """
        start = '{{"inline":{{"{}":{{"{}":'.format(*first)
        middle = '}},"{}":{{"{}":'.format(*second)

        def append(duration_ms: float, one: Any, other: Any) -> int:
            payload = f"{start}{inline_array(one)}{middle}{inline_array(other)}}}}}}}"
            with self.lock:
                return self._add(labels, duration_ms, payload)

        return append

    def absorb(self, batch: Batch) -> None:
        """Take over another buffer's batch, and flush. Its events are committed all or none."""
        with self.lock:
            self.batch.blobs |= batch.blobs
            self.batch.events += batch.events
            self.flush()

    def flush(self) -> None:
        """Do nothing. Subclasses commit or spill the batch here."""

    def _add_blob(self, content: Content) -> str:
        """Compressing right away reads a frame while it is in the CPU cache, and frees memory."""
        digest = digest_of(content)
        if digest not in self.batch.blobs:
            self.batch.blobs[digest] = blob_row(digest, content)
        return digest

    def _add(self, given: Labels, duration_ms: float | None, payload: str) -> int:
        batch = self.batch
        if (labels := batch.labels.get(given)) is None:
            cleaned = self.redactor.value(list(given[1:]))
            labels = batch.labels[given] = EventColumns(self.run_id, given[0], *cleaned)
        batch.events.append((labels, self._now(), duration_ms, payload))
        position = batch.first_seq - 1 + len(batch.events)
        if time.monotonic() >= self._flush_due:
            self.flush()
        return position

    def _encode(
        self, payload: Mapping[str, Any] | None, blobs: Mapping[str, BlobRef] | None, **own: object
    ) -> str:
        fields = _references(blobs) if blobs else ""
        if payload or own:
            text = orjson.dumps(self.redactor.payload(payload or {}) | own)
            check_size(len(text))
            return f"{text[:-1].decode()}{fields}}}"
        return f"{{{fields[1:]}}}"


def _references(blobs: Mapping[str, BlobRef]) -> str:
    """Write the fields that refer to documents, each after a comma. Names are identifiers."""
    digests = inline = redacted = ""
    for name, blob in blobs.items():
        if blob.is_inline:
            inline += f',"{name}":{blob.text}'
        else:
            digests += f',"{name}":"{blob.text}"'
        if blob.redacted:
            redacted += f',"{name}"'
    return (
        (digests and f',"blobs":{{{digests[1:]}}}')
        + (inline and f',"inline":{{{inline[1:]}}}')
        + (redacted and f',"redacted":[{redacted[1:]}]')
    )


def _now() -> str:
    nanoseconds = str(time.time_ns())
    return f"{_start_of_stamp(nanoseconds[:-9])}{nanoseconds[-9:-3]}Z"


@lru_cache(maxsize=1)
def _start_of_stamp(second: str) -> str:
    return f"{datetime.fromtimestamp(int(second), UTC):%Y-%m-%dT%H:%M:%S}."
