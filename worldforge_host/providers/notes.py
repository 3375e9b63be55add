"""Collecting the events that a provider emits itself."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import attrs

from worldforge_host.core import checks
from worldforge_host.log.observers import EventHandler, ProviderEvent
from worldforge_host.portable.time_limits import notes_of_call

_MOST_UNCLAIMED = 10_000


class MappingNote(NamedTuple):
    """How a call's observation was fitted to the model: what `InputsMapped` logs."""

    inputs: tuple[tuple[str, str], ...]
    unused: tuple[str, ...]
    chunk_steps: int | None


class NoteCollector:
    """A provider's `event_handler`, which only buffers events.

    Logging them later adds no time to the call being measured, and an abandoned call cannot write
    to the log. An event is copied and checked as it is emitted, since its object may be reused.
    """

    def __init__(self) -> None:
        self.downstream: EventHandler | None = None
        self.unclaimed: deque[ProviderEvent] = deque(maxlen=_MOST_UNCLAIMED)

    def __call__(self, event: ProviderEvent) -> None:
        emitted = attrs.evolve(checks.instance(ProviderEvent)(event, "an emitted event"))
        notes = notes_of_call.get()
        (self.unclaimed if notes is None else notes).append(emitted)
        if self.downstream is not None:
            self.downstream(event)

    def take_unclaimed(self) -> list[ProviderEvent]:
        """Remove and return the events emitted between calls or on the provider's own threads."""
        taken = []
        with suppress(IndexError):  # Another caller took the last one.
            while self.unclaimed:
                taken.append(self.unclaimed.popleft())
        return taken
