"""The full check of a run: its chain, every blob it refers to, and the run it says came before."""

from typing import NamedTuple

from event_store.errors import BrokenChainError, UnknownRunError
from event_store.reader import LogReader, StoredRun


class RunCheck(NamedTuple):
    """What a run that passed the check holds."""

    event_count: int
    blob_count: int
    head: str


def verify_run(log: LogReader, run_id: str) -> RunCheck:
    """Check a run, raising `BrokenChainError` for its first bad event."""
    run = log.run(run_id)
    try:
        run.check_chain()
    except BrokenChainError as broken:
        # A damaged blob of an earlier event is the first fault.
        _check_blobs(run, before_seq=broken.seq)
        raise
    _check_predecessor(log, run)
    return RunCheck(run.head.seq, _check_blobs(run, before_seq=run.head.seq + 1), run.head.hash)


def _check_blobs(run: StoredRun, before_seq: int) -> int:
    checked: set[str] = set()
    for event in run.events("seq < ?", before_seq):
        for name, digest in event.data().get("blobs", {}).items():
            if digest not in checked:
                run.document(event, name)
                checked.add(digest)
    return len(checked)


def _check_predecessor(log: LogReader, run: StoredRun) -> None:
    cited = run.start.data().get("previous_run")
    if cited is None:
        return
    try:
        if log.run(cited["run_id"]).start.hash == cited["hash"]:
            return
        fate = "was rewritten"
    except UnknownRunError:
        fate = "was removed"
    raise BrokenChainError(run.run_id, 1, f"the run before it, {cited['run_id']}, {fate}")
