"""Runs a provider's code in its own directory and, with a time limit, on its own thread."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

from worldforge_host.core.errors import ProviderTimeoutError
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.process import OwnDirectory
from worldforge_host.portable.watchdog import OverdueError, Watchdog
from worldforge_host.providers.time_limits import TimeLimits, call_with_deadline

T = TypeVar("T")


class Placement:
    """Runs a provider on one dedicated thread, if there is a time limit.

    The import runs on that thread too, because runtimes tie their state to a thread.
    """

    def __init__(self, inputs: Inputs | None = None) -> None:
        self.inputs = inputs or Inputs()
        self.directory = OwnDirectory(self.inputs.reads)
        self._watchdog = Watchdog(_with_an_event_loop)

    def run(self, call: Callable[[], T], limits: TimeLimits) -> T:
        """Make a call or a reset. Raise `OverdueError` if it outlasts its limit."""
        return self._run(partial(call_with_deadline, call, limits.call), limits, limits.call)

    def load(self, step: Callable[[], T], limits: TimeLimits, what: str) -> T:
        """Run a loading step under the load timeout. `what` names the step in the error."""
        try:
            with_deadline = partial(call_with_deadline, step, limits.load, limits.call)
            return self._run(with_deadline, limits, limits.load)
        except OverdueError:
            raise LoadTimeoutError(f"{what} did not end within {limits.load:g} s") from None

    def _run(self, call: Callable[[], T], limits: TimeLimits, seconds: float | None) -> T:
        if any(limits):
            call = partial(self._watchdog.run, call, seconds)
        return self.directory.run(call)


@contextmanager
def _with_an_event_loop() -> Iterator[None]:
    """Give this thread an event loop. `asyncio.get_event_loop()` only creates the main one."""
    import asyncio

    with closing(asyncio.new_event_loop()) as loop:
        asyncio.set_event_loop(loop)
        yield


class LoadTimeoutError(ProviderTimeoutError):
    """Building a provider or warming it up outlasted the load timeout."""
