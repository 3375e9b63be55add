"""Messages as bytes. Both array encodings are always read, and nothing is ever unpickled."""

import io
import math
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from worldforge_host import ProviderError

_NUMERIC_KINDS = "biuf"


def pack(message: object, dialect: int | None) -> bytes:
    return bytes(msgpack.packb(message, default=_as_raw if dialect == 3 else _as_npy))


def unpack(frame: bytes) -> Any:
    if frame == b"ERROR" or frame.startswith(b"PK"):
        raise ProviderError(
            "this is a GR00T N1 server. Its messages are pickles, which are not read"
        )
    try:
        return msgpack.unpackb(frame, object_hook=_restore, strict_map_key=False)
    except (ValueError, TypeError, KeyError, EOFError, msgpack.UnpackException) as error:
        raise ProviderError(f"the server's reply cannot be read: {error!r}") from error


def _as_npy(value: object) -> object:
    buffer = io.BytesIO()
    np.save(buffer, _numeric(np.asarray(value)), allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": buffer.getvalue()}


def _as_raw(value: object) -> object:
    array = _numeric(np.asarray(value))
    about = {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape}
    return about | {b"data": array.tobytes()}


def _restore(value: dict[Any, Any]) -> object:
    if "__ndarray_class__" in value:
        return _numeric(np.load(io.BytesIO(value["as_npy"]), allow_pickle=False))
    if b"nd" not in value:
        return value
    dtype, shape = np.dtype(value[b"type"]), value[b"shape"] if value[b"nd"] else ()
    if value.get(b"kind") or dtype.kind not in _NUMERIC_KINDS:
        raise ValueError("an array holds objects, not numbers")
    if len(value[b"data"]) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"an array's bytes do not fill its shape {shape}")
    return np.frombuffer(value[b"data"], dtype).reshape(shape)


def _numeric(array: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in _NUMERIC_KINDS:
        raise ValueError("only arrays of numbers can be exchanged")
    return array
