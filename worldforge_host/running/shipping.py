"""Transfers a wave's events from a worker to the log, in bounded memory.

A long episode's events go through a file. The file is in the run's spill folder if the worker can
write there. Otherwise it is on the worker's disk, and the executor fetches it in pieces.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from event_store import Batch, EventBuffer, Redactor, RunWriter
from event_store.spill import SpillingBuffer, spilled_batches
from worldforge_host.log.events import ScenarioOutcome

_PIECE_BYTES = 4_000_000

# A worker's files that the coordinator has yet to fetch. They have no name on disk.
_unfetched: dict[str, IO[bytes]] = {}


class Destination(NamedTuple):
    """Where a worker sends events. `folder` is the coordinator's spill folder.

    `can_fetch` is true if the executor can also read files from a worker.
    """

    run_id: str
    folder: str
    can_fetch: bool


class Shipment:
    """A wave's events: `size` bytes of them in the file `name`, and then the `last` ones."""

    def __init__(self, destination: Destination) -> None:
        self.name, self.size, self.last = os.urandom(8).hex(), 0, Batch(1)
        self.outcomes: list[ScenarioOutcome] = []
        # The digest or version of each input that the worker has opened during the run.
        self.late_inputs: dict[str, str] = {}
        self._folder, self._run_id = destination.folder, destination.run_id
        self._is_shared = os.access(destination.folder, os.W_OK)
        self._may_spill = self._is_shared or destination.can_fetch

    @property
    def _path(self) -> Path:
        return Path(self._folder, self.name)

    @contextmanager
    def packing(self, redactor: Redactor, *, keeps_arrays: bool) -> Iterator[EventBuffer]:
        """On the worker: yield a buffer, and collect the events that the block appends to it."""
        events = (
            SpillingBuffer(self._run_id, redactor, self._open, keeps_arrays=keeps_arrays)
            if self._may_spill
            else EventBuffer(self._run_id, redactor, keeps_arrays=keeps_arrays)
        )
        try:
            yield events
        except BaseException:
            _drop(self.name)
            raise
        self.last = events.batch
        if file := _unfetched.get(self.name):
            self.size = file.tell()
        if self._is_shared:
            _drop(self.name)

    def _open(self) -> IO[bytes]:
        file = self._path.open("wb") if self._is_shared else tempfile.TemporaryFile()  # noqa: SIM115
        return _unfetched.setdefault(self.name, file)

    def fetch(self, run_on_the_worker: Callable[..., Any]) -> None:
        """Copy the whole file from the worker first, so that a crash leaves nothing in the log."""
        if self._is_shared or not self.size:
            return
        with self._path.open("wb") as file:
            for start in range(0, self.size, _PIECE_BYTES):
                file.write(run_on_the_worker(_read_piece, self.name, start, self.size))

    def unpack_into(self, writer: RunWriter) -> None:
        if self.size:
            with self._path.open("rb") as file:
                for batch in spilled_batches(file, self.size):
                    writer.absorb(batch)
            self._path.unlink()
        writer.absorb(self.last)


def _read_piece(name: str, start: int, size: int) -> bytes:
    file = _unfetched[name]
    file.seek(start)
    piece = file.read(_PIECE_BYTES)
    if start + len(piece) == size:
        _drop(name)
    return piece


def _drop(name: str) -> None:
    with suppress(KeyError, OSError):
        _unfetched.pop(name).close()
