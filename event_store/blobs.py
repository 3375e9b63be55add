"""Content-addressed blobs: the rows that hold documents, and the arrays and bytes in them."""

import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256

from isal import isal_zlib

# SQLite's limit for a row is 10**9 bytes, and the other columns need some.
LARGEST_BLOB = 999_999_000

_SMALLEST_COMPRESSED = 256
_PART = re.compile(
    rb'\{"\$(?:bytes":|(?P<array>array)":\{[^{}]*"data":)"(?P<digest>sha256:[0-9a-f]{64})"\}'
)

_ARRAY = re.compile(rb'\{"\$array":\{"dtype":"([^"]*)","shape":\[([\d,]*)\],"data":"([^"]*)"')

BlobRow = tuple[str, int, str, bytes]
Content = bytes | memoryview
# Stores a blob and returns its digest. The caller may reuse the buffer afterwards.
BlobSink = Callable[[Content], str]


class TooLargeError(ValueError):
    """A value is too large for a row. The log is undamaged and accepts further events."""

    def __str__(self) -> str:
        return (
            f"a value of {self.args[0]:,} bytes cannot be logged: the limit for one array, byte "
            f"string or document is {LARGEST_BLOB:,} bytes, as SQLite's for a row is 1,000,000,000"
        )


class DamagedBlobError(Exception):
    """A blob is missing or does not match its digest."""

    def __init__(self, digest: str, *, is_missing: bool) -> None:
        fault = "is missing" if is_missing else "does not match its digest"
        super().__init__(f"blob {digest} {fault}")
        self.digest = digest
        self.is_missing = is_missing


def digest_of(content: Content) -> str:
    return f"sha256:{sha256(content).hexdigest()}"


def check_size(size: int) -> None:
    if size > LARGEST_BLOB:
        raise TooLargeError(size)


def blob_row(digest: str, content: Content) -> BlobRow:
    """Return a row for table `blobs`, compressed if that saves space."""
    # isal writes zlib's format, several times faster than zlib does.
    packed = isal_zlib.compress(content, 1) if len(content) >= _SMALLEST_COMPRESSED else content
    if len(packed) < len(content):
        return digest, len(content), "zlib", bytes(packed)
    return digest, len(content), "none", bytes(content)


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


def parts_of(document: bytes) -> Iterator[tuple[str, bool]]:
    """Yield the digest of each blob that a document refers to, and whether it is an array."""
    for marker in _PART.finditer(document):
        yield marker["digest"].decode(), marker["array"] is not None


def frames_in(document: bytes) -> Iterator[str]:
    """Yield the digest of each array in a document that is an image, or a stack of them."""
    for dtype, shape, digest in _ARRAY.findall(document):
        sides = [int(side) for side in shape.split(b",") if side][-3:]
        is_bytes = dtype == b"|u1" and sum(side >= 8 for side in sides) >= 2
        has_channels = len(sides) == 3 and {1, 3} & {sides[0], sides[-1]}
        if is_bytes or (has_channels and sum(side >= 48 for side in sides) == 2):
            yield digest.decode()
