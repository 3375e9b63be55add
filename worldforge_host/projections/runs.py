"""Finding a run in the log, and what every run says about itself."""

import itertools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Self

from event_store import BrokenChainError, LogReader, StoredRun, UnknownRunError
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict

ADHOC = "adhoc"
IMPORT = "import"
DEMO = "demo_showcase"
LATEST = "latest"
# Runs that nobody asked for by name, and that have no report.
INCIDENTAL = (ADHOC, IMPORT, "check")
# Runs that judge an earlier one. A command that builds on a run means that one by `latest`.
JUDGING = ("gate", "drift")

_ENDINGS = {
    "interrupted": "it was interrupted",
    "aborted": "it stopped on an error",
    None: "it has no end in the log, so it was killed, could not write, or is still running",
}


class RunInfo(NamedTuple):
    """`header` is the payload of `run.started`; `ending` is the phase of `run.finished`."""

    run_id: str
    kind: str
    started_at: str
    header: JSONDict
    ending: str | None
    event_count: int
    head: str

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        return cls(
            run.run_id,
            run.start.operation or "",
            run.start.created_at,
            run.start.data(),
            run.finish.phase if run.finish else None,
            sum(attempt.head.seq for attempt in attempts_of(run)),
            run.head.hash,
        )

    @property
    def imported(self) -> JSONDict | None:
        """What was noted of the report that the run was made from. It then has no calls."""
        return self.header.get("imported")

    @property
    def lineage(self) -> JSONDict:
        """The run that this one resumes, and the one whose responses it scored anew."""
        resumed = self.header["parent"]["run_id"] if self.header.get("resumes") else None
        return {"resumed_from": resumed, "rescored_from": self.header.get("rescored_from")}

    @property
    def is_complete(self) -> bool:
        return self.ending == "completed"

    @property
    def why_incomplete(self) -> str | None:
        return None if self.is_complete else _ENDINGS.get(self.ending, f"it ended as {self.ending}")


def attempts_of(run: StoredRun) -> list[StoredRun]:
    """Return a run after those that it resumes. Its report covers them all."""
    attempts = [run]
    while '"resumes":' in (start := attempts[0].start).payload:
        attempts[0].check_start()
        if not (header := start.data()).get("resumes"):
            break
        try:
            attempts.insert(0, run.sibling(header["parent"]["run_id"]))
        except UnknownRunError:
            raise BrokenChainError(start.run_id, 1, "the run that it resumes is missing") from None
        if attempts[0].run_id in {each.run_id for each in attempts[1:]}:
            raise BrokenChainError(start.run_id, 1, "it resumes itself")
    return attempts


def run_directory_of(path: Path) -> Path | None:
    """Return the `runs/<run-id>` folder that `path` is or lies in, whether it exists or not."""
    return next((each for each in (path, *path.parents) if each.parent.name == "runs"), None)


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
        if later.start.data()["parent"]["log_head"] != earlier.head.hash:
            reason = f"the run that it resumes, {earlier.run_id}, does not end as it did"
            raise BrokenChainError(later.run_id, 1, reason)
    check_kind(run, kind)
    return run


def check_kind(run: StoredRun, kind: str | None) -> None:
    if kind and run.start.operation != kind:
        raise WorldForgeError(f"run {run.run_id} is no {kind}: its kind is {run.start.operation!r}")
