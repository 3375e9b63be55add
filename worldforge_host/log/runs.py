"""Finding a run in the log, and what every run says about itself."""

import itertools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from event_store import BrokenChainError, LogReader, StoredRun, UnknownRunError
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.converter import from_stored
from worldforge_host.log.headers import HEADERS, INCIDENTAL, Imported, Parent, RunHeader

LATEST = "latest"

H = TypeVar("H", bound=RunHeader, covariant=True)
Location = str | os.PathLike[str]

_ENDINGS = {
    "interrupted": "it was interrupted",
    "aborted": "it stopped on an error",
    None: "it has no end in the log, so it was killed, could not write, or is still running",
}


class RunInfo(NamedTuple, Generic[H]):
    """What a run says of itself. `ending` is the phase of `run.finished`, and `head` its hash."""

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
        """The run that this one resumes, and the one whose responses it scored again."""
        return {"resumed_from": self.resumed_from, "rescored_from": self.header.rescored_from}

    @property
    def is_complete(self) -> bool:
        return self.ending == "completed"

    @property
    def why_incomplete(self) -> str | None:
        return None if self.is_complete else _ENDINGS.get(self.ending, f"it ended as {self.ending}")


def header_of(run: StoredRun, kind: type[H]) -> H:
    """Read a run's header. `RunHeader` gives the part that all kinds share."""
    return from_stored(run.start.data(), kind)


def header_type_of(run: StoredRun) -> type[RunHeader]:
    return HEADERS.get(run.start.operation or "", RunHeader)


def info_of(run: StoredRun, kind: type[H]) -> RunInfo[H]:
    return RunInfo(
        run.run_id,
        run.start.operation or "",
        run.start.created_at,
        header_of(run, kind),
        run.finish.phase if run.finish else None,
        sum(attempt.head.seq for attempt in attempts_of(run)),
        run.head.hash,
    )


def citing(run: StoredRun) -> Parent:
    return Parent(run.run_id, run.head.hash)


def attempts_of(run: StoredRun) -> list[StoredRun]:
    """Return a run after those that it resumes. Its report covers them all."""
    attempts = [run]
    while '"resumes":' in (start := attempts[0].start).payload:
        attempts[0].check_start()
        header = header_of(attempts[0], RunHeader)
        if not (header.resumes and header.parent):
            break
        try:
            attempts.insert(0, run.sibling(header.parent.run_id))
        except UnknownRunError:
            raise BrokenChainError(start.run_id, 1, "the run that it resumes is missing") from None
        if attempts[0].run_id in {later.run_id for later in attempts[1:]}:
            raise BrokenChainError(start.run_id, 1, "it resumes itself")
    return attempts


def find_run(
    log: LogReader, name: str, kind: str | None = None, *, passing_over: Collection[str] = ()
) -> str:
    """Return the id of the run that `name` stands for: an id, a unique prefix, or `latest`."""
    if log.has_run(name):
        return name
    run_ids = log.run_ids()
    if name == LATEST:
        for run_id in reversed(run_ids):
            run = log.run(run_id)
            run.check_start()
            if (
                run.start.operation == kind
                if kind
                else run.start.operation not in (*INCIDENTAL, *passing_over)
            ):
                return run_id
        raise UnknownRunError(f"{log.path} holds no {kind or 'evaluation or benchmark'} yet")
    matches = [run_id for run_id in run_ids if name and run_id.startswith(name)]
    if not matches:
        raise UnknownRunError(f"{log.path} has no run {name!r}; `wf runs list` shows its runs")
    if len(matches) > 1:
        some = ", ".join(matches[-3:])
        raise UnknownRunError(f"{name!r} starts the ids of {len(matches)} runs, such as {some}")
    return matches[0]


def checked_run(
    log: LogReader, name: str, kind: str | None = None, *, passing_over: Collection[str] = ()
) -> StoredRun:
    """Return a run whose chain holds. Every report is built from one of these."""
    run = log.run(find_run(log, name, kind, passing_over=passing_over))
    attempts = attempts_of(run)
    for attempt in attempts:
        attempt.check_chain()
    for earlier, later in itertools.pairwise(attempts):
        if header_of(later, RunHeader).parent != citing(earlier):
            reason = f"the run that it resumes, {earlier.run_id}, does not end as it did"
            raise BrokenChainError(later.run_id, 1, reason)
    check_kind(run, kind)
    return run


def check_kind(run: StoredRun, kind: str | None) -> None:
    if kind and run.start.operation != kind:
        raise WorldForgeError(f"run {run.run_id} is no {kind}: its kind is {run.start.operation!r}")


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
    """Yield a run whose chain has been checked. With a `kind`, `latest` is the latest of those."""
    place, name = locate_run(run, workspace)
    with LogReader(place.log) as log:
        yield checked_run(log, name, kind)


def run_with_calls(log: LogReader, run: StoredRun) -> StoredRun:
    """Return a run itself or, if it was rescored, the run that made its calls."""
    header = header_of(run, RunHeader)
    if header.imported:
        raise WorldForgeError(f"run {run.run_id} was imported from a report, so it has no calls")
    return checked_run(log, header.rescored_from) if header.rescored_from else run
