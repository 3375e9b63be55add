"""Flattens an observation to dotted keys, and selects the parts that make up an input."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from worldforge_host.core.arrays import as_array, shape_text
from worldforge_host.core.errors import WorldForgeError

Kind = Literal["image", "state", "text"]

INSTRUCTION = "instruction"
BARE = "observation"
_DEEPEST = 16
_SLICE = re.compile(r"(.+)\[\s*(-?\d+)?\s*(?:(:)\s*(-?\d+)?\s*)?\]")


class ValueSpec(NamedTuple):
    """A value's kind and shape."""

    kind: Kind
    shape: tuple[int, ...]

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, str):
            return cls("text", ())
        is_image = value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] in (1, 3)
        return cls("image" if is_image else "state", value.shape)

    def __str__(self) -> str:
        return self.kind if self.kind == "text" else f"{self.kind} {shape_text(self.shape)}"


def flattened(observation: object, path: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return each array or text by its dotted key. The items of a tuple are numbered."""
    if len(path) > _DEEPEST:
        raise WorldForgeError(f"the observation is nested more than {_DEEPEST} deep")
    if not isinstance(observation, Mapping | tuple):
        key = ".".join(path) or BARE
        return {key: observation if isinstance(observation, str) else _numbers(observation, key)}
    flat: dict[str, Any] = {}
    parts = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
    for name, part in parts:
        if part is not None:
            found = flattened(part, (*path, str(name)))
            if twice := flat.keys() & found.keys():
                raise WorldForgeError(f"two parts of the observation have the key {min(twice)!r}")
            flat |= found
    return flat


def _numbers(value: object, key: str) -> Any:
    try:
        array = as_array(value)
    except ValueError:
        raise WorldForgeError(f"the observation's {key} is no regular array") from None
    if array.dtype.kind not in "biuf":
        raise WorldForgeError(f"the observation's {key} is neither numbers nor text")
    return array


class InputSource(NamedTuple):
    """A key of the observation, or a slice of its values, as the user wrote it."""

    text: str
    key: str
    index_range: slice | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `KEY`, `KEY[2]` or `KEY[0:4]`."""
        if not (found := _SLICE.fullmatch(text.strip())):
            return cls(text, text)
        start, stop = (None if end is None else int(end) for end in (found[2], found[4]))
        if not found[3] and start is not None:
            stop = start + 1 or None
        return cls(text, found[1], slice(start, stop))

    @classmethod
    def found_in(cls, specs: Mapping[str, ValueSpec], text: str) -> Self:
        """Like `parse`, but raise `WorldForgeError` if the observation has no such part."""
        source = cls(text, text) if text in specs else cls.parse(text)
        if (spec := specs.get(source.key)) is None:
            raise WorldForgeError(f"the observation has no key {source.key!r}")
        size = spec.shape[0] if spec.kind == "state" and len(spec.shape) == 1 else 0
        # Python would silently truncate a slice that is too long.
        if source.index_range and (source.min_size > size or not range(size)[source.index_range]):
            raise WorldForgeError(f"{text} is no part of {source.key}, which is {spec}")
        return source

    @property
    def min_size(self) -> int:
        """The minimum number of values that the key needs for the slice to fit."""
        ends = (self.index_range.start, self.index_range.stop) if self.index_range else ()
        return max((abs(end or 0) for end in ends), default=0)

    def value_in(self, values: Mapping[str, Any]) -> Any:
        return values[self.key] if self.index_range is None else values[self.key][self.index_range]
