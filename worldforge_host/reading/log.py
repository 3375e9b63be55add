"""`Log`: the way in."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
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
from worldforge_host.reading.changes import Memo, running_in, stamp_of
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
        self._listed: tuple[Hashable, list[str]] = (None, [])
        self._checked_at: dict[str, Hashable] = {}
        self._runs = Memo[Run](self.path, _RUNS_KEPT)
        self._comparisons = Memo[Comparison](self.path, 1)

    @property
    def path(self) -> Path:
        """The SQLite file."""
        return self._workspace.log

    @property
    def version(self) -> str:
        """A text that changes whenever the file does, or a run starts or stops."""
        return f"{hash((stamp_of(self.path), running_in(self.path))):x}"

    @property
    def older_format(self) -> int | None:
        """The file's format, if it is still that of an earlier release."""
        if not log_exists(self.path):
            return None
        with LogReader(self.path) as log:
            return log.format if log.format < FORMAT else None

    def entries(self, limit: int | None = None) -> list[RunEntry]:
        """Return a line for each run, newest first. Only `check` and `run` check a chain."""
        running, (known, run_ids) = running_in(self.path), self._listed
        if (state := (stamp_of(self.path), running, limit)) != known:
            run_ids = self._list(running, limit) if log_exists(self.path) else []
            self._listed = state, run_ids
        return [self._entries[run_id] for run_id in run_ids]

    def expire_checks(self) -> None:
        """Mark each entry as unchecked if the file has changed since its check."""
        stamp = stamp_of(self.path)
        for run_id, checked_at in list(self._checked_at.items()):
            if checked_at != stamp and (entry := self._entries[run_id]).status != "broken":
                self._entries[run_id] = attrs.evolve(entry, is_checked=False)

    def check(self, run_id: str) -> RunEntry:
        """Check the chain of the run with this whole id. Return its entry, broken or not."""
        known, is_running = self._entries.get(run_id), run_id in running_in(self.path)
        is_current = known and known.is_checked and (known.status == "running") == is_running
        if not (is_current and self._checked_at.get(run_id) == stamp_of(self.path)):
            with suppress(BrokenChainError), self._checking(run_id, is_running):
                pass
        return self._entries[run_id]

    def run(self, name: str = "latest") -> Run:
        """Return a run by its id, a prefix of that, its name, or `latest`.

        Raises `UnknownRunError` if there is none, and `BrokenChainError` if it was tampered with.
        """

        def read() -> Run:
            with self._checking(run_id, is_running) as (log, stored, entry):
                return Run(log, stored, entry)

        run_id = self.find(name)
        is_running = run_id in running_in(self.path)
        return self._runs.get((run_id, is_running), read)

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

        def read() -> Comparison:
            with LogReader(self.path) as log:
                sources = [FoundRun(checked_run(log, one), log, self._workspace) for one in run_ids]
                old, new = (compared_run(source).judged_by(criteria) for source in sources)
            return comparison_of(old, new)

        run_ids = self.find(baseline), self.find(candidate)
        criteria = Criteria(metric, None, vary, pair or {})
        return self._comparisons.get((run_ids, repr(criteria)), read)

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

    @contextmanager
    def _checking(
        self, run_id: str, is_running: bool
    ) -> Iterator[tuple[LogReader, StoredRun, RunEntry]]:
        """Check a run's chain, and keep what came of that as its entry."""
        stamp = stamp_of(self.path)
        with LogReader(self.path) as log:
            try:
                stored = checked_run(log, run_id)
                entry = attrs.evolve(stated_entry(stored, is_running=is_running), is_checked=True)
            except BrokenChainError as error:
                self._entries[run_id] = broken_entry(log, run_id, error)
                self._checked_at[run_id] = stamp
                raise
            self._entries[run_id], self._checked_at[run_id] = entry, stamp
            yield log, stored, entry

    def _list(self, running: frozenset[str], limit: int | None) -> list[str]:
        with LogReader(self.path) as log:
            # An id begins with its run's start, to the second.
            run_ids = sorted(log.run_ids(), key=lambda run_id: run_id[:16])[::-1][:limit]
            for run_id in run_ids:
                known = self._entries.get(run_id)
                if known is None or known.status in ("running", "incomplete"):
                    entry = _listed(log, run_id, known, run_id in running)
                    if entry is not known:  # Another thread may have found it broken by now.
                        self._entries[run_id] = entry
        return sorted(run_ids, key=lambda run_id: self._entries[run_id].started_at, reverse=True)


def _listed(log: LogReader, run_id: str, known: RunEntry | None, is_running: bool) -> RunEntry:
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
