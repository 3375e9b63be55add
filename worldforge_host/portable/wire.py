"""Sends values between `wf` and a provider's process, over a pair of pipes.

A message has only Python's plain values, in which each tuple begins with the name of what it stands
for. The raw bytes of large arrays follow. Nothing is pickled, as the two sides may have other
versions of NumPy.
"""

from __future__ import annotations

import importlib
import marshal
import os
import struct
import sys
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldforge_host.core.errors import WorldForgeError

_SIZES = struct.Struct("<QQ")
_ALIGNMENT = 16
_SMALL_BYTES = 4096
# This version of the format is the same in every Python 3. JSON would double a small call's cost.
_MARSHAL_VERSION = 2
_MOST_PARTS_AT_ONCE = 512
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_BASES: tuple[Any, ...] = (int, float, str, list, tuple)
_HOST = "worldforge_host."


class Channel:
    """One end of two pipes. If those do not block, `wait` is told which of them is not ready."""

    def __init__(
        self, incoming: int, outgoing: int, wait: Callable[[int], None] = lambda _: None
    ) -> None:
        self.incoming, self.outgoing, self._wait = incoming, outgoing, wait

    def send(self, parts: list[Any]) -> None:
        """Write what `Packer.message` returned."""
        while parts:
            try:
                written = os.writev(self.outgoing, parts[:_MOST_PARTS_AT_ONCE])
            except BlockingIOError:
                self._wait(self.outgoing)
                continue
            while parts and written >= len(parts[0]):
                written -= len(parts.pop(0))
            if written:
                parts[0] = memoryview(parts[0])[written:]

    def receive(self) -> tuple[Any, memoryview]:
        """Return the arguments for `unpack`. Raise `EOFError` if the other end is closed."""
        self._wait(self.incoming)
        # Each side waits for the other's message, so no read can run into the next one.
        start = os.read(self.incoming, _SMALL_BYTES)
        if len(start) < _SIZES.size:
            start = self._completed(start, _SIZES.size).tobytes()
        text_size, size = _SIZES.unpack_from(start)
        whole = memoryview(start) if len(start) == size else self._completed(start, size)
        return marshal.loads(whole[_SIZES.size : text_size]), whole[text_size:]

    def _completed(self, start: bytes, size: int) -> memoryview:
        whole = memoryview(bytearray(size))
        whole[: len(start)], rest = start, whole[len(start) :]
        while rest:
            try:
                count = os.readv(self.incoming, [rest])
            except BlockingIOError:
                self._wait(self.incoming)
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
        return whole


class Packer:
    """Packs one message.

    In an answer, a tensor becomes an array, and of an unknown object only its type's name is sent,
    for the host to refuse. An unknown object in a request raises `WorldForgeError`.
    """

    def __init__(self, *, is_answer: bool, keeps_tensors: bool = True) -> None:
        self._is_answer, self._keeps_tensors = is_answer, keeps_tensors
        self._parts: list[Any] = []
        self._size = 0

    def message(self, *values: object) -> list[Any]:
        text = marshal.dumps(("tuple", *self._flattened(values)), _MARSHAL_VERSION)
        padding = -len(text) % _ALIGNMENT
        size = _SIZES.size + len(text) + padding
        return [_SIZES.pack(size, size + self._size) + text + bytes(padding), *self._parts]

    def _flattened(self, values: Iterable[Any]) -> list[Any]:
        return [value if type(value) in _PLAIN else self._flat(value) for value in values]

    def _flat(self, value: Any) -> Any:
        kind, np = type(value), sys.modules.get("numpy")
        if kind in _PLAIN:
            return value
        if kind is tuple or kind is list or kind is set or kind is frozenset:
            return (kind.__name__, *self._flattened(value))
        if np and isinstance(value, np.ndarray) and value.dtype.kind not in "VT":
            return self._array(np.asarray(value))
        if kind is dict or isinstance(value, Mapping):
            return ("dict", *self._flattened([*value, *value.values()]))
        if np and isinstance(value, np.generic):
            return "scalar", self._flat(np.asarray(value))
        return self._other(value)

    def _array(self, array: Any) -> Any:
        if array.dtype.hasobject:
            return "objects", *self._flattened([array.shape, list(array.flat)])
        # The order in memory is kept, as it can change the last digits of a sum.
        order = None
        if not array.flags.c_contiguous:
            order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
            array = array.transpose(order)
        is_small = array.nbytes <= _SMALL_BYTES
        content = array.tobytes() if is_small else self._add(array.ravel().view("u1"))
        return "array", array.dtype.str, array.shape, content, order

    def _add(self, content: Any) -> int:
        start, padding = self._size, -len(content) % _ALIGNMENT
        self._parts += [content, bytes(padding)]
        self._size += len(content) + padding
        return start

    def _other(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return "path", os.fspath(value)
        if record := _as_record(value):
            return (*record[:-1], self._flat(record[-1]))
        if base := next((base for base in _BASES if isinstance(value, base)), None):
            return self._flat(base(getattr(value, "value", value)))  # As for an IntEnum's member.
        if hasattr(value, "detach"):
            return self._tensor(value)
        is_array = hasattr(value, "__array__") and not hasattr(value, "flat")
        if is_array and (self._is_answer or hasattr(value, "__dlpack__")):
            return self._flat(importlib.import_module("numpy").asarray(value))
        if self._is_answer:
            return "unknown", type(value).__name__
        raise WorldForgeError(
            f"a {type(value).__name__} cannot be sent to a provider in another process. Use "
            "arrays, numbers and text, in dicts, lists and tuples"
        )

    def _tensor(self, tensor: Any) -> Any:
        dtype, values = str(tensor.dtype).removeprefix("torch."), tensor.detach().cpu()
        if dtype.startswith(("bfloat", "float8")):  # NumPy lacks these, and this loses nothing.
            values = values.float()
        array = self._flat(importlib.import_module("numpy").asarray(values))
        return ("tensor", array, dtype, str(tensor.device)) if self._keeps_tensors else array


def _as_record(value: Any) -> tuple[str, str, str, dict[str, Any]] | None:
    """Describe one of the host's own classes, such as a result, or any named tuple."""
    ours = next((kind for kind in type(value).__mro__ if kind.__module__.startswith(_HOST)), None)
    if hasattr(value, "_asdict"):
        kind = ours or type(value)
        return "record", kind.__module__, kind.__name__, value._asdict()
    if ours and (fields := getattr(ours, "__attrs_attrs__", None)):
        given = {field.alias: getattr(value, field.name) for field in fields if field.init}
        return "record", ours.__module__, ours.__name__, given
    return None


def unpack(flat: Any, data: memoryview) -> Any:
    if (tag := flat[0]) == "array":
        return _array(data, *flat[1:])
    items = [unpack(part, data) if type(part) is tuple else part for part in flat[1:]]
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](items)
    if tag == "dict":
        return dict(zip(items, items[len(items) // 2 :]))
    return _BUILDERS[tag](*items)


def _array(data: memoryview, dtype: str, shape: Any, content: bytes | int, order: Any) -> Any:
    np = sys.modules.get("numpy") or importlib.import_module("numpy")
    is_small = isinstance(content, bytes)
    array = (
        np.ndarray(shape, dtype, content).copy()
        if is_small
        else np.ndarray(shape, dtype, data, content)
    )
    return array if order is None else array.transpose(np.argsort(order))


def _objects(shape: list[int], items: list[Any]) -> Any:
    array = importlib.import_module("numpy").empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array.reshape(shape)


def _tensor(array: Any, dtype: str, device: str) -> Any:
    with suppress(ImportError):
        torch = importlib.import_module("torch")
        return torch.from_numpy(array).to(device, getattr(torch, dtype))
    return array


def _record(module: str, name: str, fields: dict[str, Any]) -> Any:
    is_ours = module.startswith(_HOST)
    kind = getattr(importlib.import_module(module), name) if is_ours else namedtuple(name, fields)
    return kind(**fields)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "scalar": lambda array: array[()],
    "objects": _objects,
    "path": Path,
    "tensor": _tensor,
    "record": _record,
    "unknown": lambda name: type(name, (), {})(),
}
