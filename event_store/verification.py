"""Verifies a run in full: its chain, every blob that it refers to, and its predecessor."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from event_store.blobs import DamagedBlobError, parts_of, read_blob
from event_store.errors import BrokenChainError, OmittedBlobError, UnknownRunError
from event_store.reader import LogReader
from event_store.rows import COLUMNS, RUN_DELETED, Row, event_hash
from event_store.stored_run import IS_NO_CALL, StoredRun

_MOST_RECENT = 4096
_BITMAP_BITS = 1024
# Each event that holds a result, after the hash that it was chained to. An episode's start holds
# none, but it gives away the removal of the outcome before it.
_RESULT_EVENTS = f"""
    SELECT (SELECT hash FROM events WHERE run_id = own.run_id AND seq = own.seq - 1) AS previous,
        {COLUMNS}
    FROM events AS own
    WHERE {IS_NO_CALL}
        AND kind NOT IN ('run.started', 'episode.steps', 'provider.note', 'provider.replayed')
        AND (kind <> 'scenario.started' OR previous IS NULL)"""


class RunCheck(NamedTuple):
    """The counts and the head hash of a verified run."""

    event_count: int
    blob_count: int
    omitted_blob_count: int
    head: str


class Blob(NamedTuple):
    """A blob of a run. `content` is `None` if the run was copied here without it."""

    digest: str
    content: bytes | None
    is_array: bool = False


def verify_run(log: LogReader, run_id: str) -> RunCheck:
    """Check a run, raising `BrokenChainError` for its first bad event."""
    run = log.run(run_id)
    try:
        run.check_chain()
    except BrokenChainError:
        # A damaged blob of an earlier event is the first fault.
        for _ in _blobs_of_events(run, map(Row._make, run.verified_events())):
            pass
        raise
    _check_predecessors(log, run)
    omitted = Counter(blob.content is None for blob in blobs_of(run))
    return RunCheck(run.head.seq, omitted[False], omitted[True], run.head.hash)


def blobs_of(run: StoredRun) -> Iterator[Blob]:
    """Yield each document that a run refers to and each of their parts, once, checked."""
    return _blobs_of_events(run, run.events())


def edited_runs(log: LogReader) -> set[str]:
    """Return the runs in which a result was edited or removed, without reading calls or headers."""
    rows = log.connection.execute(_RESULT_EVENTS)
    return {row[1] for row in rows if event_hash(row[0], row[1:]) != row[-1]}


def blob_faults(log: LogReader) -> Iterator[str]:
    """Check every row of table `blobs`, whether a run refers to it or not."""
    for digest, compression in log.connection.execute("SELECT digest, compression FROM blobs"):
        if compression not in ("none", "zlib"):
            yield f"blob {digest} has the unknown compression {compression!r}"
        try:
            read_blob(log.connection, digest)
        except DamagedBlobError as damage:
            yield str(damage)


def _blobs_of_events(run: StoredRun, events: Iterable[Row]) -> Iterator[Blob]:
    documents, parts = _SeenBlobs(run), _SeenBlobs(run)
    for event in events:
        for digest in filter(documents.is_new, _digests_in(event)):
            yield (document := Blob(digest, _content(run, event, digest)))
            for part, is_array in parts_of(document.content or b""):
                if parts.is_new(part):
                    yield Blob(part, _content(run, event, part), is_array)


class _SeenBlobs:
    """A set of blobs that uses one bit for each rowid, since a long run has millions."""

    def __init__(self, run: StoredRun) -> None:
        self._connection = run.log.connection
        self._recent: set[str] = set()
        self._missing: set[str] = set()
        self._bitmaps: defaultdict[int, int] = defaultdict(int)

    def is_new(self, digest: str) -> bool:
        if digest in self._recent or digest in self._missing:
            return False
        if len(self._recent) >= _MOST_RECENT:
            self._recent.clear()
        self._recent.add(digest)
        # If a corrupt index mapped two digests to one row, the second would go unchecked.
        query = """
            SELECT blob.rowid FROM blobs AS entry CROSS JOIN blobs AS blob NOT INDEXED
            ON blob.rowid = entry.rowid AND +blob.digest = +entry.digest WHERE entry.digest = ?"""
        for (rowid,) in self._connection.execute(query, (digest,)):
            bitmap, bit = divmod(rowid, _BITMAP_BITS)
            before = self._bitmaps[bitmap]
            self._bitmaps[bitmap] = before | 1 << bit
            return not before >> bit & 1
        self._missing.add(digest)
        return True


def _digests_in(event: Row) -> Iterable[str]:
    digests = event.blobs()
    if not isinstance(digests, dict) or not all(type(each) is str for each in digests.values()):
        raise BrokenChainError(
            event.run_id, event.seq, "its blobs are not a mapping of names to digests"
        )
    return digests.values()


def _content(run: StoredRun, event: Row, digest: str) -> bytes | None:
    try:
        return run.blob(event, digest)
    except OmittedBlobError:
        return None


def removed_runs(log: LogReader) -> dict[str, str]:
    """Return each run that is gone without a record, and which run gives that away."""
    citing = list(log.payloads_of(RUN_DELETED))
    for run_id in log.run_ids():
        with suppress(BrokenChainError):
            (run := log.run(run_id)).check_start()
            citing.append((run, {"previous_run": run.start.data().get("previous_run")}))
    return {
        str(previous.get("run_id")): run.run_id
        for run, payload in citing
        if isinstance(previous := payload.get("previous_run"), dict)
        and run.copy_note is None
        and _fault_of(log, previous)
    }


def _check_predecessors(log: LogReader, run: StoredRun) -> None:
    """Raise if the run before this one is gone without a record, or one before a deleted run."""
    # The predecessor of a copied run is in the log that it came from.
    if run.copy_note is None:
        for event in (run.start, *run.events_of(RUN_DELETED)):
            if reason := _fault_of(log, event.data().get("previous_run")):
                raise BrokenChainError(run.run_id, event.seq, reason)


def _fault_of(log: LogReader, previous: object) -> str | None:
    match previous:
        case None:
            return None
        case {"run_id": str(run_id), "hash": cited}:
            note = log.deletion_notes().get(run_id, {})
            if note.get("start_hash") == cited and not note.get("frames_only"):
                return None
            try:
                is_same = log.run(run_id).start.hash == cited
            except UnknownRunError:
                return f"the run before it, {run_id}, was removed"
            except BrokenChainError:
                return None  # That run's own check names the damage.
            return None if is_same else f"the run before it, {run_id}, was rewritten"
    return "its previous_run cites no run"
