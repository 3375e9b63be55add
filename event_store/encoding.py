"""Encodes a value as a document: JSON with markers, such as `$tuple`, for non-JSON types.

Values that differ get documents that differ, or else the document is reported as inexact or as
redacted. docs/reference/log-format.md lists the markers, and `decoding` undoes them.
"""

import dataclasses
import math
import sys
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import lru_cache
from typing import Any

import attrs
import orjson

from event_store.blobs import BlobSink, Content, check_size, digest_of
from event_store.redaction import Redactor, numeric_list_json
from event_store.secret_names import is_secret_key

_SMALLEST_LARGE_ARRAY = 1024
_MOST_LABELS = 4096
# The types of these modules are fully described by their `repr`.
_SELF_DESCRIBING_MODULES = frozenset({"datetime", "decimal", "fractions", "pathlib", "uuid"})
_AS_BASE_TYPE: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__index__,
    float: float.__float__,
    bytes: bytes,
    list: list,
    tuple: list,
}


class Encoder:
    """Encodes and redacts one value at a time. The public attributes describe the last value.

    If `keeps_arrays` is false, only the digests of large arrays are kept.
    """

    def __init__(self, redactor: Redactor, *, keeps_arrays: bool) -> None:
        self.redacted = False
        self.is_exact = True
        self.has_parts = False
        self._redactor = redactor
        self._keeps_arrays = keeps_arrays
        self._inlines_arrays = False
        self._into: BlobSink = digest_of
        self._labels: dict[str, str] = {}
        self._revision = redactor.revision

    def document(self, value: object, into: BlobSink, inlines_arrays: bool) -> str:
        """Return the JSON of `value`, and hand its arrays and bytes to `into`."""
        if self._revision != self._redactor.revision or len(self._labels) > _MOST_LABELS:
            self._labels, self._revision = {}, self._redactor.revision
        self._into, self._inlines_arrays = into, inlines_arrays
        self.redacted, self.is_exact, self.has_parts = False, True, False
        try:
            json = _method_for(type(value))(self, value)
        except RecursionError:  # The value contains itself.
            return self._opaque(value)
        # The redactor learned a secret midway, so start again.
        if self._revision != self._redactor.revision:
            return self.document(value, into, inlines_arrays)
        return json

    def _json(self, value: object) -> str:
        return _method_for(type(value))(self, value)

    def _all(self, items: Iterable[object]) -> str:
        return f"[{','.join(map(self._json, items))}]"

    def _constant(self, value: bool | None) -> str:
        return _dumps(value)

    def _int(self, value: int) -> str:
        return str(value) if -(2**63) <= value < 2**64 else self._object("builtins.int", hex(value))

    def _float(self, value: float) -> str:
        return _dumps(value) if math.isfinite(value) else f'{{"$float":"{value}"}}'

    def _text(self, text: str) -> str:
        cleaned = self._redactor.data_text(text)
        self.redacted |= cleaned != text
        return _dumps(cleaned)

    def _bytes(self, content: bytes | bytearray) -> str:
        return f'{{"$bytes":"{self._part(bytes(content))}"}}'

    def _list(self, items: list[object]) -> str:
        numbers = numeric_list_json(items)
        return numbers.decode() if numbers else self._all(items)

    def _tuple(self, items: tuple[object, ...]) -> str:
        return f'{{"$tuple":{self._all(items)}}}'

    def _set(self, items: set[object] | frozenset[object]) -> str:
        ordered = ",".join(sorted(map(self._json, items)))
        return _object_marker(f"builtins.{type(items).__name__}", f"[{ordered}]")

    def _complex(self, value: complex) -> str:
        return self._object("builtins.complex", [value.real, value.imag])

    def _mapping(self, mapping: Mapping[Any, object]) -> str:
        labels = self._labels
        for key in mapping:
            if type(key) is not str or (key not in labels and not self._cache_label(key)):
                return self._unusual_mapping(mapping)
        entries = []
        for key, item in mapping.items():
            entries.append(labels[key] + _method_for(type(item))(self, item))
        return f"{{{','.join(entries)}}}"

    def _cache_label(self, key: str) -> bool:
        """Cache a key's JSON label. Return false if the key is a secret or names one."""
        if is_secret_key(key) or key not in self._redactor.data_entries({key: None}):
            return False
        self._labels[key] = _label(key)
        return True

    def _unusual_mapping(self, mapping: Mapping[Any, object]) -> str:
        if any(type(key) is not str for key in mapping):
            pairs = [[key, self._under(key, item)] for key, item in mapping.items()]
            return f'{{"$items":{self._all(pairs)}}}'
        entries = self._redactor.data_entries(mapping)
        self.redacted |= any(
            key not in entries or entries[key] is not item for key, item in mapping.items()
        )
        return f"{{{','.join([_label(key) + self._json(item) for key, item in entries.items()])}}}"

    def _under(self, key: object, item: object) -> object:
        name = key.decode("latin-1") if isinstance(key, bytes) else key
        cleaned = self._redactor.data_under(name, item) if isinstance(name, str) else item
        self.redacted |= cleaned is not item
        return cleaned

    def _array(self, array: Any) -> str:
        dtype, size = array.dtype, array.nbytes
        if dtype.kind not in "biufcmM":
            return self._array_of_others(array)
        if size < _SMALLEST_LARGE_ARRAY and self._inlines_arrays:
            return inline_array(array)
        about = f'"dtype":"{dtype.str}","shape":{_dumps(array.shape)}'
        if size < _SMALLEST_LARGE_ARRAY or self._keeps_arrays:
            check_size(size)
            return f'{{"$array":{{{about},"data":"{self._part(_raw(array))}"}}}}'
        return f'{{"$unrecorded":{{{about},"digest":"{digest_of(_raw(array))}"}}}}'

    def _array_of_others(self, array: Any) -> str:
        dtype = array.dtype
        if dtype.kind == "V" and not dtype.hasobject:  # Records, and JAX's bfloat16.
            raw = array.ravel().view("u1").reshape(*array.shape, dtype.itemsize)
            return self._object(f"numpy.ndarray of {dtype}", raw)
        if dtype.kind == "V":
            return self._opaque(array)
        code = "T" if dtype.kind == "T" else dtype.str
        cells = {"dtype": code, "shape": list(array.shape), "items": array.ravel().tolist()}
        return self._object("numpy.ndarray", cells)

    def _scalar(self, scalar: Any) -> str:
        dtype = scalar.dtype
        if dtype.kind in "biuf" and dtype.char != "g":
            return f'{{"$scalar":["{dtype.str}",{self._json(scalar.item())}]}}'
        return self._object("numpy.generic", sys.modules["numpy"].asarray(scalar))

    def _tensor(self, tensor: Any) -> str:
        try:
            values = tensor.detach()
            if values.is_floating_point() and values.element_size() <= 2:
                values = values.float()  # NumPy lacks bfloat16 and float8, and this loses nothing.
            array = values.numpy(force=True)
        except (TypeError, RuntimeError):  # The tensor is sparse or quantised, or has no data.
            return self._opaque(tensor)
        dtype = str(tensor.dtype).removeprefix("torch.")
        return self._object("torch.Tensor", {"dtype": dtype, "array": array})

    def _array_like(self, value: Any) -> str:
        """Encode an object with `__array__`: exactly for JAX, inexactly for a table or image."""
        import numpy as np

        try:
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        except (TypeError, ValueError, RuntimeError):
            return self._opaque(value)
        is_only_numbers = hasattr(value, "__dlpack__") or hasattr(value, "detach")
        if is_only_numbers and not isinstance(value, np.ndarray):
            return self._array(array)
        return self._inexact(value, array)

    def _member(self, member: Enum) -> str:
        return self._object(type(member).__qualname__, {"name": member.name, "value": member.value})

    def _self_describing(self, value: object) -> str:
        return self._object(type(value).__qualname__, repr(value))

    def _record(self, record: Any) -> str:
        kind = type(record)
        fields = attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind)
        # A field that is excluded from `repr` may be a secret.
        shown = {
            field.name: getattr(record, field.name)
            for field in fields
            if field.repr and hasattr(record, field.name)
        }
        if len(shown) < len(fields) or getattr(record, "__dict__", {}).keys() - shown.keys():
            return self._inexact(record, shown)
        return self._object(kind.__qualname__, shown)

    def _derived(self, value: Any) -> str:
        """Encode a named tuple, or another subclass of a plain type."""
        base = next(base for base in _AS_BASE_TYPE if isinstance(value, base))
        content = value._asdict() if hasattr(value, "_asdict") else _AS_BASE_TYPE[base](value)
        if getattr(value, "__dict__", None):
            return self._inexact(value, content)
        return self._object(type(value).__qualname__, content)

    def _object(self, name: str, content: object) -> str:
        return _object_marker(name, self._json(content))

    def _inexact(self, value: object, content: object) -> str:
        self.is_exact = False
        return _object_marker(type(value).__qualname__, self._json(content), "$inexact")

    def _opaque(self, value: object) -> str:
        self.is_exact = False
        return f'{{"$opaque":{_dumps(type(value).__qualname__)}}}'

    def _part(self, content: Content) -> str:
        check_size(len(content))
        self.has_parts = True
        return self._into(content)


_Method = Callable[[Encoder, Any], str]
_METHODS: dict[type, _Method] = {
    type(None): Encoder._constant,
    bool: Encoder._constant,
    int: Encoder._int,
    float: Encoder._float,
    complex: Encoder._complex,
    str: Encoder._text,
    bytes: Encoder._bytes,
    bytearray: Encoder._bytes,
    list: Encoder._list,
    tuple: Encoder._tuple,
    set: Encoder._set,
    frozenset: Encoder._set,
    range: Encoder._self_describing,
}


def _choose_method(kind: type) -> _Method:
    # A value cannot come from a library that is not imported, and importing is slow.
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    choices: list[tuple[object, _Method]] = [
        (issubclass(kind, Enum), Encoder._member),
        (issubclass(kind, Mapping), Encoder._mapping),
        (numpy and kind in (numpy.ndarray, numpy.memmap), Encoder._array),
        (numpy and issubclass(kind, numpy.generic), Encoder._scalar),
        (torch and issubclass(kind, torch.Tensor), Encoder._tensor),
        (issubclass(kind, tuple(_AS_BASE_TYPE)), Encoder._derived),
        (attrs.has(kind) or dataclasses.is_dataclass(kind), Encoder._record),
        (hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"), Encoder._array_like),
        (kind.__module__.partition(".")[0] in _SELF_DESCRIBING_MODULES, Encoder._self_describing),
    ]
    return _METHODS.get(kind) or next((method for fits, method in choices if fits), Encoder._opaque)


_method_for: Callable[[type], _Method] = lru_cache(maxsize=256)(_choose_method)


def is_small_array(value: Any) -> bool:
    """Tell whether a value is a plain array of numbers that `inline_array` may encode."""
    return (
        type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
        and value.nbytes < _SMALLEST_LARGE_ARRAY
        and value.dtype.kind in "biuf"
    )


def inline_array(array: Any) -> str:
    text = b2a_base64(array.tobytes(), newline=False).decode()
    return f'{_start_of_inline_array(array.dtype, array.shape)}{text}"]}}'


@lru_cache(maxsize=256)
def _start_of_inline_array(dtype: Any, shape: tuple[int, ...]) -> str:
    return f'{{"$array":["{dtype.str}",{_dumps(shape)},"'


def _raw(array: Any) -> memoryview:
    """Return an array's bytes in C order, without copying if it is contiguous."""
    return memoryview(array.ravel().view("u1"))


def _object_marker(name: str, json: str, marker: str = "$object") -> str:
    return f'{{"{marker}":{{"type":{_dumps(name)},"value":{json}}}}}'


def _label(key: str) -> str:
    """Return a key as JSON. A user's key that starts with `$` is escaped with another `$`."""
    return _dumps(f"${key}" if key.startswith("$") else key) + ":"


def _dumps(value: object) -> str:
    return orjson.dumps(value).decode()
