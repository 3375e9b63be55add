"""Describes any value in JSON, with a digest in place of bytes and arrays."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from worldforge_host.core.actions import Action
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, digest_bytes, plain


def described(value: Any) -> Any:
    if isinstance(value, Action):
        return value.to_dict()
    with suppress(WorldForgeError):
        return plain(value, "value")
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if isinstance(value, float):
        return repr(float(value))
    kind = type(value)
    placeholder = {"type": f"{kind.__module__}.{kind.__qualname__}", "json_serializable": False}
    if isinstance(value, bytes):
        return placeholder | {"sha256": digest_bytes(value)}
    if hasattr(value, "__array__"):
        with suppress(TypeError, ValueError, RuntimeError):
            return placeholder | _array_identity(value)
    return placeholder


def _array_identity(value: Any) -> JSONDict:
    from worldforge_host.core.arrays import as_array

    array = as_array(value)
    # The array of a bfloat16 tensor is float32.
    library, _, name = str(getattr(value, "dtype", "")).partition(".")
    dtype = name if library == "torch" else array.dtype.name
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return {"dtype": dtype, "shape": list(array.shape), "sha256": digest_bytes(content)}
