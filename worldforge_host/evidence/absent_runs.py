"""The runs that a bundle's receiver should know of, though the bundle lacks them."""

from collections.abc import Iterator, Sequence

from event_store import BrokenChainError, LogReader, StoredRun, check_predecessors
from worldforge_host.core.json_values import JSONDict
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.kinds import headline_in, manifest_of
from worldforge_host.log.deletions import deleted_runs
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import header_of, runs_named

REMOVED = "removed from the log without a record"


def cited_and_absent(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Say how the events refer to each run that is not among them. Anyone can check this."""
    found = {run_id: why for run in runs for run_id, why in _cited_by(run)}
    present = {run.run_id for run in runs}
    return {run_id: found[run_id] for run_id in sorted(found) if run_id not in present}


def absent_runs(sources: Sequence[FoundRun], runs: Sequence[StoredRun]) -> list[JSONDict]:
    """Add the other tries under the same names, and what the sender's log says of each run."""
    found, states = cited_and_absent(runs), dict[str, str]()
    present = {run.run_id for run in runs}
    names = {name for run in runs if (name := header_of(run, RunHeader).name)}
    for log in {source.log for source in sources if source.workspace}:
        deleted = deleted_runs(log)
        tries = [(run_id, name) for name in names for run_id in runs_named(log, name)]
        tries += [(one.run_id, str(one.name)) for one in deleted.values() if one.name in names]
        found |= {
            run_id: f"another run named {name}" for run_id, name in tries if run_id not in present
        }
        states |= {run_id: _state(log, run_id) for run_id in found if log.has_run(run_id)}
        states |= {
            run_id: f"deleted: {one.headline or one.status}" for run_id, one in deleted.items()
        }
        for run in (run for run in runs if run.log is log):
            try:
                check_predecessors(log, run)
            except BrokenChainError as broken:
                before = (
                    run.start.data()["previous_run"]["run_id"] if broken.seq == 1 else run.run_id
                )
                found.setdefault(before, broken.reason)
                states[before] = REMOVED
    return [
        {"run_id": run_id, "why": found[run_id], "state": states.get(run_id, "in another log")}
        for run_id in sorted(found)
    ]


def _cited_by(run: StoredRun) -> Iterator[tuple[str, str]]:
    header = header_of(run, RunHeader)
    if previous := run.start.data().get("previous_run"):
        yield str(previous.get("run_id")), f"it came just before run {run.run_id}"
    for run_id in filter(None, [header.rerun_of, *(cited.run_id for cited in header.citations)]):
        yield run_id, f"run {run.run_id} rests on it"


def _state(log: LogReader, run_id: str) -> str:
    try:
        manifest = manifest_of(log.run(run_id))
    except BrokenChainError:
        return "broken"
    return ", ".join(filter(None, (manifest["kind"], manifest["status"], headline_in(manifest))))
