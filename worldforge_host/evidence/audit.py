"""The lines that `wf verify` prints, and its check of a log."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from event_store import (
    BrokenChainError,
    DamagedLogError,
    LogChangedError,
    LogReader,
    StoredRun,
    verify_run,
)
from worldforge_host.core.errors import MismatchError
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.log_checks import definition_faults
from worldforge_host.evidence.openssh import AllowedSigners
from worldforge_host.evidence.signatures import needs_signature, signer_of
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.deletions import deleted_runs, describe_deleted
from worldforge_host.log.headers import SignatureHeader
from worldforge_host.log.runs import check_run, find_run, header_of, header_type_of, info_of
from worldforge_host.reports.outcome import ExitCode

_MOST_TRIES = 10


class AuditLine(NamedTuple):
    """One line of `wf verify`. A line that is `ok` has the `run` that it vouches for."""

    state: Literal["ok", "deleted", "absent", "UNCHECKED", "BROKEN", "UNSIGNED"]
    text: str
    run: StoredRun | None = None

    @property
    def exit_code(self) -> ExitCode:
        if self.state == "UNCHECKED":
            return ExitCode.EVIDENCE_NOT_WHOLE
        return ExitCode.GATE_REFUSED if self.state.isupper() else ExitCode.FINISHED


Audit = Callable[[RunSources], Iterable[AuditLine]]


def run_audit(
    audit: Audit, workspace: str | None, signers: AllowedSigners | None
) -> list[AuditLine]:
    """Return an audit's lines. Start again if the log changes during a read without locks."""

    def attempt() -> list[AuditLine]:
        lines: list[AuditLine] = []
        try:
            with RunSources(workspace) as sources:
                lines.extend(
                    with_signatures(audit(sources), signers) if signers else audit(sources)
                )
        except (MismatchError, DamagedLogError) as error:
            lines.append(AuditLine("BROKEN", str(error)))
        return lines

    for _ in range(_MOST_TRIES - 1):
        with suppress(LogChangedError):
            return attempt()
    return attempt()


def with_signatures(lines: Iterable[AuditLine], signers: AllowedSigners) -> Iterator[AuditLine]:
    """Require a signature of each sound run that holds results. At least one run must hold some."""
    is_conclusive = False
    for line in lines:
        is_conclusive |= line.state == "BROKEN"
        if line.run is None:
            yield line
        elif not needs_signature(line.run):
            yield AuditLine("ok", f"{line.text}, needs no signature")
        else:
            is_conclusive = True
            principal, reason = signer_of(line.run, signers)
            if principal:
                yield AuditLine("ok", f"{line.text}, signed by {principal}")
            else:
                yield AuditLine("UNSIGNED", f"{line.text}: {reason}")
    if not is_conclusive:
        yield AuditLine("UNSIGNED", "none of these runs has results")


def audit_log(place: Workspace, name: str | None, sources: RunSources) -> Iterator[AuditLine]:
    """Check one run and the file's definitions, or else every run and every page."""
    log = sources.log_of(place)
    for fault in (*definition_faults(log), *(log.storage_faults() if name is None else ())):
        yield AuditLine("BROKEN", f"{place.log}: {fault}")
    if name is None:
        yield from (_audit_run(log, run_id) for run_id in log.run_ids())
        for record in deleted_runs(log).values():
            yield AuditLine("deleted", f"{record.run_id}: {describe_deleted(record)}")
        return

    yield (line := _audit_run(log, find_run(log, name)))
    # A signature says nothing without the run that it signs.
    if line.run and line.run.start.operation == SignatureHeader.kind:
        signed = header_of(line.run, SignatureHeader).parent.run_id
        if log.has_run(signed):
            yield _audit_run(log, signed)


def _audit_run(log: LogReader, run_id: str) -> AuditLine:
    try:
        check, run = verify_run(log, run_id), log.run(run_id)
        check_run(run)
        counts = f"{check.event_count} events, {check.blob_count} blobs"
        if check.omitted_blob_count:
            how = "deleted" if run_id in log.deletion_notes() else "left out of its bundle"
            counts += f" ({check.omitted_blob_count} more were {how})"
        return AuditLine("ok", f"{marked_id(run)}: {counts}, head {check.head}", run)
    except BrokenChainError as broken:
        fault = f"event {broken.seq}: {broken.reason}" if broken.run_id == run_id else broken
        return AuditLine("BROKEN", f"{run_id}: {fault}")


def marked_id(run: StoredRun) -> str:
    """Return a run's id, marked if the run is not whole evidence."""
    info = info_of(run, header_type_of(run))
    mark = " (no per-call evidence)" if info.imported else ""
    return run.run_id + (mark if info.is_complete else " (incomplete)")
