"""Matches each input of a model to a key of the observation, if the match is unambiguous."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.providers.mapping.observations import INSTRUCTION, Form, Kind, shape_text


def _shape(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    return tuple(checks.positive_count(size, "a size of a model's input") for size in value)


@attrs.frozen
class ModelInput:
    """One input of a model. An image's `shape` is (height, width). `None` accepts any shape."""

    name: str
    kind: Kind = attrs.field()
    shape: tuple[int, ...] | None = attrs.field(default=None, converter=_shape)
    required: bool = True

    @kind.validator
    def _check(self, _: object, kind: str) -> None:
        if kind not in ("image", "state", "text"):
            checks.refuse(f"the kind of {self.name}", "image, state or text", kind)
        if kind == "image" and self.shape is not None and len(self.shape) != 2:
            checks.refuse(f"the shape of the image {self.name}", "(height, width)", self.shape)


def accepts(wanted: ModelInput, form: Form) -> bool:
    """Tell whether an input accepts a value. Images resize; vectors ignore axes of length 1."""
    if wanted.kind != form.kind or wanted.kind != "state" or wanted.shape is None:
        return wanted.kind == form.kind
    are_rows = all(math.prod(one) == max(one, default=1) for one in (wanted.shape, form.shape))
    return wanted.shape == form.shape or (
        are_rows and math.prod(wanted.shape) == math.prod(form.shape)
    )


def describe_input(wanted: ModelInput) -> str:
    shape = "" if wanted.shape is None else f" {shape_text(wanted.shape)}"
    return f"{wanted.kind}{shape}{'' if wanted.required else ', optional'}"


def _last_word(name: str) -> str:
    return re.split("[./]", name)[-1]


# The rules for matching an input with a key, from the most to the least reliable.
_MATCH_RULES: Sequence[Callable[[ModelInput, str], bool]] = (
    lambda wanted, key: wanted.name == key,
    lambda wanted, key: _last_word(wanted.name) == _last_word(key),
    lambda wanted, key: wanted.required and key == INSTRUCTION,
    lambda wanted, key: wanted.required,
    lambda wanted, key: True,
)


def guess_keys(inputs: Sequence[ModelInput], forms: Mapping[str, Form]) -> dict[str, str]:
    """Match each input with a distinct key. Raise `WorldForgeError` if that is ambiguous.

    An optional input stays unmatched only if no remaining key fits it.
    """
    chosen: dict[str, str] = {}

    def free_keys(wanted: ModelInput) -> list[str]:
        return [key for key in forms if key not in chosen.values() and accepts(wanted, forms[key])]

    for rule in _MATCH_RULES:
        offers = {
            wanted.name: [key for key in free_keys(wanted) if rule(wanted, key)]
            for wanted in inputs
            if wanted.name not in chosen
        }
        offered = [key for keys in offers.values() for key in keys]
        chosen |= {
            name: keys[0]
            for name, keys in offers.items()
            if len(keys) == 1 and offered.count(keys[0]) == 1
        }
    for wanted in inputs:
        if wanted.name not in chosen:
            _check_unmatched_input(wanted, free_keys(wanted))
    return chosen


def _check_unmatched_input(wanted: ModelInput, keys: list[str]) -> None:
    if keys[1:]:
        raise WorldForgeError(f"the model's {wanted.name} could be {' or '.join(keys)}")
    if keys:
        raise WorldForgeError(f"{keys[0]} could go to the model's {wanted.name}, or to another")
    if wanted.required and wanted.kind == "text":
        raise WorldForgeError(
            f"the model's {wanted.name} needs a text, which the option instruction can give"
        )
    if wanted.required:
        raise WorldForgeError(f"no key of the observation is left for the model's {wanted.name}")
