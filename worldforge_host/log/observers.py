"""`ProviderEvent` as the host publishes it, and the plugins that observe committed events."""

import logging
from collections.abc import Callable, Iterable
from functools import partial

import event_store
from event_store import Row
from worldforge_host.core.errors import WorldForgeError, describe
from worldforge_host.portable.waiting import OverdueError, wait_for


class ProviderEvent(event_store.ProviderEvent):
    """A provider's event, such as a retry. An invalid field raises `WorldForgeError`."""

    __slots__ = ()
    invalid = WorldForgeError


EventHandler = Callable[[ProviderEvent], None]


PATIENCE_SECONDS = 5.0

_log = logging.getLogger("worldforge")


class Observers:
    """Passes committed events to observers. One that raises or hangs is dropped with a warning."""

    def __init__(self, observers: Iterable[tuple[str, Callable[[ProviderEvent], object]]]) -> None:
        self._observers = list(observers)

    def __call__(self, rows: list[Row]) -> None:
        for observer in list(self._observers):
            plugin, notify = observer
            try:
                for row in rows:
                    event = ProviderEvent.from_row(row)
                    wait_for(partial(notify, event), PATIENCE_SECONDS)
            except (Exception, SystemExit) as error:
                reason = "it hangs" if isinstance(error, OverdueError) else describe(error)
                _log.warning("the plugin %s gets no more events from this run: %s", plugin, reason)
                self._observers.remove(observer)
