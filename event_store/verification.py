"""The full check of a run: its chain, every blob it refers to, and the run it says came before."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from event_store.blobs import parts_of
from event_store.errors import BrokenChainError, OmittedBlobError, UnknownRunError
from event_store.reader import LogReader, StoredRun
from event_store.rows import Row


class RunCheck(NamedTuple):
    """What a run that passed the check holds."""

    event_count: int
    blob_count: int
    omitted_blob_count: int
    head: str


class Blob(NamedTuple):
    """`content` is `None` if the run was copied here without it."""

    digest: str
    content: bytes | None
    is_array: bool = False


def verify_run(log: LogReader, run_id: str) -> RunCheck:
    """Check a run, raising `BrokenChainError` for its first bad event."""
    run = log.run(run_id)
    try:
        run.check_chain()
    except BrokenChainError as broken:
        # A damaged blob of an earlier event is the first fault.
        for _ in blobs_of(run, last_seq=broken.seq - 1):
            pass
        raise
    _check_predecessor(log, run)
    omitted = Counter(blob.content is None for blob in blobs_of(run))
    return RunCheck(run.head.seq, omitted[False], omitted[True], run.head.hash)


def blobs_of(run: StoredRun, last_seq: int | None = None) -> Iterator[Blob]:
    """Yield each document that a run refers to and each of their parts, once, checked."""
    documents: set[str] = set()
    parts: set[str] = set()
    for event in run.events("seq <= ?", run.head.seq if last_seq is None else last_seq):
        for digest in event.blobs().values():
            if digest in documents:
                continue
            documents.add(digest)
            yield (document := Blob(digest, _content(run, event, digest)))
            for part, is_array in parts_of(document.content or b""):
                if part not in parts:
                    parts.add(part)
                    yield Blob(part, _content(run, event, part), is_array)


def _content(run: StoredRun, event: Row, digest: str) -> bytes | None:
    try:
        return run.blob(event, digest)
    except OmittedBlobError:
        return None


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
    if run.copy_note is None:  # The predecessor of a copied run is in the log that it came from.
        raise BrokenChainError(run.run_id, 1, f"the run before it, {cited['run_id']}, {fate}")
