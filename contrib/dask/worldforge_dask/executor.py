"""A Dask cluster as a `concurrent.futures.Executor`."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager

import dask.config
from distributed import Client, LocalCluster

from worldforge_host import WorldForgeError

_WORKER_VARIABLES = "distributed.nanny.pre-spawn-environ"


@contextmanager
def dask_executor(*, workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Use the cluster at `scheduler`, or else start one that listens on loopback alone."""
    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(_own_cluster(workers))
        try:
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise WorldForgeError(f"the Dask scheduler cannot be reached: {error}") from error
        # Episodes are not pure functions: equal ones must not be merged, or answered from memory.
        yield client.get_executor(pure=False)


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
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        yield cluster
