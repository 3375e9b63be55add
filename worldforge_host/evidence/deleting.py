"""Chooses the runs that `wf runs delete` may remove, records them, and removes them."""

import re
import shutil
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from event_store import BrokenChainError, LogReader, StoredRun, is_alive, remove_runs
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.ids import RUN_ID
from worldforge_host.core.workspace import Workspace
from worldforge_host.kinds import headline_in, manifest_of
from worldforge_host.log.events import RunCopied, RunDeleted
from worldforge_host.log.headers import DeletionHeader, ImportHeader, RunHeader
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import attempts_of, check_run, find_run, headers_in, runs_named
from worldforge_host.providers.operations import OPERATIONS

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class RunSelection(NamedTuple):
    """The `runs`, or without any all of them, that have the labels and the age."""

    runs: Sequence[str]
    labels: Labels
    older_than: str | None


class Deletion(NamedTuple):
    """`staying` says why each selected run that is not `going` stays.

    `without_frames` are the runs that need no frames afterwards, by this or an earlier deletion.
    """

    going: list[RunDeleted]
    staying: dict[str, str]
    without_frames: list[str]


def plan_deletion(workspace: Workspace, selection: RunSelection, *, frames_only: bool) -> Deletion:
    if not (selection.runs or any(selection.labels) or selection.older_than):
        raise WorldForgeError("say which runs: by id or name, --name, --tag or --older-than")
    with LogReader(workspace.log) as log:
        log.check_run_ids()
        headers = headers_in(log)
        chosen = list(_selected(log, headers, selection))
        if frames_only:  # The calls of a resumed or merged run lie in earlier ones.
            chosen = list({one.run_id: one for run in chosen for one in attempts_of(run)}.values())
        staying = dict(_kept(log, chosen, headers, frames_only=frames_only))
        going = [
            _record(run, headers[run.run_id], frames_only=frames_only)
            for run in chosen
            if run.run_id not in staying
        ]
        earlier = [
            run_id for run_id, note in log.deletion_notes().items() if note.get("frames_only")
        ]
    return Deletion(going, staying, earlier + [one.run_id for one in going])


def delete(workspace: Workspace, deletion: Deletion, invocation: Invocation) -> None:
    """The record comes first. So a kill leaves each run whole, or else recorded as deleted."""
    with Journal(workspace, OPERATIONS).run(DeletionHeader(), invocation) as writer:
        for record in deletion.going:
            record.append_to(writer)
    gone = [record.run_id for record in deletion.going if not record.frames_only]
    for run_id in filter(RUN_ID.fullmatch, gone):
        shutil.rmtree(workspace.run_directory(run_id), ignore_errors=True)
        workspace.benchmark_report(run_id).unlink(missing_ok=True)
    remove_runs(workspace.log, gone, deletion.without_frames)


def _selected(
    log: LogReader, headers: dict[str, RunHeader], selection: RunSelection
) -> Iterator[StoredRun]:
    limit = _moment_before(selection.older_than) if selection.older_than else "9999"
    named = [
        one for name in selection.runs for one in runs_named(log, name) or [find_run(log, name)]
    ]
    for run_id in dict.fromkeys(named or headers):
        run, header = log.run(run_id), headers[run_id]
        if selection.labels.matches(header.name, header.tags) and run.start.created_at < limit:
            yield run


def _moment_before(age: str) -> str:
    if not (found := re.fullmatch(r"\s*([0-9]{1,4}(?:\.[0-9]+)?)\s*([mhdw])\s*", age)):
        checks.refuse("--older-than", "a number and m, h, d or w, such as 30d", age)
    moment = datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: float(found[1])})
    return f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z"


def _kept(
    log: LogReader, chosen: Sequence[StoredRun], headers: dict[str, RunHeader], *, frames_only: bool
) -> Iterator[tuple[str, str]]:
    going = {run.run_id for run in chosen}
    needs = {run_id: [one.run_id for one in header.citations] for run_id, header in headers.items()}
    for run in chosen:
        if run.start.operation == DeletionHeader.kind:
            going.remove(run.run_id)
            yield run.run_id, "it is the record of a deletion"
        elif not run.finish and is_alive(log.path, run.run_id):
            going.remove(run.run_id)
            yield run.run_id, "it is still running"
        elif run.start.operation == ImportHeader.kind:  # A copy needs the note of how it came.
            for copy in RunCopied.all_in(run):
                needs.get(copy.run_id, []).append(run.run_id)

    waiting = [] if frames_only else [run_id for run_id in headers if run_id not in going]
    while waiting:
        citer = waiting.pop()
        for cited in going.intersection(needs[citer]):
            going.remove(cited)
            waiting.append(cited)
            yield cited, f"run {citer} cites it"


def _record(run: StoredRun, header: RunHeader, *, frames_only: bool) -> RunDeleted:
    try:
        check_run(run)
        manifest, previous = manifest_of(run), run.start.data().get("previous_run")
    except BrokenChainError:
        manifest, previous = {"status": "broken"}, None
    return RunDeleted(
        run_id=run.run_id,
        log_head=run.head.hash,
        name=header.name,
        tags=header.tags,
        status=manifest["status"],
        headline=headline_in(manifest),
        start_hash=run.start.hash,
        previous_run=None if run.copy_note else previous,
        built_on=header.built_on,
        frames_only=frames_only,
    )
