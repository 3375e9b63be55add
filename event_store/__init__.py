"""An append-only, hash-chained event log in one SQLite file.

The store knows events, runs and blobs. It does not know what a provider, a world or a suite is.
The file format is specified in docs/reference/log-format.md and is a stable contract; this
package is the host's own machinery and is not.
"""

from event_store.blobs import TooLargeError, digest_of, parts_of
from event_store.buffer import Batch, EventBuffer
from event_store.copying import copy_run
from event_store.database import log_exists
from event_store.decoding import NotRestorableError
from event_store.deleting import compact, remove_runs
from event_store.encoding import is_small_array
from event_store.errors import (
    BrokenChainError,
    DamagedLogError,
    LogChangedError,
    LogError,
    OmittedBlobError,
    RunIsAliveError,
    UnknownRunError,
    UnreadableLogError,
)
from event_store.host_paths import HOST_PATH
from event_store.liveness import claimed, is_alive, is_any_alive
from event_store.packing import BlobPacker, BlobRef
from event_store.reader import LogReader, reader_if_exists
from event_store.redaction import Redactor
from event_store.rows import RUN_COPIED, RUN_DELETED, RUN_FINISHED, RUN_STARTED, Row
from event_store.secret_names import names_a_secret
from event_store.secret_patterns import REDACTED
from event_store.stored_run import StoredRun
from event_store.verification import (
    Blob,
    blob_faults,
    blobs_of,
    edited_runs,
    removed_runs,
    verify_run,
)
from event_store.writer import RunWriter

__all__ = [
    "HOST_PATH",
    "REDACTED",
    "RUN_COPIED",
    "RUN_DELETED",
    "RUN_FINISHED",
    "RUN_STARTED",
    "Batch",
    "Blob",
    "BlobPacker",
    "BlobRef",
    "BrokenChainError",
    "DamagedLogError",
    "EventBuffer",
    "LogChangedError",
    "LogError",
    "LogReader",
    "NotRestorableError",
    "OmittedBlobError",
    "Redactor",
    "Row",
    "RunIsAliveError",
    "RunWriter",
    "StoredRun",
    "TooLargeError",
    "UnknownRunError",
    "UnreadableLogError",
    "blob_faults",
    "blobs_of",
    "claimed",
    "compact",
    "copy_run",
    "digest_of",
    "edited_runs",
    "is_alive",
    "is_any_alive",
    "is_small_array",
    "log_exists",
    "names_a_secret",
    "parts_of",
    "reader_if_exists",
    "remove_runs",
    "removed_runs",
    "verify_run",
]
