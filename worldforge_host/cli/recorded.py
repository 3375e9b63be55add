"""Shared by the commands that load a suite or providers as an earlier run recorded them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from event_store import StoredRun
from worldforge_host.cli import console
from worldforge_host.cli.choices import sample_source
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.local import LocalPart
from worldforge_host.log.runs import header_of
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.benchmark_inputs import SampleSource
from worldforge_host.providers.recorded_setup import (
    recorded_providers,
    recorded_suites,
    selections_of,
)
from worldforge_host.providers.session import Session
from worldforge_host.running.setup import WorkerFlags


class Given(NamedTuple):
    """What the user gives in place of what the log holds, or beside it."""

    suite: str | None
    providers: Sequence[str] = ()
    options: Sequence[str] = ()
    workers: WorkerFlags = WorkerFlags(None, None, None)
    load_timeout: float | None = None
    pythons: Sequence[str] = ()

    def entering(self, run: StoredRun) -> Self:
        """Change to the run's working directory, unless the user names code from this one."""
        directory = LocalPart.of(run).directory
        is_elsewhere = directory and Path(directory).is_dir() and not Path().samefile(directory)
        if self.suite or self.providers or not (directory and is_elsewhere):
            return self
        options, pythons = (
            [*map(_with_absolute_path, one)] for one in (self.options, self.pythons)
        )
        given = self._replace(options=options, pythons=pythons)
        console.say(f"working in {directory}, as run {run.run_id} did")
        os.chdir(directory)
        return given

    def session(self, run: StoredRun, timeout: float | None = None) -> Session:
        return Session(run.log_path.parent, timeout=timeout, load_timeout=self.load_timeout)


def _with_absolute_path(option: str) -> str:
    key, _, value = option.partition("=")
    is_path = os.path.exists(value.partition(":")[0]) and set("./") & set(value)  # noqa: PTH110
    return f"{key}={Path(value).absolute()}" if is_path else option


def benchmark_setup(
    run: StoredRun, given: Given
) -> tuple[Session, list[Selection], SampleSource | None]:
    """Return a session for a recorded benchmark, its providers, and the source of its inputs."""
    if any(given.workers):
        raise WorldForgeError("a benchmark runs in one process, and takes no workers")
    session = given.session(run, header_of(run, BenchmarkHeader).timeout_seconds)
    suites = recorded_suites(run, None)
    recorded = [*suites, *recorded_providers(run, given.providers)]
    chosen = selections_of(recorded, given.options, session.catalog, given.pythons)
    return session, chosen[len(suites) :], sample_source(session, chosen[: len(suites)])
