"""Sets a recorded run up again. Rerun, resume, rescore and render all start from here."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs

from event_store import StoredRun
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import BenchmarkHeader, EvaluationHeader
from worldforge_host.log.local import LocalPart
from worldforge_host.log.runs import header_of, header_type_of, wrong_kind
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.recorded_setup import (
    recorded_providers,
    recorded_suites,
    selections_of,
)
from worldforge_host.providers.session import Session
from worldforge_host.running.runner import EpisodeExecutor, EvaluationPlan, PreparedEvaluation
from worldforge_host.running.settings import EvaluationSettings
from worldforge_host.running.setup import WorkerFlags
from worldforge_host.suites.suite import load_definition


class Overrides(NamedTuple):
    """What the user gives in place of what the log holds, or beside it."""

    suite: str | None
    options: Sequence[str]
    providers: Sequence[str] = ()
    pythons: Sequence[str] = ()
    workers: WorkerFlags = WorkerFlags(None, None, None)
    load_timeout: float | None = None

    def entering(self, run: StoredRun, say: Callable[[str], object]) -> Self:
        """Change to the run's working directory, unless the user names code from this one."""
        directory = LocalPart.of(run).directory
        is_elsewhere = directory and Path(directory).is_dir() and not Path().samefile(directory)
        if self.suite or self.providers or not (directory and is_elsewhere):
            return self
        given = self._replace(
            options=list(map(_with_absolute_path, self.options)),
            pythons=list(map(_with_absolute_path, self.pythons)),
        )
        say(f"working in {directory}, as run {run.run_id} did")
        os.chdir(directory)
        return given


def _with_absolute_path(option: str) -> str:
    key, _, value = option.partition("=")
    is_path = os.path.exists(value.partition(":")[0]) and set("./") & set(value)  # noqa: PTH110
    return f"{key}={Path(value).absolute()}" if is_path else option


class RecordedSetup(NamedTuple):
    """A run's suite and providers, ready to be built. A benchmark's `suites` gave its inputs."""

    run: StoredRun
    session: Session
    suites: Sequence[Selection]
    providers: Sequence[Selection]
    workers: EpisodeExecutor | None = None

    def plan(self, **changes: Any) -> EvaluationPlan:
        """Build the suite, and plan the run's episodes again. `changes` replace its settings."""
        run, header = self.run, header_of(self.run, EvaluationHeader)
        if run.start.is_redacted("world"):
            raise WorldForgeError(f"the starting world of run {run.run_id} was redacted")
        settings = EvaluationSettings(
            seed=header.seed,
            episodes=header.episodes,
            seeds=header.seeds,
            require=header.requirements,
            baseline=header.baseline,
            metric=header.compared_metric,
            until_decided=header.until_decided,
            unpaired=header.unpaired,
            record=header.record,
            num_envs=header.num_envs,
            shard=header.shard,
        )
        return EvaluationPlan(
            load_definition(self.session.catalog, self.suites[0]),
            [provider.alias or provider.name for provider in self.providers],
            attrs.evolve(settings, **changes),
            run.document(run.start, "world"),
            first_episode=header.first_episode,
            only_scenario=header.only_scenario,
        )

    def prepared(self, plan: EvaluationPlan) -> PreparedEvaluation:
        """Build the providers. The suite comes first, as on workers. They may share a file."""
        if not self.workers:
            self.session.providers.select(self.providers)
        return PreparedEvaluation(self.session, plan, self.workers)


@contextmanager
def reloaded(
    run: StoredRun, source: StoredRun, given: Overrides, only: Sequence[str] = ()
) -> Iterator[RecordedSetup]:
    """Set up the suite of `run`, and the providers of the `source` of its calls, or `only` some.

    Any workers live until the block ends.
    """
    header = header_of(source, header_type_of(source))
    if not isinstance(header, EvaluationHeader | BenchmarkHeader):
        raise wrong_kind(run, "is not an evaluation or a benchmark")
    if isinstance(header, BenchmarkHeader) and (given.suite or any(given.workers)):
        raise WorldForgeError("a benchmark runs in one process, and takes no workers or --suite")
    session = Session(
        run.log_path.parent, timeout=header.timeout_seconds, load_timeout=given.load_timeout
    )
    suites = recorded_suites(run, given.suite)
    recorded = [*suites, *recorded_providers(source, given.providers, only)]
    chosen = selections_of(recorded, given.options, session.catalog, given.pythons)
    with given.workers.pool(session, chosen) as pool:
        yield RecordedSetup(run, session, chosen[: len(suites)], chosen[len(suites) :], pool)
