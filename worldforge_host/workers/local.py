"""The default executor: processes on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from worldforge_host.model.errors import WorldForgeError


@contextmanager
def local_executor(*, workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if scheduler:
        raise WorldForgeError("--scheduler goes with --executor dask")
    others = set(multiprocessing.active_children())
    # A fork would copy the coordinator's locks and open log.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield pool
    finally:
        # All results are in, or no more are wanted, and a call that hangs would never let go.
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle.
    threading.Thread(target=_leave_with_the_coordinator, daemon=True).start()


def _leave_with_the_coordinator() -> None:
    if coordinator := multiprocessing.parent_process():
        coordinator.join()
        os._exit(1)
