"""Messages as msgpack. Arrays are maps of their bytes, type and shape: nothing is unpickled."""

import math
import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from worldforge_host import WorldForgeError

# Numbers and fixed-width text, as `dtype.str` writes them. Objects would be pointers.
_PLAIN_DTYPE = re.compile(r"[<>|=]?[biufSU]\d+")
_DEEPEST_METADATA = 32
_MOST_VALUES_SHOWN = 256


def pack(message: object, *, bytes_keys: bool) -> bytes:
    """Serialise a message. openpi knows an array by keys that are bytes, and vla-eval by text."""

    def encode(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or not _PLAIN_DTYPE.fullmatch(value.dtype.str):
            found = getattr(value, "dtype", type(value).__name__)
            raise WorldForgeError(f"only numbers and text can be sent to a server, not {found}")
        fields = {
            "__ndarray__": True,
            "data": value.tobytes(),
            "dtype": value.dtype.str,
            "shape": value.shape,
        }
        return {key.encode(): field for key, field in fields.items()} if bytes_keys else fields

    return bytes(msgpack.packb(message, default=encode))


def unpack(frame: bytes) -> dict[Any, Any]:
    """Read a map, with arrays of either protocol in it. Raise `ValueError` for anything else."""
    try:
        message = msgpack.unpackb(frame, object_hook=_decode, strict_map_key=False)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise ValueError(f"{type(error).__name__}: {error}".removesuffix(": ")) from error
    if not isinstance(message, dict):
        raise ValueError(f"it must be a map, not {type(message).__name__}")
    return message


def as_json(value: object, clean: Callable[[str], str], depth: int = 0) -> Any:
    """Turn a server's metadata into JSON, with `clean` applied to each text.

    Bytes and large arrays stand as their digests.
    """
    if depth > _DEEPEST_METADATA:
        raise ValueError(f"it is nested more than {_DEEPEST_METADATA} deep")
    match value:
        case dict():
            return {clean(str(key)): as_json(item, clean, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item, clean, depth + 1) for item in value]
        case np.ndarray() if not 0 < value.size <= _MOST_VALUES_SHOWN:
            form = {"dtype": value.dtype.name, "shape": list(value.shape)}
            return form | {"sha256": sha256(value.tobytes()).hexdigest()}
        case np.ndarray():
            return as_json(value.tolist(), clean, depth + 1)
        case bytes():
            return {"sha256": sha256(value).hexdigest()}
        case float() if math.isfinite(value):
            return value
        case None | int():
            return value
    return clean(str(value))


def _decode(value: dict[Any, Any]) -> object:
    if "__ndarray__" in value:
        return _array(value["data"], value["dtype"], value["shape"])
    if b"__ndarray__" in value:
        return _array(value[b"data"], value[b"dtype"], value[b"shape"])
    if b"__npgeneric__" in value:  # Its data is the Python value, which msgpack holds exactly.
        return value[b"data"]
    return value


def _array(data: bytes, dtype: str, shape: list[int]) -> NDArray[Any]:
    if not _PLAIN_DTYPE.fullmatch(dtype):
        raise ValueError(f"an array must hold numbers or text, not {dtype!r}")
    array = np.frombuffer(data, dtype).reshape(shape)
    if list(array.shape) != shape:
        raise ValueError(f"an array cannot have the shape {shape}")
    return array.copy()  # A view of the frame would be read-only.
