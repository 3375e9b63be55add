"""One stored event, and the frozen encoding that its hash is taken over."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from event_store.blobs import digest_of
from event_store.errors import BrokenChainError

RUN_STARTED = "run.started"
RUN_FINISHED = "run.finished"
RUN_COPIED = "run.copied"
RUN_DELETED = "run.deleted"


class Row(NamedTuple):
    """The columns of table `events`, in the order in which they are hashed."""

    run_id: str
    kind: str
    provider: str | None
    operation: str | None
    scenario: str | None
    episode: int | None
    phase: str | None
    seq: int
    created_at: str
    duration_ms: float | None
    payload: str
    hash: str

    def data(self) -> dict[str, Any]:
        """Return the parsed payload."""
        payload: dict[str, Any] = orjson.loads(self.payload)
        return payload

    def blobs(self) -> dict[str, str]:
        """Return the digests of the event's documents that are stored as blobs, by name."""
        digests: dict[str, str] = self.data().get("blobs", {})
        return digests

    def inline_documents(self) -> dict[str, bytes]:
        """Return the documents that are embedded in the payload, by name."""
        return {name: orjson.dumps(value) for name, value in self.data().get("inline", {}).items()}

    def digests(self) -> dict[str, str]:
        """Return the digests of all the event's documents, inline or not, by name."""
        inline = self.inline_documents().items()
        return self.blobs() | {name: digest_of(document) for name, document in inline}

    def is_redacted(self, name: str) -> bool:
        """Tell whether redaction changed one of the event's documents."""
        return name in self.data().get("redacted", ())


COLUMNS = ", ".join(Row._fields)

_tag_integer = struct.Struct(">cq").pack
_tag_real = struct.Struct(">cd").pack
_tag_two_integers = struct.Struct(">cqcq").pack
_tag_real_and_integer = struct.Struct(">cdcq").pack
_BEFORE_A_HASH = _tag_integer(b"T", 64)


def _encode(value: object) -> bytes:
    if type(value) is str:
        text = value.encode()
        return _tag_integer(b"T", len(text)) + text
    if value is None:
        return b"N"
    if type(value) is int:
        return _tag_integer(b"I", value)
    if type(value) is float:
        return _tag_real(b"R", value)
    # No writer stores any other type, so this can only ever produce a mismatch.
    return b"?"


@lru_cache(maxsize=256, typed=True)
def encode_labels(*labels: object) -> bytes:
    return b"".join(map(_encode, labels))


def event_hash(previous_hash: str | None, columns: Sequence[Any]) -> str:
    """Hash an event's first eleven columns onto its predecessor (`None` for a run's first)."""
    return chained_hash(previous_hash, encode_labels(*columns[:7]), *columns[7:11])


def chained_hash(
    previous_hash: str | None,
    labels: bytes,
    seq: Any,
    created_at: Any,
    duration_ms: Any,
    payload: Any,
) -> str:
    is_usual = type(duration_ms) is float and type(created_at) is str is type(payload)
    if is_usual and type(seq) is int and previous_hash is not None:
        # What `_encode` gives for each value, in fewer steps: a run can have millions of these.
        stamp, text = created_at.encode(), payload.encode()
        parts = (
            _BEFORE_A_HASH,
            previous_hash.encode(),
            labels,
            _tag_two_integers(b"I", seq, b"T", len(stamp)),
            stamp,
            _tag_real_and_integer(b"R", duration_ms, b"T", len(text)),
            text,
        )
        return sha256(b"".join(parts)).hexdigest()
    rest = map(_encode, (seq, created_at, duration_ms, payload))
    return sha256(b"".join((_encode(previous_hash), labels, *rest))).hexdigest()


def checked_chain(run_id: str, rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Yield a run's rows, and raise `BrokenChainError` at the first that breaks the chain."""
    previous, encoded = None, b""
    labels: Sequence[Any] = ()
    for seq, columns in enumerate(rows, 1):
        # Consecutive rows mostly share their labels. Compare types too: 1.0 == 1, but they hash
        # differently.
        if columns[:7] != labels or type(columns[5]) is not type(labels[5]):
            labels = columns[:7]
            encoded = encode_labels(*labels)
        if columns[7] != seq or columns[0] != run_id:
            raise BrokenChainError(run_id, seq, "the event is missing")
        previous = chained_hash(previous, encoded, seq, columns[8], columns[9], columns[10])
        if type(columns[7]) is not int or previous != columns[11]:
            raise BrokenChainError(run_id, seq, f"the {columns[1]} event does not match its hash")
        yield columns
