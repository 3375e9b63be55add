"""Decodes a document into a value. It never imports or runs code that a document names."""

from binascii import a2b_base64
from collections.abc import Callable
from typing import Any

import orjson

from event_store.errors import LogError


class NotRestorableError(LogError):
    """A document holds too little information to rebuild its original value."""


def decode(document: bytes, read_part: Callable[[str], bytes], *, exactly: bool = False) -> Any:
    """Decode a document. `read_part` returns an array's or byte string's content by digest.

    By default, a tensor becomes an array, and a value with no plain form keeps its marker. With
    `exactly`, every value gets its original type back, or `NotRestorableError` is raised.
    """
    value = orjson.loads(document)
    return _Decoder(read_part, exactly).value(value) if b'"$' in document else value


class _Decoder:
    def __init__(self, read_part: Callable[[str], bytes], exactly: bool) -> None:
        self._read_part = read_part
        self._exactly = exactly

    def value(self, value: Any) -> Any:
        if type(value) is list:
            return [self.value(item) for item in value]
        if type(value) is not dict:
            return value
        if len(value) == 1:
            ((key, content),) = value.items()
            if key.startswith("$") and not key.startswith("$$"):
                return self._marked(key, content)
        return {key.removeprefix("$"): self.value(item) for key, item in value.items()}

    def _marked(self, marker: str, content: Any) -> Any:
        match marker, content:
            case "$array", [dtype, shape, text]:
                return _array(a2b_base64(text), dtype, shape)
            case "$array", {"dtype": dtype, "shape": shape, "data": part}:
                return _array(self._read_part(part), dtype, shape)
            case "$scalar", [dtype, number]:
                return _filled([self.value(number)], dtype, ())[()]
            case "$bytes", part:
                return self._read_part(part)
            case "$float", text:
                return float(text)
            case "$tuple", items:
                return tuple(self.value(items))
            case "$object", {"type": "torch.Tensor", "value": tensor} if not self._exactly:
                return self.value(tensor["array"])
        return self._restored(marker, content) if self._exactly else {marker: self.value(content)}

    def _restored(self, marker: str, content: Any) -> Any:
        match marker, content:
            case "$items", pairs:
                return dict(self.value(pairs))
            case "$object", {"type": name, "value": value} if name in _BUILDERS:
                return _BUILDERS[name](self.value(value))
            case "$object", {"type": name}:
                raise NotRestorableError(f"holds a {name}, which the log cannot rebuild")
        raise NotRestorableError("was not recorded whole")


def _array(content: bytes, dtype: str, shape: list[int]) -> Any:
    import numpy as np

    return np.frombuffer(bytearray(content), dtype).reshape(shape)


def _filled(items: list[Any], dtype: str, shape: Any) -> Any:
    import numpy as np

    array = np.empty(len(items), dtype)
    for index, item in enumerate(items):
        array[index] = item
    return array.reshape(shape)


def _tensor(described: dict[str, Any]) -> Any:
    try:
        import torch
    except ImportError:
        raise NotRestorableError("holds a tensor, and torch is not installed") from None
    return torch.from_numpy(described["array"]).to(getattr(torch, described["dtype"]))


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "builtins.complex": lambda parts: complex(*parts),
    "builtins.frozenset": frozenset,
    "builtins.int": lambda digits: int(digits, 16),
    "builtins.set": set,
    "numpy.generic": lambda array: array[()],
    "numpy.ndarray": lambda described: _filled(**described),
    "torch.Tensor": _tensor,
}
