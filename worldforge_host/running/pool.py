"""Handing waves to an executor, and logging each exactly once, whatever happens to workers."""

import itertools
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

from event_store import LogError, RunWriter
from worldforge_host.core.errors import SETUP_ERRORS, WorldForgeError, describe
from worldforge_host.log.events import ScenarioOutcome, WorkerLost
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.plugin_errors import PluginError
from worldforge_host.providers.behaviour import Behaviour, Sample
from worldforge_host.providers.session import Session
from worldforge_host.running.episodes import EpisodeStart, Wave, record_lost_wave
from worldforge_host.running.shipping import Destination, Shipment
from worldforge_host.running.worker import (
    Assignment,
    Job,
    check_provider,
    describe_providers,
    rehearse,
    run_wave,
    software_of,
)

T = TypeVar("T")

LOCAL = "local"

_TRIES = 3
# An executor's optional method that calls a function on the worker that made a future's result.
_RUN_BESIDE = "run_beside"
_STOPPED = "the scheduler stopped, cannot be reached, or cancelled the work"
_IN_FLIGHT_ON_A_CLUSTER = 256
_log = logging.getLogger("worldforge")


class WorkerLostError(RuntimeError):
    """The error of an episode whose worker was lost in every try."""


class WorkerPool(ExitStack):
    """Runs episodes on workers. This process builds no provider, since it may have no GPU."""

    def __init__(
        self,
        session: Session,
        selections: Sequence[Selection],
        *,
        executor: str,
        workers: int | None,
        scheduler: str | None,
    ) -> None:
        """`selections` are the suite and then the providers."""
        super().__init__()
        suite, *providers = selections
        key, is_parallel = os.urandom(8).hex(), workers != 1 or scheduler is not None
        self._job = Job(key, os.fspath(Path.cwd()), suite, providers, session.limits, is_parallel)
        self._open = partial(
            _executor_named(executor, session.catalog), workers=workers, scheduler=scheduler
        )
        # Enough that no worker waits, and few enough that memory does not grow with the run.
        self._in_flight = 2 * workers if workers else _IN_FLIGHT_ON_A_CLUSTER
        self._executor: Executor | None = None
        self._late_inputs: dict[str, str] = {}
        self._workspace = session.workspace.root
        # Entered first, so that the workers stop before their folder is removed.
        self._files = self.enter_context(ExitStack())
        self._executor_stack = self.enter_context(ExitStack())

    def describe_providers(self) -> list[ProviderRecord]:
        return self._ask(describe_providers)

    def check_behaviour(self, sample: Sample) -> Behaviour:
        return self._ask(check_provider, sample)

    def rehearse(self, start: EpisodeStart, perturbations: Sequence[Perturbation]) -> None:
        self._ask(rehearse, start, perturbations)

    def _ask(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            answer: T = self._submit(function, self._job, *arguments).result()
        except SETUP_ERRORS:
            raise
        except CancelledError as cancelled:
            raise WorldForgeError(f"{_STOPPED} before the run began") from cancelled
        except Exception as error:
            raise WorldForgeError(
                f"no worker could build the providers: {describe(error)}"
            ) from error
        return answer

    def run(
        self, writer: RunWriter, start: EpisodeStart, waves: Iterable[Wave]
    ) -> Iterator[ScenarioOutcome]:
        software = software_of(start.header.suite, start.header.built_providers)
        # Spill next to the log, because the system's temporary folder is often in memory.
        folder = TemporaryDirectory(
            prefix=f".{writer.run_id}.spill-", dir=self._workspace, ignore_cleanup_errors=True
        )
        can_fetch = hasattr(self._executor, _RUN_BESIDE)
        destination = Destination(writer.run_id, self._files.enter_context(folder), can_fetch)
        submit = partial(
            self._submit, run_wave, self._job, Assignment(destination, start, software)
        )
        waiting, running = iter(waves), dict[Future[Shipment], Wave]()
        lost: dict[Wave, BaseException] = {}
        while True:
            # After a loss, submit nothing until the running waves end. They may be lost too.
            for wave in itertools.islice(waiting, 0 if lost else self._in_flight - len(running)):
                running[submit(wave)] = wave
            if not (running or lost):
                return
            # A cancelled future ends the run, so log the finished ones first.
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=Future.cancelled):
                wave = running.pop(future)
                if error := self._collect(writer, future, wave):
                    lost[wave] = error
                else:
                    yield from future.result().outcomes
            if lost and not running:
                self._discard_executor_if_broken(*lost.values())
                for wave in sorted(lost):
                    yield from self._retry_alone(writer, start.header, submit, wave)
                lost.clear()

    def _retry_alone(
        self,
        writer: RunWriter,
        header: EvaluationHeader,
        submit: Callable[[Wave], Future[Shipment]],
        wave: Wave,
    ) -> list[ScenarioOutcome]:
        """Retry a wave with nothing else running, so that a crash loses no other wave."""
        first = wave[0]
        for _ in range(_TRIES - 1):
            _log.warning(
                "episode %d of %s with %s%s did not come back from the workers, and runs again",
                first.number,
                first.scenario,
                first.provider,
                ", with its wave," if wave[1:] else "",
            )
            if (error := self._collect(writer, future := submit(wave), wave)) is None:
                return future.result().outcomes
            self._discard_executor_if_broken(error)
        # The message enters `result_digest`, so omit the executor's, which names tasks and ports.
        lost = WorkerLostError(f"the episode was lost in all {_TRIES} tries")
        return record_lost_wave(writer, header, wave, lost)

    def _collect(
        self, writer: RunWriter, future: Future[Shipment], wave: Wave
    ) -> BaseException | None:
        """Wait for a wave and log it. If it was lost, log and return the error instead."""
        try:
            error = future.exception() or self._fetch(future)
        except CancelledError as cancelled:
            raise ConnectionError(
                f"{_STOPPED}. The finished episodes are in the log: "
                f"run the rest with `wf resume {writer.run_id}`"
            ) from cancelled
        if isinstance(error, (*SETUP_ERRORS, LogError)):
            raise error
        if error is None:
            for name, digest in future.result().late_inputs.items():
                if self._late_inputs.setdefault(name, digest) != digest and "<" not in name:
                    raise WorldForgeError(f"a worker differs from the rest of the run in {name}")
            future.result().unpack_into(writer)
        else:
            for episode in wave:
                WorkerLost(**episode.labels, message=describe(error)).append_to(writer)
            writer.flush()
        return error

    def _fetch(self, future: Future[Shipment]) -> WorkerLostError | None:
        try:
            future.result().fetch(partial(self._run_beside, future))
        except WorkerLostError as error:
            return error
        return None

    def _run_beside(self, future: Future[Shipment], *call: object) -> object:
        try:
            return getattr(self._executor, _RUN_BESIDE)(future, *call)
        except Exception as error:
            raise WorkerLostError(f"its events could not be fetched: {describe(error)}") from error

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        if self._executor is None:
            # Workers inherit this. Dividing up the cores would make rounding depend on the worker
            # count.
            if not os.environ.get("OMP_NUM_THREADS"):
                os.environ["OMP_NUM_THREADS"] = "1"
                self.callback(os.environ.pop, "OMP_NUM_THREADS", None)
            self._executor = self._executor_stack.enter_context(self._open())
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def _discard_executor_if_broken(self, *errors: BaseException) -> None:
        if any(isinstance(error, BrokenExecutor) for error in errors):
            self._executor_stack.close()
            self._executor = None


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
        # No more results are needed, and a hung call would block the shutdown.
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle.
    threading.Thread(target=_exit_with_coordinator, daemon=True).start()


def _exit_with_coordinator() -> None:
    if coordinator := multiprocessing.parent_process():
        coordinator.join()
        os._exit(1)
