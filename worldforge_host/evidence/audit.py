"""The checks of `wf verify` for a log, a bundle or a report: a line for each run and fault."""

import logging
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from event_store import BrokenChainError, DamagedLogError, LogReader, StoredRun, verify_run
from worldforge_host.core.errors import MismatchError
from worldforge_host.evidence.absent_runs import REMOVED
from worldforge_host.evidence.log_checks import definition_faults
from worldforge_host.evidence.openssh import AllowedSigners
from worldforge_host.evidence.signatures import needs_signature, signer_of
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.deletions import deleted_runs, describe_deleted
from worldforge_host.log.headers import SignatureHeader
from worldforge_host.log.runs import (
    check_run,
    find_run,
    header_of,
    header_type_of,
    info_of,
    locate_run,
)
from worldforge_host.reports.outcome import ExitCode


class AuditLine(NamedTuple):
    """One line of `wf verify`. A run that is `UNSIGNED` is otherwise sound."""

    state: Literal["ok", "deleted", "absent", "UNCHECKED", "BROKEN", "UNSIGNED"]
    text: str

    @property
    def exit_code(self) -> ExitCode:
        if self.state == "UNCHECKED":
            return ExitCode.EVIDENCE_NOT_WHOLE
        return ExitCode.GATE_REFUSED if self.state.isupper() else ExitCode.FINISHED


def check_log(
    run: str | None, workspace: str | None, signers: AllowedSigners | None
) -> Iterator[AuditLine]:
    """Check one run and the file's definitions, or every run and every page."""
    place, name = locate_run(run or "", workspace)
    try:
        with LogReader(place.log) as log:
            for fault in (*definition_faults(log), *(log.storage_faults() if run is None else ())):
                yield AuditLine("BROKEN", f"{place.log}: {fault}")
            requirement = _SignatureRequirement(signers)
            run_ids = log.run_ids() if run is None else [find_run(log, name)]
            for run_id in run_ids:
                yield _check_run(log, run_id, requirement)
            for record in deleted_runs(log).values() if run is None else ():
                yield AuditLine("deleted", f"{record.run_id}: {describe_deleted(record)}")
            if (
                run is not None
                and requirement.is_pending
                and (signed := _signed_by(log, run_ids[0]))
            ):
                yield _check_run(log, signed, requirement)
            yield from requirement.unmet()
    except DamagedLogError as error:
        yield AuditLine("BROKEN", str(error))


def check_bundle(
    folder: Path, workspace: str | None, signers: AllowedSigners | None
) -> Iterator[AuditLine]:
    """Check a bundle. Name the runs that it lacks, and the files that cannot be checked."""
    from worldforge_host.evidence.verifying import verify_bundle

    try:
        with RunSources(workspace) as sources:
            runs, unchecked, absent = verify_bundle(folder, sources)
            requirement = _SignatureRequirement(signers)
            for run in runs:
                text = f"{run.run_id}: rebuilt from its events, head {run.head.hash}"
                yield requirement.judge(run, text)
            yield from requirement.unmet()
    except (MismatchError, DamagedLogError) as error:
        yield AuditLine("BROKEN", str(error))
        return
    for run_id, why in absent.items():
        yield AuditLine("BROKEN" if REMOVED in why else "absent", f"{run_id}: {why}")
    for name in unchecked:
        yield AuditLine("UNCHECKED", f"{name} is of another version")
    if unchecked:
        rebuild = f"wf runs import {shlex.quote(str(folder))} --workspace audit && "
        rebuild += "wf evidence --workspace audit --output rebuilt"
        yield AuditLine("UNCHECKED", f"to rebuild these from the verified events: {rebuild}")


def unsigned(runs: Iterable[StoredRun], signers: AllowedSigners) -> list[str]:
    """Name each run that needs a signature by one of the signers, and has none."""
    requirement = _SignatureRequirement(signers)
    lines = [*(requirement.judge(run, f"run {run.run_id}") for run in runs), *requirement.unmet()]
    return [line.text for line in lines if line.exit_code]


def _warn_of(unchecked: list[str]) -> None:
    for name in unchecked:
        logging.getLogger("worldforge").warning("%s could not be compared with the events", name)


def check_report(
    file: Path, workspace: str | None, signers: AllowedSigners | None
) -> Iterator[AuditLine]:
    """Compare a JSON report with its run in the log."""
    from worldforge_host.evidence.verifying import verify_report

    try:
        with RunSources(workspace) as sources:
            run, unchecked = verify_report(file, sources)
            requirement = _SignatureRequirement(signers)
            _warn_of(unchecked)
            text = f"{file} is the report of run {_named(run)}, head {run.head.hash}"
            yield requirement.judge(run, text)
            yield from requirement.unmet()
    except (MismatchError, DamagedLogError) as error:
        yield AuditLine("BROKEN", str(error))


class _SignatureRequirement:
    """Requires signatures if `signers` is given. At least one run must need a signature."""

    def __init__(self, signers: AllowedSigners | None) -> None:
        self._signers = signers
        self.is_pending = signers is not None

    def judge(self, run: StoredRun, text: str) -> AuditLine:
        if self._signers is None:
            return AuditLine("ok", text)
        if not needs_signature(run):
            return AuditLine("ok", f"{text}, needs no signature")
        self.is_pending = False
        principal, reason = signer_of(run, self._signers)
        if principal is None:
            return AuditLine("UNSIGNED", f"{text}: {reason}")
        return AuditLine("ok", f"{text}, signed by {principal}")

    def unmet(self) -> Iterator[AuditLine]:
        if self.is_pending:
            yield AuditLine("UNSIGNED", "none of these runs has results")


def _check_run(log: LogReader, run_id: str, requirement: _SignatureRequirement) -> AuditLine:
    try:
        check, run = verify_run(log, run_id), log.run(run_id)
        check_run(run)
        counts = f"{check.event_count} events, {check.blob_count} blobs"
        if check.omitted_blob_count:
            how = "deleted" if run_id in log.deletion_notes() else "left out of its bundle"
            counts += f" ({check.omitted_blob_count} more were {how})"
        return requirement.judge(run, f"{_named(run)}: {counts}, head {check.head}")
    except BrokenChainError as broken:
        requirement.is_pending = False
        fault = f"event {broken.seq}: {broken.reason}" if broken.run_id == run_id else broken
        return AuditLine("BROKEN", f"{run_id}: {fault}")


def _signed_by(log: LogReader, run_id: str) -> str | None:
    """Return the id of the run that a signature run signs, or `None` for other runs."""
    if (run := log.run(run_id)).start.operation != SignatureHeader.kind:
        return None
    return header_of(run, SignatureHeader).parent.run_id


def _named(run: StoredRun) -> str:
    info = info_of(run, header_type_of(run))
    mark = " (no per-call evidence)" if info.imported else ""
    return run.run_id + (mark if info.is_complete else " (incomplete)")
