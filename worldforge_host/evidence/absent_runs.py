"""The runs that a bundle's receiver should know of, though the bundle lacks them."""

from collections.abc import Iterator, Sequence

from event_store import BrokenChainError, LogReader, StoredRun, removed_runs
from worldforge_host.core.json_values import JSONDict
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.kinds import headline_in, manifest_of
from worldforge_host.log.deletions import deleted_runs
from worldforge_host.log.events import RunDeleted
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import header_of, headers_in

REMOVED = "removed from the log without a record"
_BEFORE = "it came just before run {}"


def cited_and_absent(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Say how the events refer to each run that is not among them. Anyone can check this."""
    found = {run_id: why for run in runs for run_id, why in _cited_by(run)}
    present = {run.run_id for run in runs}
    return {run_id: found[run_id] for run_id in sorted(found) if run_id not in present}


def absent_runs(sources: Sequence[FoundRun], runs: Sequence[StoredRun]) -> list[JSONDict]:
    """Add the runs that only the sender's log knows of, and what that log says of each run."""
    found, states = cited_and_absent(runs), dict[str, str]()
    present = {run.run_id for run in runs}
    names = {header_of(run, RunHeader).name for run in runs} - {None}
    for log in {source.log for source in sources if source.workspace}:
        deleted, removed = deleted_runs(log), removed_runs(log)
        others: dict[str, RunHeader | RunDeleted] = {**headers_in(log), **deleted}
        for run_id in others.keys() - present:
            if (name := others[run_id].name) in names:
                found[run_id] = f"it is also named {name}"
            elif judged := present.intersection(others[run_id].built_on):
                found[run_id] = f"it builds on run {min(judged)}"
        found |= {run_id: _BEFORE.format(later) for run_id, later in removed.items()}
        states |= {run_id: _state(log, run_id) for run_id in found.keys() & log.run_ids()}
        states |= {
            run_id: ", ".join(filter(None, ("deleted", one.name, one.status, one.headline)))
            for run_id, one in deleted.items()
        }
        states |= dict.fromkeys(removed, REMOVED)
    return [
        {"run_id": run_id, "why": found[run_id], "state": states.get(run_id, "in another log")}
        for run_id in sorted(found)
    ]


def _cited_by(run: StoredRun) -> Iterator[tuple[str, str]]:
    if previous := run.start.data().get("previous_run"):
        yield str(previous.get("run_id")), _BEFORE.format(run.run_id)
    for run_id in header_of(run, RunHeader).built_on:
        yield run_id, f"run {run.run_id} builds on it"
    for record in RunDeleted.all_in(run):
        if not record.frames_only:
            yield record.run_id, f"run {run.run_id} deleted it"


def _state(log: LogReader, run_id: str) -> str:
    try:
        manifest = manifest_of(log.run(run_id))
    except BrokenChainError:
        return "broken"
    known = (manifest["kind"], manifest.get("name"), manifest["status"], headline_in(manifest))
    return ", ".join(filter(None, known))
