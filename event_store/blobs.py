"""Content-addressed blobs: a JSON document, with arrays and bytes stored raw beside it.

What JSON cannot hold is written as a one-key marker object (`$bytes`, `$array`, `$float`,
`$opaque`, `$unrecorded`). A key of the caller's that starts with `$` gets one more.
"""

import math
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from event_store.redaction import Redactor, numbers_alone

_SMALLEST_COMPRESSED = 256
_SMALLEST_LEFT_OUT = 1024
_MOST_REMEMBERED = 4096
_LARGEST_PARSED_BACK = 16_384
_AS_THEY_ARE = frozenset({str, bool, type(None)})
_ONLY_PLAIN_JSON = (
    orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
    | orjson.OPT_PASSTHROUGH_SUBCLASS
)

_PART = re.compile(
    rb'\{"\$(?:bytes":|(?P<array>array)":\{[^{}]*"data":)"(?P<digest>sha256:[0-9a-f]{64})"\}'
)

BlobRow = tuple[str, int, str, bytes]


class BlobRef(NamedTuple):
    digest: str
    redacted: bool


class DamagedBlobError(Exception):
    """A blob is missing or does not match its digest."""

    def __init__(self, digest: str, *, is_missing: bool) -> None:
        fault = "is missing" if is_missing else "does not match its digest"
        super().__init__(f"blob {digest} {fault}")
        self.digest = digest
        self.is_missing = is_missing


def digest_of(content: bytes) -> str:
    return f"sha256:{sha256(content).hexdigest()}"


class BlobPacker:
    """Turns values into redacted blob rows, and does so once for each distinct value."""

    def __init__(self, redactor: Redactor, *, keeps_arrays: bool = True) -> None:
        self._redactor = redactor
        self._keeps_arrays = keeps_arrays
        self._packed: dict[bytes, BlobRef] = {}

    def pack(self, value: object, into: dict[str, bytes]) -> BlobRef:
        """Add the blobs that `value` needs to `into`, by digest, and return the document's."""
        outline = _outline(value)
        # orjson spells NaN as null, so a null does not identify its value.
        fingerprint = outline and b"null" not in outline and sha256(outline).digest()
        if fingerprint and (known := self._packed.get(fingerprint)):
            return known
        document = _Document(self._redactor, into, self._keeps_arrays)
        if outline and _is_whole_json(outline, value) and self._redactor.is_harmless(outline):
            reference = BlobRef(document.add(outline), redacted=False)
        else:
            marked = document.mark(value)
            cleaned = self._redactor.value(marked)
            redacted = document.redacted_bytes or cleaned != marked
            reference = BlobRef(document.add(orjson.dumps(cleaned)), redacted)
        if fingerprint:
            if len(self._packed) >= _MOST_REMEMBERED:
                self._packed.clear()
            self._packed[fingerprint] = reference
        return reference


def _outline(value: object) -> bytes | None:
    """Spell a value of plain JSON and bytes at C speed, with digests for the bytes, or give up."""
    try:
        return orjson.dumps(value, default=_outline_bytes, option=_ONLY_PLAIN_JSON)
    except TypeError:
        return None


def _is_whole_json(outline: bytes, value: object) -> bool:
    """Tell whether a small value needs no marker, so that its outline is its document."""
    if len(outline) > _LARGEST_PARSED_BACK or b"<" in outline or b'"$' in outline:
        return False
    return bool(orjson.loads(outline) == value)


def _outline_bytes(value: object) -> orjson.Fragment:
    if type(value) is not bytes:
        raise TypeError
    return orjson.Fragment(f"<{sha256(value).hexdigest()}>")


class _Document:
    """One value on its way to JSON."""

    def __init__(self, redactor: Redactor, blobs: dict[str, bytes], keeps_arrays: bool) -> None:
        self._keeps_arrays = keeps_arrays
        self._redactor = redactor
        self._blobs = blobs
        self.redacted_bytes = False

    def add(self, content: bytes) -> str:
        digest = digest_of(content)
        self._blobs[digest] = content
        return digest

    def mark(self, value: Any) -> Any:
        if type(value) in _AS_THEY_ARE or isinstance(value, str):
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else _marker("float", repr(float(value)))
        if isinstance(value, int) and -(2**63) <= value < 2**64:
            return int(value)
        if isinstance(value, list | tuple):
            numbers = numbers_alone(value)
            return orjson.Fragment(numbers) if numbers else [self.mark(item) for item in value]
        if isinstance(value, dict | Mapping) and all(isinstance(key, str) for key in value):
            return {
                f"${key}" if key.startswith("$") else key: self.mark(item)
                for key, item in value.items()
            }
        if isinstance(value, bytes | bytearray):
            return _marker("bytes", self.add(self._clean_bytes(bytes(value))))
        if hasattr(value, "__array__"):
            # A tensor that numpy cannot hold (bfloat16, sparse) is recorded as opaque.
            with suppress(TypeError, ValueError, RuntimeError):
                return self._mark_array(value)
        return _marker("opaque", type(value).__qualname__)

    def _mark_array(self, value: Any) -> Any:
        import numpy as np

        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        if array.dtype.kind not in "biufc" or (array.ndim == 0 and array.dtype.char not in "gGFD"):
            return self.mark(array.tolist())
        about = {"dtype": array.dtype.str, "shape": array.shape}
        if self._keeps_arrays or array.nbytes < _SMALLEST_LEFT_OUT:
            return _marker("array", about | {"data": self.add(array.tobytes())})
        return _marker("unrecorded", about | {"digest": digest_of(array.tobytes())})

    def _clean_bytes(self, content: bytes) -> bytes:
        try:
            cleaned = self._redactor.text(content.decode()).encode()
        except UnicodeDecodeError:
            return content
        self.redacted_bytes |= cleaned != content
        return cleaned


def _marker(name: str, content: object) -> orjson.Fragment:
    """Spell a marker at once, so that redaction cannot change a digest in it."""
    return orjson.Fragment(orjson.dumps({f"${name}": content}))


def blob_rows(blobs: Mapping[str, bytes]) -> Iterator[BlobRow]:
    """Yield rows for table `blobs`, compressed where that saves space."""
    for digest, content in blobs.items():
        packed = zlib.compress(content, 1) if len(content) >= _SMALLEST_COMPRESSED else content
        if len(packed) < len(content):
            yield digest, len(content), "zlib", packed
        else:
            yield digest, len(content), "none", content


def read_blob(connection: sqlite3.Connection, digest: str) -> bytes:
    """Return a blob's bytes, checked against its digest."""
    row = connection.execute(
        "SELECT size, compression, CAST(data AS BLOB) FROM blobs WHERE digest = ?", (digest,)
    ).fetchone()
    if row is None:
        raise DamagedBlobError(digest, is_missing=True)
    size, compression, data = row
    with suppress(zlib.error):
        content: bytes = zlib.decompress(data) if compression == "zlib" else data
        if len(content) == size and digest_of(content) == digest:
            return content
    raise DamagedBlobError(digest, is_missing=False)


def is_whole(document: bytes) -> bool:
    """Tell whether a document holds all of the value that it was made from."""
    return b'{"$opaque":' not in document and b'{"$unrecorded":' not in document


def parts_of(document: bytes) -> Iterator[tuple[str, bool]]:
    """Yield the digest of each blob that a document refers to, and whether it is an array."""
    for marker in _PART.finditer(document):
        yield marker["digest"].decode(), marker["array"] is not None


def read_document(connection: sqlite3.Connection, digest: str) -> Any:
    """Return the value that a document was made from, checking every blob that it needs."""

    def restore(value: Any) -> Any:
        match value:
            case list():
                return [restore(item) for item in value]
            case {"$bytes": part}:
                return read_blob(connection, part)
            case {"$float": spelling}:
                return float(spelling)
            case {"$array": {"dtype": dtype, "shape": shape, "data": part}}:
                import numpy as np

                return np.frombuffer(read_blob(connection, part), dtype).reshape(shape)
            case {"$opaque": _} | {"$unrecorded": _}:
                return value
            case dict():
                return {key.removeprefix("$"): restore(item) for key, item in value.items()}
        return value

    content = read_blob(connection, digest)
    return restore(orjson.loads(content)) if b'"$' in content else orjson.loads(content)
