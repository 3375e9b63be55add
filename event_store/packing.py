"""Stores a value's document either as a blob or inline in the event that refers to it."""

import marshal
from typing import Any

import attrs
import orjson

from event_store.blobs import BlobSink, check_size, digest_of
from event_store.encoding import Encoder
from event_store.redaction import Redactor
from event_store.secret_names import is_secret_key

_LARGEST_INLINE = 2048
_LARGEST_PARSED_BACK = 16_384
_MOST_REMEMBERED = 1024
_LONGEST_REMEMBERED = 1024


@attrs.define(on_setattr=attrs.setters.NO_OP)
class BlobRef:
    """A reference to a document: `text` is its digest or, if `is_inline`, its JSON.

    Different values share a digest only if `redacted` is true or `is_exact` is false.
    """

    text: str
    redacted: bool = False
    is_exact: bool = True
    is_inline: bool = False

    @property
    def digest(self) -> str:
        """The document's digest, whether it is inline or a blob."""
        return digest_of(self.text.encode()) if self.is_inline else self.text


class BlobPacker:
    """Turns values into redacted documents. A repeated plain value is encoded only once."""

    def __init__(self, redactor: Redactor, *, keeps_arrays: bool = True) -> None:
        self._redactor = redactor
        self._encoder = Encoder(redactor, keeps_arrays=keeps_arrays)
        self._packed: dict[bytes | str, BlobRef] = {}
        self._harmless: set[bytes] = set()
        self._revision = redactor.revision

    def pack(self, value: object, into: BlobSink, inline: bool = False) -> BlobRef:
        """Pass the blobs of `value` to `into` and return a reference, or raise `TooLargeError`.

        With `inline`, small arrays are embedded in the document, and a small document gets no blob.
        """
        if not inline:
            return self._as_blob(value, into)
        encoder = self._encoder
        document = encoder.document(value, into, True)
        # An inline document has no parts, so `blobs` alone leads to every blob that an event needs.
        if len(document) <= _LARGEST_INLINE and not encoder.has_parts:
            return BlobRef(document, encoder.redacted, encoder.is_exact, True)
        return BlobRef(_add(document.encode(), into), encoder.redacted, encoder.is_exact)

    def pack_json_file(self, content: bytes, into: BlobSink) -> BlobRef:
        """Pack the bytes of a JSON file. They stay as they are, unless the file holds a secret."""
        value = orjson.loads(content)
        cleaned = self._redactor.data(value)
        if cleaned == value:
            return self.pack(content, into)
        return attrs.evolve(self.pack(orjson.dumps(cleaned), into), redacted=True)

    def _as_blob(self, value: Any, into: BlobSink) -> BlobRef:
        if self._revision != self._redactor.revision or len(self._packed) >= _MOST_REMEMBERED:
            self._packed, self._harmless, self._revision = {}, set(), self._redactor.revision
        # marshal gives a cache key: unlike orjson, it distinguishes all plain Python values. But it
        # treats an array as bytes, so orjson must check that there is no array.
        try:
            marshalled = marshal.dumps(value, 2)
            is_short = len(marshalled) <= _LONGEST_REMEMBERED
            if is_short and marshalled in self._packed:
                return self._packed[marshalled]
            outline = orjson.dumps(value, _bytes_as_null, orjson.OPT_PASSTHROUGH_SUBCLASS)
        except (TypeError, ValueError):
            return self._encoded(value, into)
        # The lookup above precedes that check, so it may only find values without bytes.
        key = marshalled if is_short and b"null" not in outline else digest_of(marshalled)
        if key not in self._packed:
            is_plain = self._is_harmless(outline) and orjson.loads(outline) == value
            reference = BlobRef(_add(outline, into)) if is_plain else self._encoded(value, into)
            self._packed[key] = reference
        return self._packed[key]

    def _encoded(self, value: object, into: BlobSink) -> BlobRef:
        encoder = self._encoder
        document = encoder.document(value, into, False).encode()
        return BlobRef(_add(document, into), encoder.redacted, encoder.is_exact)

    def _is_harmless(self, json: bytes) -> bool:
        """Tell whether no string in a small JSON text needs redaction or escaping."""
        # Only without escapes does each quote start or end a string.
        if len(json) > _LARGEST_PARSED_BACK or b"\\" in json:
            return False
        if len(self._harmless) >= _MOST_REMEMBERED:
            self._harmless.clear()
        for string in set(json.split(b'"')[1::2]) - self._harmless:
            text = string.decode()
            if text[:1] == "$" or is_secret_key(text) or self._redactor.data_text(text) != text:
                return False
            if len(string) <= _LONGEST_REMEMBERED:
                self._harmless.add(string)
        return True


def _add(content: bytes, into: BlobSink) -> str:
    check_size(len(content))
    return into(content)


def _bytes_as_null(value: object) -> None:
    if type(value) is not bytes:
        raise TypeError
