"""Copies what a model function returns: NumPy, torch and plain Python values."""

import sys
from collections.abc import Mapping
from typing import Any

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import type_name

TUPLE_ADVICE = (
    "A tuple is no chunk of actions. If it is a pair such as (action, state), return only its "
    "first part, as in `model.predict(observation)[0]`. For a chunk, return a list or an array"
)


def data_copy(value: Any, name: str) -> Any:
    """Copy numbers, text, arrays and containers of them. A tensor becomes a NumPy array."""
    # An import statement would cost more than the copy, on every step.
    np = sys.modules.get("numpy")
    if np and type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if type(value) in (int, float, bool, str) or (np and isinstance(value, np.generic)):
        return value
    if isinstance(value, Mapping):
        return {key: data_copy(item, f"{name}[{key!r}]") for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [data_copy(item, f"{name}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    for plain_type in (int, float, str):  # Such as a member of an IntEnum.
        if isinstance(value, plain_type):
            return plain_type(getattr(value, "value", value))
    from worldforge_host.core.arrays import as_array

    if hasattr(value, "__array__") and not (array := as_array(value)).dtype.hasobject:
        return array.copy()
    raise WorldForgeError(
        f"{name} must be a number, text, an array or a tensor, or a tuple or dict of those, "
        f"not {type_name(value)}"
    )
