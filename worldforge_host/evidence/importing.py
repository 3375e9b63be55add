"""Imports runs into a log. A saved report becomes a run without calls; a logged run is copied."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from typing import NamedTuple, Self

import attrs

from event_store import (
    LogReader,
    Row,
    RunWriter,
    StoredRun,
    blobs_of,
    copy_run,
    log_exists,
)
from worldforge_host.core.converter import structure
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import shareable_path
from worldforge_host.core.ids import RUN_ID
from worldforge_host.core.json_files import prefix_errors
from worldforge_host.core.json_values import digest_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence import report_schema as schema
from worldforge_host.evidence.saved_runs import MANIFEST, SavedRun
from worldforge_host.evidence.transcripts import transcript_of
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import RunCopied
from worldforge_host.log.headers import Imported, ImportHeader, RunHeader
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.runs import header_of
from worldforge_host.log.views import VIEWS
from worldforge_host.providers.operations import OPERATIONS

REPORT_DIGEST = "$.imported.report_digest"

_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)
_UNFINISHED = ("running", "skipped", "cancelled")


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


def transcribe(saved: SavedRun, place_for: Callable[[str], Workspace]) -> tuple[Workspace, str]:
    """Log a saved report as a run with the report's date. Return its workspace and id.

    `place_for` returns a workspace in which a given id is unused.
    """
    saved.check_result_digest()
    with prefix_errors(saved.directory and saved.directory / MANIFEST):
        manifest = structure(saved.manifest, schema.Manifest)
    with prefix_errors(saved.file):
        envelope = structure(saved.report, schema.Report).provenance or schema.Envelope()
        transcript = transcript_of(saved, manifest, envelope)
        moment = _parse_time(manifest.created_at or envelope.created_at)
    original_id = saved.logged_as or manifest.run_id or None
    run_id = manifest.run_id
    # Leave a logged run's id unused, because the run itself may arrive later in a bundle.
    if saved.logged_as or not RUN_ID.fullmatch(run_id):
        run_id = f"{moment:%Y%m%dT%H%M%SZ}-{digest_json([saved.report, original_id])[-8:]}"
    stated = {"result_summary": {}, **transcript.manifest}
    if manifest.status in _UNFINISHED:
        reason = manifest.result_summary.get("skip_reason") or manifest.result_summary.get("reason")
        stated["status"], stated["result_summary"]["skip_reason"] = manifest.status, reason
    imported = Imported(
        source=shareable_path(saved.file),
        original_run_id=original_id,
        # Both are of the report as it was, before any redaction.
        report_digest=digest_json(saved.report),
        result_digest=digest_json(saved.report.get("results")),
        provenance=transcript.provenance,
        manifest=stated,
        artifacts=saved.artifacts()._asdict(),
    )
    header = attrs.evolve(transcript.header, imported=imported)
    workspace = place_for(run_id)
    redactor = Journal(workspace, OPERATIONS).redactor
    with closing(RunWriter(workspace.log, redactor, views=VIEWS, as_of=(run_id, moment))) as writer:
        writer.start(header.kind, to_stored(header), writer.put_inputs(transcript.blobs))
        for event in transcript.events:
            event.append_to(writer)
        writer.finish("completed")
    return workspace, run_id


def import_runs(
    runs: Iterable[StoredRun], workspace: Workspace, command: Sequence[str]
) -> list[ImportedRun]:
    """Copy the runs that a workspace lacks. If one of them clashes, none is copied."""
    imported: list[ImportedRun] = []
    new: list[StoredRun] = []
    new_by_name: dict[str, list[StoredRun]] = defaultdict(list)
    with LogReader(workspace.log) if log_exists(workspace.log) else nullcontext() as log:
        for run in runs:
            names = _identity_keys(run)
            others = [other for name in names for other in new_by_name[name]]
            known = _duplicate_id(
                run, [*others, *_possible_duplicates(run, log)] if log else others
            )
            imported.append(ImportedRun(known or run.run_id, known is None))
            if known is None:
                new.append(run)
                for name in names:
                    new_by_name[name].append(run)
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


def duplicate_in(log: LogReader | None, run: StoredRun) -> str | None:
    """Return the id under which a log has this run already. Raise if the id is another's."""
    return _duplicate_id(run, list(_possible_duplicates(run, log))) if log else None


def _identity_keys(run: StoredRun) -> list[str]:
    """Return the keys that could identify a duplicate: the run id and any report digest."""
    imported = header_of(run, RunHeader).imported
    return [run.run_id, imported.report_digest] if imported else [run.run_id]


def _possible_duplicates(run: StoredRun, log: LogReader) -> Iterator[StoredRun]:
    if log.has_run(run.run_id):
        yield log.run(run.run_id)
    if imported := header_of(run, RunHeader).imported:
        yield from map(log.run, log.runs_with(REPORT_DIGEST, imported.report_digest))


def _duplicate_id(run: StoredRun, others: Sequence[StoredRun]) -> str | None:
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


def _is_same_report(run: StoredRun, other: StoredRun) -> bool:
    """Tell whether two runs import the same report, and have no conflicting original ids."""
    ours, theirs = (header_of(side, RunHeader).imported for side in (run, other))
    if not ours or not theirs or ours.report_digest != theirs.report_digest:
        return False
    return len({ours.original_run_id, theirs.original_run_id} - {None}) < 2


def _parse_time(text: str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text) if text else _UNKNOWN_TIME
        if moment.year < _UNKNOWN_TIME.year:
            raise ValueError
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise WorldForgeError(f"created_at must be a date and time, not {text!r}") from None
