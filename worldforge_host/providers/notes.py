"""Collecting the events that a provider emits itself."""

from collections import deque
from contextvars import ContextVar
from typing import NamedTuple

from worldforge_host.core import checks
from worldforge_host.log.observers import EventHandler, ProviderEvent

_MOST_UNCLAIMED = 10_000


class MappingNote(NamedTuple):
    """How a call's observation was fitted to the model: what `InputsMapped` logs."""

    inputs: tuple[tuple[str, str], ...]
    unused: tuple[str, ...]
    chunk_steps: int | None


Note = ProviderEvent | MappingNote

notes_of_call: ContextVar[list[Note] | None] = ContextVar("notes_of_call", default=None)


class NoteCollector:
    """Stands in as a provider's `event_handler`.

    It only puts events aside, so that logging them adds nothing to the call being timed, and so
    that a call which was given up on can add nothing to the log.
    """

    def __init__(self, downstream: EventHandler | None = None) -> None:
        self.downstream = downstream
        self.unclaimed: deque[ProviderEvent] = deque(maxlen=_MOST_UNCLAIMED)

    def __call__(self, event: ProviderEvent) -> None:
        checks.instance(ProviderEvent)(event, "an emitted event")
        notes = notes_of_call.get()
        (self.unclaimed if notes is None else notes).append(event)
        if self.downstream is not None:
            self.downstream(event)

    def take_unclaimed(self) -> list[ProviderEvent]:
        """Hand over what came between calls, or from threads of the provider's own."""
        taken = []
        while self.unclaimed:
            try:
                taken.append(self.unclaimed.popleft())
            except IndexError:  # Another caller took the last one.
                break
        return taken
