"""An append-only, hash-chained event log in one SQLite file.

The store knows events, runs and blobs. It does not know what a provider, a world or a suite is.
The file format is specified in docs/log-format.md and is a stable contract; this package is the
host's own machinery and is not.
"""

from event_store.blobs import BlobRef
from event_store.copying import copy_run
from event_store.errors import (
    BrokenChainError,
    LogError,
    OmittedBlobError,
    UnknownRunError,
    UnreadableLogError,
)
from event_store.event import ProviderEvent
from event_store.reader import LogReader, StoredRun
from event_store.redaction import Redactor
from event_store.rows import RUN_COPIED, RUN_FINISHED, RUN_STARTED, Row
from event_store.verification import Blob, RunCheck, blobs_of, verify_run
from event_store.writer import RunWriter

__all__ = [
    "RUN_COPIED",
    "RUN_FINISHED",
    "RUN_STARTED",
    "Blob",
    "BlobRef",
    "BrokenChainError",
    "LogError",
    "LogReader",
    "OmittedBlobError",
    "ProviderEvent",
    "Redactor",
    "Row",
    "RunCheck",
    "RunWriter",
    "StoredRun",
    "UnknownRunError",
    "UnreadableLogError",
    "blobs_of",
    "copy_run",
    "verify_run",
]
