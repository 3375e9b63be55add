"""Handing episodes to an executor, and logging each exactly once, whatever happens to workers."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from event_store import Batch, RunWriter
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.discovery.entries import PluginError
from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.episodes import Episode, Setting, give_up
from worldforge_host.model import kinds
from worldforge_host.model.errors import ProviderUnavailableError, WorldForgeError, describe
from worldforge_host.model.json_values import JSONDict
from worldforge_host.workers.local import local_executor
from worldforge_host.workers.worker import (
    Assignment,
    Job,
    describe_providers,
    run_episode,
    software_of,
)

LOCAL = "local"

_TRIES_ALONE = 2
_IN_FLIGHT_ON_A_CLUSTER = 256
# No other worker would do better with these, so they end the run.
_BAD_SETUP = (WorldForgeError, ProviderUnavailableError)

_log = logging.getLogger("worldforge")


class WorkerCrew(ExitStack):
    """A context manager. The coordinator builds no provider: it may lack the GPU to."""

    def __init__(
        self,
        catalog: Catalog,
        selections: Sequence[Selection],
        *,
        executor: str,
        workers: int | None,
        scheduler: str | None,
        timeout: float | None,
    ) -> None:
        """`selections` are the suite and then the providers."""
        super().__init__()
        suite, *providers = selections
        self._job = Job(os.urandom(8).hex(), os.fspath(Path.cwd()), suite, providers, timeout)
        self._open = partial(
            _executor_named(executor, catalog), workers=workers, scheduler=scheduler
        )
        # Enough that no worker waits, and few enough that memory does not grow with the run.
        self._in_flight = 2 * workers if workers else _IN_FLIGHT_ON_A_CLUSTER
        self._executor: Executor | None = None

    def describe(self) -> list[JSONDict]:
        try:
            described: list[JSONDict] = self._submit(describe_providers, self._job).result()
        except _BAD_SETUP:
            raise
        except Exception as error:
            raise WorldForgeError(
                f"no worker could build the providers: {describe(error)}"
            ) from error
        return described

    def run(
        self, writer: RunWriter, header: JSONDict, setting: Setting, episodes: Iterable[Episode]
    ) -> Iterator[Episode]:
        assignment = Assignment(
            writer.run_id, setting, header["record"] == "full", software_of(header)
        )
        start = partial(self._submit, run_episode, self._job, assignment)
        waiting, running = iter(episodes), dict[Future[Batch], Episode]()
        while True:
            for episode in itertools.islice(waiting, self._in_flight - len(running)):
                running[start(episode)] = episode
            if not running:
                return
            done = wait(running, return_when=FIRST_COMPLETED).done
            if any(map(_loss, done)):
                done = wait(running).done  # The others may be lost too, or have just finished.
            lost = []
            for future in done:
                episode = running.pop(future)
                if error := _loss(future):
                    lost.append((episode, error))
                else:
                    writer.absorb(future.result())
                    yield episode
            if any(isinstance(error, BrokenExecutor) for _, error in lost):
                self._discard_executor()
            for episode, error in sorted(lost, key=lambda each: each[0]):
                self._retry_alone(writer, start, episode, error)
                yield episode

    def _retry_alone(
        self,
        writer: RunWriter,
        start: Callable[[Episode], Future[Batch]],
        episode: Episode,
        error: BaseException,
    ) -> None:
        """With nothing else running, an episode that kills its worker takes no other with it."""
        labels: JSONDict = {"provider": episode.provider, "scenario": episode.scenario}
        for _ in range(_TRIES_ALONE):
            _log.warning(
                "a worker was lost; running episode %d of %s again",
                episode.number,
                episode.scenario,
            )
            payload = {"message": describe(error)}
            writer.append(kinds.WORKER_LOST, payload, episode=episode.number, **labels)
            if (again := _loss(future := start(episode))) is None:
                return writer.absorb(future.result())
            if isinstance(error := again, BrokenExecutor):
                self._discard_executor()
        return give_up(writer, episode, error)

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        if self._executor is None:
            # Workers inherit it. A share of the cores would make sums round by the worker count.
            os.environ["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS") or "1"
            self._executor = self.enter_context(self._open())
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def _discard_executor(self) -> None:
        self.close()
        self._executor = None


def _loss(future: Future[Batch]) -> BaseException | None:
    """Wait for an episode, and return what kept it from coming back."""
    error = future.exception()
    if isinstance(error, _BAD_SETUP):
        raise error
    return error


def _executor_named(name: str, catalog: Catalog) -> Callable[..., AbstractContextManager[Executor]]:
    if name == LOCAL:
        return local_executor
    if (entry := catalog.find("executor", name)) is None:
        known = ", ".join([LOCAL, *catalog.names("executor")])
        raise WorldForgeError(
            f"unknown executor {name!r}. Installed: {known}. Dask is in the host's contrib/dask"
        )
    try:
        return cast("Callable[..., AbstractContextManager[Executor]]", entry.load())
    except PluginError as error:
        raise WorldForgeError(error.naming("executor", name, entry.distribution)) from error
