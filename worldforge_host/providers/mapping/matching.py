"""Matches each input of a model to a key of the observation, if the match is unambiguous."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.arrays import shape_text
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.providers.mapping.observations import INSTRUCTION, Kind, ValueSpec


def _shape(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    return tuple(checks.positive_count(size, "a size of a model's input") for size in value)


def _aliases(value: Sequence[str]) -> tuple[str, ...]:
    return checks.texts(value, "aliases")


@attrs.frozen
class ModelInput:
    """One input of a model. An image's `shape` is (height, width). `None` accepts any shape.

    `aliases` are the keys by which environments are known to give this input.
    """

    name: str
    kind: Kind = attrs.field()
    shape: tuple[int, ...] | None = attrs.field(default=None, converter=_shape)
    required: bool = True
    aliases: tuple[str, ...] = attrs.field(default=(), converter=_aliases, kw_only=True)

    @kind.validator
    def _check(self, _: object, kind: str) -> None:
        if kind not in ("image", "state", "text"):
            checks.refuse(f"the kind of {self.name}", "image, state or text", kind)
        if kind == "image" and self.shape is not None and len(self.shape) != 2:
            checks.refuse(f"the shape of the image {self.name}", "(height, width)", self.shape)


def accepts(wanted: ModelInput, spec: ValueSpec) -> bool:
    """Tell whether an input accepts a value. Images resize; vectors ignore axes of length 1."""
    if wanted.kind != spec.kind or wanted.kind != "state" or wanted.shape is None:
        return wanted.kind == spec.kind
    are_rows = all(math.prod(one) == max(one, default=1) for one in (wanted.shape, spec.shape))
    return wanted.shape == spec.shape or (
        are_rows and math.prod(wanted.shape) == math.prod(spec.shape)
    )


def describe_input(wanted: ModelInput) -> str:
    shape = "" if wanted.shape is None else f" {shape_text(wanted.shape)}"
    return f"{wanted.kind}{shape}{'' if wanted.required else ', optional'}"


def _last_word(name: str) -> str:
    return re.split("[./]", name)[-1]


# The ways in which a name pairs an input with a key, from the most to the least reliable.
_NAME_RULES: Sequence[Callable[[ModelInput, str], bool]] = (
    lambda wanted, key: wanted.name == key,
    lambda wanted, key: key in wanted.aliases,
    lambda wanted, key: _last_word(wanted.name) == _last_word(key),
)


def match_keys(
    inputs: Sequence[ModelInput],
    specs: Mapping[str, ValueSpec],
    given: Mapping[str, Collection[str]],
) -> dict[str, str]:
    """Find a key for each input that is not `given`. Raise `WorldForgeError` where in doubt.

    A name decides. Failing that, a text gets the instruction, and a required input gets a key if
    there never was a choice. No input gets a key just because the other keys are taken.
    """
    chosen: dict[str, str] = {}
    fitting = {one.name: [key for key in specs if accepts(one, specs[key])] for one in inputs}

    def unmatched() -> list[ModelInput]:
        return [one for one in inputs if one.name not in given and one.name not in chosen]

    def free_keys(wanted: ModelInput) -> list[str]:
        taken = {*chosen.values()}.union(*given.values())
        return [key for key in fitting[wanted.name] if key not in taken]

    def choose(offers: Mapping[str, list[str]]) -> None:
        offered = [key for keys in offers.values() for key in keys]
        for one in unmatched():
            keys = offers.get(one.name, [])
            if len(keys) == 1 and offered.count(keys[0]) == 1 and keys[0] in free_keys(one):
                chosen[one.name] = keys[0]

    for rule in _NAME_RULES:
        choose({one.name: [key for key in fitting[one.name] if rule(one, key)] for one in inputs})
    for one in unmatched():
        if one.kind == "text" and (text := _text_for(one, fitting[one.name])):
            chosen[one.name] = text
    choose({one.name: fitting[one.name] for one in unmatched() if one.required})
    for one in unmatched():
        _check_unmatched_input(one, free_keys(one))
    return chosen


def _text_for(wanted: ModelInput, texts: list[str]) -> str | None:
    """One text can serve several inputs, as a model may take paraphrases of its instruction."""
    if INSTRUCTION in texts:
        return INSTRUCTION
    return texts[0] if wanted.required and len(texts) == 1 else None


def _check_unmatched_input(wanted: ModelInput, keys: list[str]) -> None:
    """An optional input stays empty only if nothing is left that it might be meant to get."""
    if keys[1:]:
        raise WorldForgeError(f"the model's {wanted.name} could be {' or '.join(keys)}")
    if keys:
        raise WorldForgeError(f"nothing says whether the model's {wanted.name} is {keys[0]}")
    if wanted.required and wanted.kind == "text":
        raise WorldForgeError(
            f"the model's {wanted.name} needs a text, which the option instruction can give"
        )
    if wanted.required:
        raise WorldForgeError(f"no key of the observation is left for the model's {wanted.name}")
