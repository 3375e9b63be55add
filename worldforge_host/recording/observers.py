"""Telling plugins about committed events, in a way that cannot change or hold up a run."""

import logging
from collections.abc import Callable, Iterable
from functools import partial

from event_store import Row
from worldforge_host.model.errors import describe
from worldforge_host.recording.events import ProviderEvent
from worldforge_host.recording.watchdog import OverdueError, Watchdog

PATIENCE_SECONDS = 5.0

_log = logging.getLogger("worldforge")


class Observers:
    """An observer that raises, or takes too long over one event, is dropped with a warning."""

    def __init__(self, observers: Iterable[tuple[str, Callable[[ProviderEvent], object]]]) -> None:
        self._observers = list(observers)
        self._watchdog = Watchdog()

    def __call__(self, rows: list[Row]) -> None:
        for observer in list(self._observers):
            plugin, notify = observer
            try:
                for row in rows:
                    event = ProviderEvent.from_row(row)
                    self._watchdog.run(partial(notify, event), PATIENCE_SECONDS)
            except (Exception, SystemExit) as error:
                reason = "it hangs" if isinstance(error, OverdueError) else describe(error)
                _log.warning("the plugin %s observes no more of this run: %s", plugin, reason)
                self._observers.remove(observer)
