"""Checks of a whole log, for `wf verify` and `wf query`."""

from collections import deque
from collections.abc import Collection, Iterator

from event_store import BrokenChainError, LogReader, blob_faults, blobs_of
from worldforge_host.log.runs import check_run
from worldforge_host.log.upcast import RELEASED_VIEWS
from worldforge_host.log.views import VIEWS


def definition_faults(log: LogReader) -> list[str]:
    """Return the indexes, triggers and views that differ from the file's format."""
    schema = log.schema
    views = schema.view_faults(VIEWS, RELEASED_VIEWS.get(log.format))
    return list(map(str, (*schema.index_faults(), *schema.trigger_faults(), *views)))


def event_faults(log: LogReader) -> Iterator[str]:
    """Yield the faults that could affect a query: in pages, indexes, chains and citations."""
    yield from (_damaged(log, fault) for fault in log.storage_faults())
    for run_id in log.run_ids():
        try:
            check_run(log.run(run_id))
        except BrokenChainError as broken:
            yield str(broken)


def source_faults(log: LogReader, sources: Collection[str]) -> Iterator[str]:
    """Yield the faults in the blobs and stored views that a query has read."""
    for fault in log.schema.view_faults(VIEWS, RELEASED_VIEWS.get(log.format)):
        if fault.name in sources:
            yield _damaged(log, str(fault))
    if "blobs" not in sources:
        return
    yield from (_damaged(log, fault) for fault in blob_faults(log))
    for run_id in log.run_ids():
        try:
            deque(blobs_of(log.run(run_id)), maxlen=0)
        except BrokenChainError as broken:
            yield str(broken)


def _damaged(log: LogReader, fault: str) -> str:
    return f"the event log {log.path} is damaged: {fault}"
