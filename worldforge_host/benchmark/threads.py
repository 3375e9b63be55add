"""Sharing a number of calls among threads."""

import itertools
import threading
from collections.abc import Callable
from queue import SimpleQueue
from time import perf_counter

from worldforge_host.recording.watchdog import leave_behind


def share(count: int, threads: int, work: Callable[[int], None]) -> float:
    """Call `work(1)` to `work(count)`, and return the milliseconds that all of it took.

    The first exception, or Ctrl-C, ends it at once: a call that hangs is not waited for.
    """
    if min(count, threads) <= 1:
        started = perf_counter()
        for number in range(1, count + 1):
            work(number)
        return (perf_counter() - started) * 1000
    return _Crew(count, work).run(min(count, threads))


class _Crew:
    def __init__(self, count: int, work: Callable[[int], None]) -> None:
        self._count = count
        self._work = work
        self._numbers = itertools.count(1)
        self._go = threading.Event()
        self._endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def run(self, size: int) -> float:
        threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(size)]
        try:
            for thread in threads:
                thread.start()
            started = perf_counter()
            self._go.set()
            for _ in threads:
                if error := self._endings.get():
                    raise error
        except BaseException:
            self._count = 0
            self._go.set()
            for thread in threads:
                leave_behind(thread)
            raise
        return (perf_counter() - started) * 1000

    def _serve(self) -> None:
        self._go.wait()
        try:
            while (number := next(self._numbers)) <= self._count:
                self._work(number)
        except BaseException as error:
            self._endings.put(error)
        else:
            self._endings.put(None)
