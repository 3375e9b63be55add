"""Events on their way to the log: redacted and encoded, but not yet numbered or chained."""

import math
import os
import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

from event_store.blobs import BlobPacker, BlobRef
from event_store.redaction import Redactor
from event_store.rows import encode_labels


class Labels:
    """An event's first seven columns, prepared once for all the events that share them."""

    __slots__ = ("bound", "encoded", "values")

    def __init__(self, *values: object) -> None:
        self.values = values
        self.encoded = encode_labels(*values)
        # SQLite stores NaN as NULL, and Python binds a float much faster than None.
        self.bound = tuple(math.nan if value is None else value for value in values)


class Batch:
    """What has been appended and not yet committed."""

    def __init__(self, first_seq: int) -> None:
        self.first_seq = first_seq
        self.events: list[tuple[Labels, str, float | None, str]] = []
        self.blobs: dict[str, bytes] = {}
        self.labels: dict[tuple[Any, ...], Labels] = {}


class EventBuffer:
    """Gathers events of a run. Another process's can be sent to the run's `RunWriter`.

    Without `keeps_arrays`, only the digests of large arrays are kept.
    """

    def __init__(self, run_id: str, redactor: Redactor, *, keeps_arrays: bool = True) -> None:
        self.run_id = run_id
        self.redactor = redactor
        self.batch = Batch(1)
        self._now = _now
        self._packer = BlobPacker(redactor, keeps_arrays=keeps_arrays)
        self._flush_due = math.inf
        self._lock = threading.RLock()
        self._process_id = os.getpid()

    @property
    def belongs_to_this_process(self) -> bool:
        return self._process_id == os.getpid()

    def put(self, value: object) -> BlobRef:
        """Store `value` as a blob, to be committed with the next events."""
        with self._lock:
            return self._packer.pack(value, self.batch.blobs)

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
    ) -> None:
        """Add an event, and flush if that is due."""
        given = (kind, provider, operation, scenario, episode, phase)
        # SQLite reads -0.0 back as 0.0, and an integer here as a real.
        duration_ms = None if duration_ms is None else duration_ms + 0.0
        with self._lock:
            batch = self.batch
            if (labels := batch.labels.get(given)) is None:
                cleaned = self.redactor.value(list(given[1:]))
                labels = batch.labels[given] = Labels(self.run_id, kind, *cleaned)
            batch.events.append((labels, self._now(), duration_ms, self._encode(payload, blobs)))
            if time.monotonic() >= self._flush_due:
                self.flush()

    def flush(self) -> None:
        """A buffer has nowhere to commit to."""

    def _encode(
        self, payload: Mapping[str, Any] | None, blobs: Mapping[str, BlobRef] | None, **own: object
    ) -> str:
        document: dict[str, Any] = {**self.redactor.value(payload), **own} if payload else own
        if blobs:
            digests = document["blobs"] = {}
            for name, (digest, is_redacted) in blobs.items():
                digests[name] = digest
                if is_redacted:
                    document.setdefault("redacted", []).append(name)
        return orjson.dumps(document).decode()


def _now() -> str:
    second, microsecond = divmod(time.time_ns() // 1000, 1_000_000)
    return f"{_spell_second(second)}.{microsecond:06d}Z"


@lru_cache(maxsize=1)
def _spell_second(second: int) -> str:
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}"
