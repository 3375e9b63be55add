"""The records that deleted runs leave."""

from event_store import LogReader
from worldforge_host.log.converter import from_stored
from worldforge_host.log.events import RunDeleted


def deleted_runs(log: LogReader) -> dict[str, RunDeleted]:
    """Return the record of each run that is gone. One that was imported again is not."""
    notes = log.deletion_notes()
    present = set(log.run_ids()) if notes else set()
    return {
        name: from_stored(note, RunDeleted) for name, note in notes.items() if name not in present
    }


def describe_deleted(record: RunDeleted) -> str:
    known = filter(None, (record.name, record.status, record.headline))
    return f"{', '.join(known)}, head {record.log_head}"
