"""Copies runs into a log, each once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from event_store import LogReader, Row, StoredRun, blobs_of, copy_run, reader_if_exists
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.events import RunCopied
from worldforge_host.log.headers import ImportHeader, RunHeader
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.runs import header_of
from worldforge_host.providers.operations import OPERATIONS

REPORT_DIGEST = "$.imported.report_digest"


class PortableRun(NamedTuple):
    run_id: str
    log_head: str
    rows: Iterable[Row]
    blobs: Iterable[bytes]
    omitted_blobs: list[str]

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        contents = (blob.content for blob in blobs_of(run) if blob.content is not None)
        omitted = [blob.digest for blob in blobs_of(run) if blob.content is None]
        return cls(run.run_id, run.head.hash, run.events(), contents, omitted)


class ImportedRun(NamedTuple):
    run_id: str
    is_new: bool


def import_runs(
    runs: Iterable[StoredRun], workspace: Workspace, command: Sequence[str]
) -> list[ImportedRun]:
    """Copy the runs that a workspace lacks. If one of them clashes, none is copied."""
    imported, new = list[ImportedRun](), list[StoredRun]()
    new_by_key = defaultdict[str, list[StoredRun]](list)
    with reader_if_exists(workspace.log) as log:
        for run in runs:
            keys = [run.run_id, *filter(None, [_report_digest(run)])]
            known = duplicate_id(run, log, [other for key in keys for other in new_by_key[key]])
            imported.append(ImportedRun(known or run.run_id, known is None))
            if known is None:
                new.append(run)
                for key in keys:
                    new_by_key[key].append(run)
    if new:
        add_runs(map(PortableRun.of, new), workspace, command)
    return imported


def add_runs(runs: Iterable[PortableRun], workspace: Workspace, command: Sequence[str]) -> None:
    """Copy runs, and log an `import` run that records the time and the omitted blobs."""
    with Journal(workspace, OPERATIONS).run(ImportHeader(), Invocation(command)) as writer:
        for run in runs:
            RunCopied(
                run_id=run.run_id, log_head=run.log_head, omitted_blobs=run.omitted_blobs
            ).append_to(writer)
            writer.flush()
            copy_run(workspace.log, run.run_id, run.rows, run.blobs)


def duplicate_id(
    run: StoredRun, log: LogReader | None, pending: Sequence[StoredRun] = ()
) -> str | None:
    """Return the id under which the log or `pending` has this run. Raise if the id is another's."""
    others = list(pending)
    if log and log.has_run(run.run_id):
        others.append(log.run(run.run_id))
    if log and (digest := _report_digest(run)):
        others += map(log.run, log.runs_with(REPORT_DIGEST, digest))
    for other in others:
        if _is_same_report(run, other):
            return other.run_id
        if other.run_id == run.run_id:
            if other.select("1", "seq = ? AND hash = ?", run.head.seq, run.head.hash).fetchone():
                return run.run_id
            raise WorldForgeError(
                f"there are other events, or fewer, under the id {run.run_id} already. A run in "
                "the log is never changed, so import this one into another workspace."
            )
    return None


def _report_digest(run: StoredRun) -> str | None:
    imported = header_of(run, RunHeader).imported
    return imported.report_digest if imported else None


def _is_same_report(run: StoredRun, other: StoredRun) -> bool:
    """Tell whether two runs import the same report, and have no conflicting original ids."""
    ours, theirs = (header_of(side, RunHeader).imported for side in (run, other))
    if not ours or not theirs or ours.report_digest != theirs.report_digest:
        return False
    return len({ours.original_run_id, theirs.original_run_id} - {None}) < 2
