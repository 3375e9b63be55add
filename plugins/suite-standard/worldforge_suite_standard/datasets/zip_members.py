"""Reading any part of a file within a zip archive, in constant memory.

`zipfile` goes back to the start of a compressed member for each step backwards, and checks no
checksum of a member that is read in parts.
"""

import bisect
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

_BLOCK = 1 << 16
# Each keeps the state of a decompressor, which is about 40 kB.
_MOST_BOOKMARKS = 16


class _Inflater:
    """A place in a compressed member. `position` counts the bytes that came out before it."""

    def __init__(self, offset: int, position: int = 0, state: Any = None) -> None:
        self._offset, self.position = offset, position
        self._state = state or zlib.decompressobj(-zlib.MAX_WBITS)

    def copy(self) -> "_Inflater":
        return _Inflater(self._offset, self.position, self._state.copy())

    def read(self, file: BinaryIO, most: int) -> bytes:
        """Return one byte at least, and `most` at most."""
        while True:
            file.seek(self._offset)
            packed = file.read(min(most, _BLOCK // 4) + 64)
            unpacked: bytes = self._state.decompress(packed, most)
            self._offset += len(packed) - len(self._state.unconsumed_tail)
            self.position += len(unpacked)
            if unpacked:
                return unpacked
            if self._state.eof or not packed:
                raise EOFError("the compressed data end early")


class ZipMember:
    """One member. Building it reads it once, to check its checksum and to place bookmarks."""

    def __init__(self, archive: Path, info: zipfile.ZipInfo) -> None:
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed by another method than NumPy's, which is deflate")
        self._archive = archive
        with archive.open("rb") as file:
            file.seek(info.header_offset)
            name_size, extra_size = struct.unpack("<26xHH", file.read(30))
            self._start = file.tell() + name_size + extra_size
        self._inflater = _Inflater(self._start) if info.compress_type else None
        self._bookmarks: list[_Inflater] = []
        checksum, size = 0, info.file_size
        for position in range(0, size, _BLOCK):
            if self._inflater and position >= len(self._bookmarks) * size / _MOST_BOOKMARKS:
                self._bookmarks.append(self._inflater.copy())
            checksum = zlib.crc32(self.read(position, min(_BLOCK, size - position)), checksum)
        if checksum != info.CRC:
            raise ValueError("its checksum is wrong")

    def read(self, position: int, size: int) -> bytearray:
        """Return exactly `size` bytes from `position` on."""
        with self._archive.open("rb") as file:
            if self._inflater:
                return self._inflate(file, self._inflater, position, size)
            file.seek(self._start + position)
            if len(content := bytearray(file.read(size))) < size:
                raise EOFError("the data end early")
            return content

    def _inflate(self, file: BinaryIO, inflater: _Inflater, position: int, size: int) -> bytearray:
        before = bisect.bisect_right(self._bookmarks, position, key=lambda mark: mark.position)
        if not (bookmark := self._bookmarks[before - 1]).position <= inflater.position <= position:
            inflater = self._inflater = bookmark.copy()
        while inflater.position < position:
            inflater.read(file, min(position - inflater.position, _BLOCK))
        content = bytearray()
        while len(content) < size:
            content += inflater.read(file, size - len(content))
        return content
