"""Spills a worker's events to a file until they can be logged, so that memory stays bounded."""

import pickle
import time
from collections.abc import Callable, Iterator
from typing import IO

from event_store.buffer import Batch, EventBuffer
from event_store.errors import LogError
from event_store.redaction import Redactor

_BYTES_IN_MEMORY = 1_000_000
_BYTES_AROUND_A_PAYLOAD = 200
_SIZE_CHECK_INTERVAL_SECONDS = 0.01


class SpillingBuffer(EventBuffer):
    """An event buffer that writes its batch to a file whenever the batch grows large."""

    def __init__(
        self,
        run_id: str,
        redactor: Redactor,
        open_file: Callable[[], IO[bytes]],
        *,
        keeps_arrays: bool = True,
    ) -> None:
        super().__init__(run_id, redactor, keeps_arrays=keeps_arrays)
        self._file: IO[bytes] | None = None
        self._open_file = open_file
        self._failure: LogError | None = None
        self._flush_due = 0.0

    def flush(self) -> None:
        """Spill the batch if it is large. After a failure, every call raises the same error."""
        with self.lock:
            if self._failure:
                raise self._failure
            if self.belongs_to_this_process and _batch_bytes(self.batch) >= _BYTES_IN_MEMORY:
                self._spill()
            self._flush_due = time.monotonic() + _SIZE_CHECK_INTERVAL_SECONDS

    def _spill(self) -> None:
        try:
            self._file = self._file or self._open_file()
            pickle.dump(self.batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            self._failure = LogError(f"a worker cannot put an episode's events on disk: {error}")
            raise self._failure from error
        self.batch = Batch(self.position + 1)


def spilled_batches(file: IO[bytes], size: int) -> Iterator[Batch]:
    """Read back, one at a time, what a `SpillingBuffer` of the same run wrote."""
    while file.tell() < size:
        yield pickle.load(file)


def _batch_bytes(batch: Batch) -> int:
    events = sum(len(event[-1]) + _BYTES_AROUND_A_PAYLOAD for event in batch.events)
    return events + sum(len(row[-1]) for row in batch.blobs.values())
