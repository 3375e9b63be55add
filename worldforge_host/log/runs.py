"""Finds runs in the log, checks their citations, and reads their headers."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from event_store import (
    BrokenChainError,
    DamagedLogError,
    LogReader,
    Row,
    StoredRun,
    UnknownRunError,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.converter import from_event
from worldforge_host.log.deletions import deleted_runs, describe_deleted
from worldforge_host.log.events import InputsObserved, ScenarioOutcome
from worldforge_host.log.headers import (
    HEADERS,
    INCIDENTAL,
    BenchmarkHeader,
    EvaluationHeader,
    Imported,
    Parent,
    RunHeader,
    SignatureHeader,
)
from worldforge_host.log.origins import Observed

LATEST = "latest"

_log = logging.getLogger("worldforge")

H = TypeVar("H", bound=RunHeader, covariant=True)
Location = str | os.PathLike[str]

# Looking up a full id is faster than listing the runs, but a miss has to scan the table.
_WHOLE_ID = re.compile(r"\w{16}-\w{8}")
_ENDINGS = {
    "interrupted": "it was interrupted",
    "aborted": "it stopped on an error",
    None: "it has no end in the log, so it was killed, could not write, or is still running",
}


class RunInfo(NamedTuple, Generic[H]):
    """A run's header and state. `ending` is the phase of `run.finished`, `head` the last hash."""

    run_id: str
    kind: str
    started_at: str
    header: H
    ending: str | None
    event_count: int
    head: str

    @property
    def imported(self) -> Imported | None:
        return self.header.imported

    @property
    def resumed_from(self) -> str | None:
        parent = self.header.parent
        return parent.run_id if parent and self.header.resumes else None

    @property
    def lineage(self) -> dict[str, str | None]:
        """The ids of the run that this run resumes and of the run that it rescores."""
        return {"resumed_from": self.resumed_from, "rescored_from": self.header.rescored_from}

    @property
    def is_complete(self) -> bool:
        return self.ending == "completed"

    @property
    def why_incomplete(self) -> str | None:
        return None if self.is_complete else _ENDINGS.get(self.ending, f"it ended as {self.ending}")


def header_of(run: StoredRun, kind: type[H]) -> H:
    """Read a run's header. `RunHeader` gives the part that all kinds share."""
    return from_event(run.start, run.start.data(), kind)


def headers_in(log: LogReader) -> dict[str, RunHeader]:
    """Return the shared part of every run's header. It is empty if it cannot be read."""
    headers = dict.fromkeys(log.run_ids(), RunHeader())
    for run_id in headers:
        with suppress(BrokenChainError, ValueError):
            headers[run_id] = header_of(log.run(run_id), RunHeader)
    return headers


def header_type_of(run: StoredRun) -> type[RunHeader]:
    return HEADERS.get(run.start.operation or "", RunHeader)


def info_of(run: StoredRun, kind: type[H]) -> RunInfo[H]:
    return RunInfo(
        run.run_id,
        run.start.operation or "",
        run.start.created_at,
        _with_late_inputs(run, kind),
        run.finish.phase if run.finish else None,
        sum(attempt.head.seq for attempt in attempts_of(run)),
        run.head.hash,
    )


def _with_late_inputs(run: StoredRun, kind: type[H]) -> H:
    """Read a header, and add the inputs that its suite and providers opened during the run."""
    header = header_of(run, kind)
    if not isinstance(header, EvaluationHeader | BenchmarkHeader):
        return header
    late, packages = defaultdict[str | None, Observed](Observed), set(header.packages)
    for attempt in attempts_of(run):
        for event in InputsObserved.all_in(attempt):
            found = {key: getattr(event, key) for key in ("files", "modules", "imports", "outputs")}
            late[event.provider].extend(Observed(**found))
            packages.update(event.packages)
    if not late:
        return header
    changes: dict[str, Any] = {"packages": sorted(packages)}
    changes["providers"] = [one.with_inputs(late[one.name]) for one in header.providers]
    if isinstance(header, EvaluationHeader):
        changes["suite"] = header.suite.with_inputs(late[None])
        if model := header.simulator:
            changes["simulator"] = model.with_inputs(late[model.name])
    return attrs.evolve(header, **changes)


def citing(run: StoredRun) -> Parent:
    return Parent(run.run_id, run.head.hash)


def attempts_of(run: StoredRun) -> list[StoredRun]:
    """Return the runs that `run` resumes or merges, oldest first, then `run`.

    Its report covers them all.
    """
    attempts, waiting = dict[str, StoredRun](), [run]
    while waiting:
        later = waiting.pop()
        if later.run_id in attempts:
            raise BrokenChainError(later.run_id, 1, "it resumes itself")
        attempts[later.run_id] = later
        for earlier in _continued_by(later):
            try:
                waiting.append(run.sibling(earlier.run_id))
            except UnknownRunError:
                reason = f"the run that it resumes is missing: {earlier.run_id}"
                raise BrokenChainError(later.run_id, 1, reason) from None
    return list(reversed(attempts.values()))


def _continued_by(run: StoredRun) -> list[Parent]:
    if '"resumes":' not in run.start.payload and '"merged_from":' not in run.start.payload:
        return []
    run.check_start()
    header = header_of(run, RunHeader)
    return [header.parent] if header.resumes and header.parent else header.merged_from


def find_run(
    log: LogReader, name: str, kind: str | None = None, *, skip_kinds: Collection[str] = ()
) -> str:
    """Resolve `latest`, an id, a run name (its newest run) or an id prefix to a run id."""
    if name == LATEST:
        return _latest(log, kind, skip_kinds)
    if _WHOLE_ID.fullmatch(name) and log.has_run(name):
        return name
    if named := runs_named(log, name):
        of_kind = [run_id for run_id in named if log.run(run_id).start.operation == kind]
        check_starts(log, since=(newest := (of_kind or named)[-1]))
        _say_which(log, name, of_kind or named)
        return newest
    matches = [run_id for run_id in log.run_ids() if name and run_id.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if log.has_run(name):
        return name
    for record in deleted_runs(log).values():
        if name and (name == record.name or record.run_id.startswith(name)) and not matches:
            raise UnknownRunError(f"run {record.run_id} was deleted: {describe_deleted(record)}")
    if not matches:
        raise UnknownRunError(f"{log.path} has no run {name!r}; `wf runs list` shows its runs")
    some = ", ".join(matches[-3:])
    raise UnknownRunError(f"{name!r} is a prefix of the ids of {len(matches)} runs, such as {some}")


def _say_which(log: LogReader, name: str, named: list[str]) -> None:
    newest = log.run(named[-1])
    if others := named[1:] and set(named) - {one.run_id for one in attempts_of(newest)}:
        _log.warning(
            "%d runs have the name %r, and this takes the newest, %s. `wf table` takes them all, "
            "and `wf runs merge` joins shards",
            *(len(others) + 1, name, newest.run_id),
        )


def runs_named(log: LogReader, name: str) -> list[str]:
    """Return the ids of the runs that a user gave a name, oldest first."""
    if not (named := set(log.runs_with("$.name", name))):
        return []
    log.check_run_ids()
    # Sort by creation time, not log order: a run imported today may be a month old.
    in_order = [run_id for run_id in log.run_ids() if run_id in named]
    return sorted(in_order, key=lambda run_id: log.run(run_id).start.created_at)


def check_starts(log: LogReader, since: str | None = None) -> None:
    """Check each run's first event. Damage could hide a name, so that an older run is chosen."""
    run_ids = log.run_ids()
    for run_id in run_ids[run_ids.index(since) if since else 0 :]:
        log.run(run_id).check_start()


def _latest(log: LogReader, kind: str | None, skip_kinds: Collection[str]) -> str:
    for run_id in reversed(log.run_ids()):
        run = log.run(run_id)
        run.check_start()
        found = run.start.operation
        if found == kind if kind else found not in (*INCIDENTAL, *skip_kinds):
            log.check_run_ids(since=run_id)
            return run_id
    log.check_run_ids()
    raise UnknownRunError(f"{log.path} holds no {kind or 'evaluation or benchmark'} yet")


def checked_run(
    log: LogReader, name: str, kind: str | None = None, *, skip_kinds: Collection[str] = ()
) -> StoredRun:
    """Return a run that passes `check_run`. Every report is built from one of these."""
    run = log.run(find_run(log, name, kind, skip_kinds=skip_kinds))
    check_run(run)
    check_kind(run, kind)
    return run


def check_run(run: StoredRun) -> None:
    """Check the chains of a run and its earlier attempts, and all citations to and from them."""
    attempts = attempts_of(run)
    for attempt in attempts:
        attempt.check_chain()
    for later in attempts:
        for earlier in _continued_by(later):
            if earlier != citing(run.sibling(earlier.run_id)):
                reason = f"the run that it resumes, {earlier.run_id}, does not end as it did"
                raise BrokenChainError(later.run_id, 1, reason)
    for attempt in attempts:
        for cited in header_of(attempt, RunHeader).citations:
            _check_citation(attempt, cited)
        for citer, head in citers_of(attempt):
            if not _has_cited_head(attempt, citer, head):
                reason = f"run {citer.run_id} cites the head {head}, which this run no longer has"
                raise BrokenChainError(attempt.run_id, attempt.head.seq, reason)


def citers_of(run: StoredRun) -> list[tuple[StoredRun, str]]:
    """Return the runs that cite `run`, each with the head that it cites.

    Damaged runs are skipped, so that they cannot make an intact run unreadable.
    """
    citers = []
    with suppress(DamagedLogError):
        for run_id in run.log.runs_with("$.parent.run_id", run.run_id):
            with suppress(BrokenChainError):
                citer = run.sibling(run_id)
                citer.check_start()
                if parent := header_of(citer, RunHeader).parent:
                    citers.append((citer, parent.log_head))
    return citers


def signatures_of(run: StoredRun) -> list[StoredRun]:
    """Return the signature runs that cite `run`. The signatures are not verified here."""
    return [citer for citer, _ in citers_of(run) if citer.start.operation == SignatureHeader.kind]


def _check_citation(run: StoredRun, parent: Parent) -> None:
    if not run.log.has_run(parent.run_id):
        if run.copy_note is None:
            raise BrokenChainError(
                run.run_id, 1, f"the run that it cites, {parent.run_id}, was removed"
            )
    elif not _has_cited_head(run.sibling(parent.run_id), run, parent.log_head):
        reason = f"the run that it cites, {parent.run_id}, no longer has the head {parent.log_head}"
        raise BrokenChainError(run.run_id, 1, reason)


def _has_cited_head(run: StoredRun, citer: StoredRun, head: str) -> bool:
    # A run that was still going when it was cited has grown since.
    if run.head.hash == head or run.select("1", "hash = ?", head).fetchone():
        return True
    # Each log that imports a report creates its own events for it, under the same run id.
    return header_of(run, RunHeader).imported is not None and citer.copy_note is not None


def check_kind(run: StoredRun, kind: str | None) -> None:
    if kind and run.start.operation != kind:
        raise wrong_kind(run, f"is not of the kind {kind!r}")


def wrong_kind(run: StoredRun, complaint: str) -> WorldForgeError:
    run.check_chain()  # The kind is read unchecked, so damage may be the real cause.
    return WorldForgeError(f"run {run.run_id} {complaint}: its kind is {run.start.operation!r}")


def locate_run(run: Location, workspace: Location | None) -> tuple[Workspace, str]:
    """Return a run's workspace and name. A path into `<workspace>/runs/<run-id>` gives both."""
    name = os.fspath(run)
    if Path(name).name != name:
        path = Path(name).resolve()
        for folder in (path, *path.parents):
            if folder.parent.name == "runs":
                root = folder.parent.parent if workspace is None else workspace
                return Workspace.locate(root), folder.name
    return Workspace.locate(workspace), name


@contextmanager
def opened_run(
    run: Location, workspace: Location | None, kind: str | None = None
) -> Iterator[StoredRun]:
    """Yield a run whose chain has been checked. `kind` restricts `latest` to that kind."""
    place, name = locate_run(run, workspace)
    with LogReader(place.log) as log:
        yield checked_run(log, name, kind)


def run_with_calls(log: LogReader, run: StoredRun) -> StoredRun:
    """Return the run that made the calls: `run` itself, or the run that it rescores."""
    header = header_of(run, RunHeader)
    if header.imported:
        raise WorldForgeError(f"run {run.run_id} was imported from a report, so it has no calls")
    return checked_run(log, header.rescored_from) if header.rescored_from else run


def outcomes_of(run: StoredRun) -> Iterator[tuple[ScenarioOutcome, Row]]:
    """Yield the outcomes of all attempts, each with the row that it was read from."""
    for attempt in attempts_of(run):
        for row in attempt.events_of(ScenarioOutcome.kind):
            yield ScenarioOutcome.from_row(row), row
