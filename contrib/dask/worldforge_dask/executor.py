"""A Dask cluster as a `concurrent.futures.Executor`."""

import asyncio
import logging
from asyncio import run_coroutine_threadsafe
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import dask.config
from distributed import Client, LocalCluster

from worldforge_host import WorldForgeError

_WORKER_VARIABLES = "distributed.nanny.pre-spawn-environ"
_SECONDS_BETWEEN_LOOKS = 1

_T = TypeVar("_T")
_log = logging.getLogger("worldforge")


@contextmanager
def dask_executor(*, workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Use the cluster at `scheduler`, or else start one that listens on loopback alone."""
    with ExitStack() as stack:
        if not _log.isEnabledFor(logging.DEBUG):
            # These print tracebacks when the connection breaks, which the host says in one line.
            for log in map(logging.getLogger, ("distributed.client", "distributed.batched")):
                stack.callback(log.setLevel, log.level)
                log.setLevel(logging.CRITICAL)
        cluster = scheduler or stack.enter_context(_own_cluster(workers))
        try:
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise WorldForgeError(f"the Dask scheduler cannot be reached: {error}") from error
        if scheduler:
            watch = run_coroutine_threadsafe(_watch_workers(client), client.loop.asyncio_loop)
            stack.callback(watch.cancel)
        yield _ClusterExecutor(client)


class _ClusterExecutor(Executor):
    """Dask's own never ends a future if fetching its result fails, and the run would hang."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._tasks: WeakKeyDictionary[Future[Any], list[Any]] = WeakKeyDictionary()

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        tasks: list[Any] = []
        running = self._run(fn, args, kwargs, tasks)
        future = run_coroutine_threadsafe(running, self._client.loop.asyncio_loop)
        self._tasks[future] = tasks
        return future

    def run_beside(self, future: Future[Any], function: Callable[..., _T], *args: Any) -> _T:
        """Call a function on the worker that made a future's result, even while that is busy."""
        (holders,) = self._client.who_has(self._tasks[future]).values()
        result: _T = self._client.run(function, *args, workers=holders[:1])[holders[0]]
        return result

    async def _run(self, fn: Callable[..., _T], args: Any, kwargs: Any, tasks: list[Any]) -> _T:
        """End as cancelled if the scheduler is gone. It is the client's loop that learns so."""
        if self._client.status != "running":
            raise asyncio.CancelledError
        # Episodes are not pure functions: equal ones must not be merged, or answered from memory.
        task = self._client.submit(fn, *args, pure=False, **kwargs)
        tasks.append(task)
        try:
            result: _T = await task
        except Exception as error:
            is_cut_off = isinstance(error, OSError) and task.status != "error"
            if task.cancelled() or is_cut_off:
                raise asyncio.CancelledError from error
            raise
        return result


async def _watch_workers(client: Client) -> None:
    """Say so whenever none is left. Batch jobs wait in a queue, and end at their time limit."""
    had_workers = True
    while client.status == "running":
        has_workers = bool(await client.nthreads())
        if had_workers and not has_workers:
            _log.warning("waiting for workers: the Dask scheduler has none")
        had_workers = has_workers
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


@contextmanager
def _own_cluster(workers: int | None) -> Iterator[LocalCluster]:
    """Make Dask's workers behave as the host's local ones do."""
    variables = dask.config.get(_WORKER_VARIABLES)
    settings = {
        # Dask's limits for MKL and OpenBLAS would override the user's OMP_NUM_THREADS.
        _WORKER_VARIABLES: {k: v for k, v in variables.items() if not k.endswith("_NUM_THREADS")},
        "distributed.worker.daemon": False,  # A daemon may start no process, and providers do.
    }
    with (
        dask.config.set(settings),  # Held throughout, for the workers that replace dead ones.
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,  # Dask would pause a worker with a large model, and for ever.
            host="127.0.0.1",
            security=True,  # Or any user of this machine could run code on the workers.
            dashboard_address=None,
            # The host tries lost episodes again. Dask's own tries would multiply those, unlogged.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        yield cluster
