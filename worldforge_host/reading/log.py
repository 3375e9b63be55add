"""`Log`: the way in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

import attrs

from event_store import BrokenChainError, LogReader, StoredRun, log_exists
from event_store.schema import FORMAT
from worldforge_host.compare.findings import Criteria
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.compared_runs import compared_run
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import Location, check_starts, checked_run, find_run, runs_named
from worldforge_host.reading.agreements import Agreement, agreement_of
from worldforge_host.reading.changes import LogState, state_of
from worldforge_host.reading.comparisons import Comparison, comparison_of
from worldforge_host.reading.entries import RunEntry, broken_entry, stated_entry
from worldforge_host.reading.runs import Run
from worldforge_host.reading.tables import Table, public_table
from worldforge_host.results.summary import rows_of_runs
from worldforge_host.tables.settings import TableSettings
from worldforge_host.tables.table import tables_of

_RUNS_KEPT = 4


class Log:
    """A workspace's log, which need not exist yet. Threads may share it.

    It remembers what it has read while the file stays the same, and keeps no file open.
    """

    def __init__(self, workspace: Location | None = None) -> None:
        self._workspace = Workspace.locate(workspace)
        self._entries: dict[str, RunEntry] = {}
        self._checked_in: dict[str, LogState] = {}
        self._listed = lru_cache(1)(self._list)
        self._runs = lru_cache(_RUNS_KEPT)(self._read_run)
        self._state_of_runs: LogState | None = None

    @property
    def path(self) -> Path:
        """The SQLite file."""
        return self._workspace.log

    @property
    def version(self) -> str:
        """A text that changes whenever the file does, or a run starts or stops."""
        return f"{hash(state_of(self.path)):x}"

    @property
    def older_format(self) -> int | None:
        """The file's format, if it is still that of an earlier release."""
        if not log_exists(self.path):
            return None
        with LogReader(self.path) as log:
            return log.format if log.format < FORMAT else None

    def entries(self, limit: int | None = None) -> list[RunEntry]:
        """Return a line for each run, newest first. Only `check` and `run` check a chain."""
        return [self._entries[run_id] for run_id in self._listed(state_of(self.path), limit)]

    def expire_checks(self) -> None:
        """Mark each entry as unchecked if the file has changed since its check."""
        state = state_of(self.path)
        for run_id, checked_in in list(self._checked_in.items()):
            if checked_in != state and (entry := self._entries[run_id]).status != "broken":
                self._entries[run_id] = attrs.evolve(entry, is_checked=False)

    def check(self, run_id: str) -> RunEntry:
        """Check the chain of the run with this whole id. Return its entry, broken or not."""
        state = state_of(self.path)
        if self._checked_in.get(run_id) != state or not self._entries[run_id].is_checked:
            with suppress(BrokenChainError), self._checking(run_id, state):
                pass
        return self._entries[run_id]

    def run(self, name: str = "latest") -> Run:
        """Return a run by its id, a prefix of that, its name, or `latest`.

        Raises `UnknownRunError` if there is none, and `BrokenChainError` if it was tampered with.
        """
        run_id, state = self.find(name), state_of(self.path)
        if state != self._state_of_runs:  # Free the outdated runs before a new one is built.
            self._state_of_runs = state
            self._runs.cache_clear()
        return self._runs(run_id, state)

    def find(self, name: str) -> str:
        """Return the id of the run that `run` would give, without checking its chain."""
        with LogReader(self.path) as log:
            return find_run(log, name)

    def compare(
        self,
        baseline: str,
        candidate: str,
        *,
        metric: str | None = None,
        vary: Sequence[str] = (),
        pair: Mapping[str, str] | None = None,
    ) -> Comparison:
        """Judge one run against another. The keywords are flags of `wf runs compare`."""
        criteria = Criteria(metric, None, vary, pair or {})
        with LogReader(self.path) as log:
            runs = [checked_run(log, name) for name in (baseline, candidate)]
            sides = [compared_run(FoundRun(run, log, self._workspace)) for run in runs]
            old, new = (side.judged_by(criteria) for side in sides)
        return comparison_of(old, new)

    def agreement(self, real: str, *imagined: str, metric: str | None = None) -> Agreement:
        """Judge imagined runs of this log against a real one, as `wf agreement` does."""
        if not imagined:
            raise WorldForgeError("an agreement takes a real run, and then an imagined one")
        return agreement_of(self.path.parent, list(map(self.find, (real, *imagined))), metric)

    def table(
        self,
        runs: Sequence[str],
        *,
        metric: str | None = None,
        over: Sequence[str] = (),
        vary: Sequence[str] = (),
    ) -> Table:
        """Tabulate a metric over evaluations, as `wf table` does. A name means all that have it."""
        if not runs:
            raise WorldForgeError("a table takes one run at least")
        with LogReader(self.path) as log:
            found = [run for name in runs for run in _evaluations(log, name)]
            found.sort(key=attrgetter("start.created_at"))
            settings = TableSettings(metrics=[metric] if metric else [], over=over, vary=vary)
            return public_table(*tables_of(rows_of_runs(found), settings))

    def _read_run(self, run_id: str, state: LogState) -> Run:
        with self._checking(run_id, state) as (log, stored, entry):
            return Run(log, stored, entry)

    @contextmanager
    def _checking(
        self, run_id: str, state: LogState
    ) -> Iterator[tuple[LogReader, StoredRun, RunEntry]]:
        """Check a run's chain, and keep what came of that as its entry."""
        with LogReader(self.path) as log:
            try:
                stored = checked_run(log, run_id)
                entry = stated_entry(stored, is_running=run_id in state.running)
                self._entries[run_id] = entry = attrs.evolve(entry, is_checked=True)
            except BrokenChainError as error:
                self._entries[run_id] = broken_entry(log, run_id, error)
                self._checked_in[run_id] = state
                raise
            self._checked_in[run_id] = state
            yield log, stored, entry

    def _list(self, state: LogState, limit: int | None) -> list[str]:
        """Make an entry for each run that is new or may have grown, and return the ids."""
        if not log_exists(self.path):
            return []
        with LogReader(self.path) as log:
            # An id begins with its run's start, to the second.
            run_ids = sorted(log.run_ids(), key=lambda run_id: run_id[:16])[::-1][:limit]
            for run_id in run_ids:
                known = self._entries.get(run_id)
                if known is None or known.status in ("running", "incomplete"):
                    entry = _updated_entry(log, run_id, known, run_id in state.running)
                    if entry is not known:  # Another thread may have found it broken by now.
                        self._entries[run_id] = entry
        return sorted(run_ids, key=lambda run_id: self._entries[run_id].started_at, reverse=True)


def _updated_entry(
    log: LogReader, run_id: str, known: RunEntry | None, is_running: bool
) -> RunEntry:
    try:
        run = log.unchecked_run(run_id)
        if known and (known.head, known.status == "running") == (run.head.hash, is_running):
            return known
        return stated_entry(run, is_running=is_running)
    except BrokenChainError as error:
        return broken_entry(log, run_id, error)


def _evaluations(log: LogReader, name: str) -> list[StoredRun]:
    if named := runs_named(log, name):
        check_starts(log)
    of_kind = [one for one in named if log.run(one).start.operation == EvaluationHeader.kind]
    return [checked_run(log, one, EvaluationHeader.kind) for one in of_kind or [name]]
