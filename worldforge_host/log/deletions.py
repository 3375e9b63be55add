"""The records that deleted runs leave."""

from event_store import LogReader
from worldforge_host.log.converter import from_stored
from worldforge_host.log.events import RunDeleted


def deleted_runs(log: LogReader) -> dict[str, RunDeleted]:
    """Return the record of each run that is gone, from this log or from an imported one."""
    records = [from_stored(note, RunDeleted) for _, note in log.payloads_of(RunDeleted.kind)]
    present = set(log.run_ids()) if records else set()
    return {one.run_id: one for one in records if not (one.frames_only or one.run_id in present)}


def describe_deleted(record: RunDeleted) -> str:
    known = filter(None, (record.name, record.status, record.headline))
    return f"{', '.join(known)}, head {record.log_head}"
