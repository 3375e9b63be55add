"""`InputMapping`: converts an observation to a model's inputs, and logs the mapping."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.portable.time_limits import notes_of_call
from worldforge_host.providers.mapping.examples import example_observation
from worldforge_host.providers.mapping.frames import STEPS, FrameChange
from worldforge_host.providers.mapping.matching import (
    ModelInput,
    accepts,
    describe_input,
    match_keys,
)
from worldforge_host.providers.mapping.observations import (
    INSTRUCTION,
    InputSource,
    ValueSpec,
    flattened,
)
from worldforge_host.providers.mapping.options import MappingOptions
from worldforge_host.providers.notes import MappingNote

Chunk = TypeVar("Chunk")
# An observation's values, and their kinds and shapes, by dotted key.
Values = Mapping[str, Any]
Specs = Mapping[str, ValueSpec]

_LARGEST_SIDE = 8192
_MOST_PLANS = 64


class _Route(NamedTuple):
    """The sources and the frame change that produce one input."""

    wanted: ModelInput
    sources: list[InputSource]
    frame_change: FrameChange | None

    def value_in(self, values: Values) -> Any:
        value = _joined(self.sources, values)
        if self.frame_change is not None:
            return self.frame_change.apply(value)
        shape = self.wanted.shape
        return value.reshape(shape) if shape and self.wanted.kind == "state" else value


class InputMapping:
    """Maps observations to a model's inputs: by the user's options, then by name and shape.

    It keeps no episode state, so threads may share it. `text_input` is the name under which a model
    that does not describe its inputs gets the instruction.
    """

    def __init__(self, text_input: str = INSTRUCTION, /, **options: Unpack[MappingOptions]) -> None:
        if unknown := options.keys() - MappingOptions.__annotations__.keys():
            raise WorldForgeError(f"there is no option {min(unknown)!r}")
        self._text_input = text_input
        self.inputs = _checked_inputs(options.get("inputs"))
        self.image_size = _checked_size(options.get("image_size"))
        self.chunk_steps = checks.optional(checks.positive_count)(
            options.get("chunk_steps"), "chunk_steps"
        )
        self._instruction = checks.optional(checks.any_text)(
            options.get("instruction"), "instruction"
        )
        self._resize = options.get("resize")
        if self._resize not in (None, "stretch", "pad"):
            checks.refuse("resize", "stretch or pad", self._resize)
        self._orientation = options.get("orientation", "upright")
        if self._orientation not in tuple(STEPS):
            checks.refuse("orientation", f"one of {', '.join(STEPS)}", self._orientation)
        self._plans: dict[object, tuple[list[_Route], MappingNote]] = {}

    def fit(
        self,
        observation: object,
        instruction: str | None = None,
        wanted: Sequence[ModelInput] | None = None,
    ) -> dict[str, Any]:
        """Return each input by its name: a uint8 (height, width, channels) image, array or text.

        Without `wanted`, the inputs are those in the option `inputs`, or else the observation's own
        keys. Inside a provider call, the mapping is logged once for each episode. Raises
        `WorldForgeError` if no mapping fits, or several do.
        """
        values = flattened(observation)
        if (text := instruction if self._instruction is None else self._instruction) is not None:
            values[INSTRUCTION] = text
        specs = {key: ValueSpec.of(value) for key, value in values.items()}
        situation = (*specs.items(), None if wanted is None else tuple(wanted))
        if (plan := self._plans.get(situation)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[situation] = self._plan(values, specs, wanted)
        routes, note = plan
        if (notes := notes_of_call.get()) is not None:
            notes.append(note)
        return {route.wanted.name: route.value_in(values) for route in routes}

    def used(self, chunk: Chunk) -> Chunk:
        """Return the first `chunk_steps` actions of a list, array or tensor of them."""
        return chunk[: self.chunk_steps]  # type: ignore[index, no-any-return]

    def example(self, wanted: Sequence[ModelInput] | None = None) -> dict[str, Any]:
        """Return an observation that `fit` accepts, with its instruction, for timing and warm-up.

        If sizes are unknown, an image is 224 x 224 and a state is one number. If the inputs are
        unknown, there is one `image` and one `state`.
        """
        return example_observation(wanted, self.inputs, self.image_size)

    def _plan(
        self, values: Values, specs: Specs, wanted: Sequence[ModelInput] | None
    ) -> tuple[list[_Route], MappingNote]:
        try:
            paired = self._paired(values, specs, wanted)
        except WorldForgeError as error:
            raise WorldForgeError(_mapping_error_message(error, specs, wanted)) from None
        routes = [
            _Route(one, sources, self._change(one, sources, specs)) for one, sources in paired
        ]
        taken = {source.key for route in routes for source in route.sources}
        rows = {route.wanted.name: self._describe_route(route, specs) for route in routes}
        rows |= {one.name: "nothing" for one in wanted or () if one.name not in rows}
        unused = tuple(key for key in specs if key not in taken)
        return routes, MappingNote(tuple(rows.items()), unused, self.chunk_steps)

    def _paired(
        self, values: Values, specs: Specs, wanted: Sequence[ModelInput] | None
    ) -> list[tuple[ModelInput, list[InputSource]]]:
        given = {
            name: [InputSource.found_in(specs, text) for text in texts]
            for name, texts in self.inputs.items()
        }
        if wanted is None:
            given = given or {
                self._text_input if key == INSTRUCTION else key: [InputSource(key, key)]
                for key in specs
            }
            wanted = [
                ModelInput(name, specs[sources[0].key].kind if sources else "state", required=False)
                for name, sources in given.items()
            ]
        if unknown := given.keys() - {one.name for one in wanted}:
            raise WorldForgeError(f"the model has no input {min(unknown)!r}")
        for one in wanted:
            if one.name in given:
                _check_given(one, given[one.name], values, specs)
        if self._instruction is not None:
            given |= _assign_instruction(wanted, given)
        keys = {name: [source.key for source in sources] for name, sources in given.items()}
        matched = match_keys(wanted, specs, keys)
        given |= {name: [InputSource(key, key)] for name, key in matched.items()}
        return [(one, given[one.name]) for one in wanted if given.get(one.name)]

    def _change(
        self, wanted: ModelInput, sources: list[InputSource], specs: Specs
    ) -> FrameChange | None:
        if wanted.kind != "image":
            return None
        height, width, _ = specs[sources[0].key].shape
        size = self.image_size or wanted.shape
        if size is None or size == (height, width):
            return FrameChange(self._orientation)
        if self._resize is None and height * size[1] != width * size[0]:
            raise WorldForgeError(
                f"{sources[0].key} is {height} x {width}, and the model's {wanted.name} is "
                f"{size[0]} x {size[1]}. Set the option resize to stretch or pad, as in training"
            )
        return FrameChange(self._orientation, size, self._resize or "stretch")

    def _describe_route(self, route: _Route, specs: Specs) -> str:
        if route.sources[0].key == INSTRUCTION and self._instruction is not None:
            return f"the text {self._instruction!r}"
        parts = " + ".join(
            source.text if source.index_range else f"{source.key}: {specs[source.key]}"
            for source in route.sources
        )
        return ", ".join([parts, *(route.frame_change.steps() if route.frame_change else ())])


def _assign_instruction(
    wanted: Sequence[ModelInput], given: Mapping[str, list[InputSource]]
) -> dict[str, list[InputSource]]:
    """Assign the option `instruction` to the text inputs, ahead of any text in the observation."""
    texts = [one.name for one in wanted if one.kind == "text" and one.name not in given]
    if not texts and not any(one.key == INSTRUCTION for each in given.values() for one in each):
        raise WorldForgeError(
            f'the option instruction, whose key is "{INSTRUCTION}", goes to no input of the model'
        )
    return {name: [InputSource(INSTRUCTION, INSTRUCTION)] for name in texts}


def _joined(sources: list[InputSource], values: Values) -> Any:
    if len(sources) == 1:
        return sources[0].value_in(values)
    return np.concatenate([source.value_in(values).ravel() for source in sources])


def _check_given(
    wanted: ModelInput, sources: list[InputSource], values: Values, specs: Specs
) -> None:
    if not sources:
        if wanted.required:
            raise WorldForgeError(f"the model cannot do without {wanted.name}")
        return
    if sources[1:] and any(specs[source.key].kind != "state" for source in sources):
        raise WorldForgeError(f"only states can be joined, so {wanted.name} takes one key")
    if not accepts(wanted, spec := ValueSpec.of(_joined(sources, values))):
        texts = " + ".join(source.text for source in sources)
        raise WorldForgeError(f"{texts} is {spec}, which the model's {wanted.name} cannot take")


def _mapping_error_message(
    error: WorldForgeError, specs: Specs, wanted: Sequence[ModelInput] | None
) -> str:
    has = "; ".join(f"{key}: {spec}" for key, spec in specs.items()) or "nothing"
    needs = "; ".join(f"{one.name}: {describe_input(one)}" for one in wanted or ())
    pattern = {one.name: "KEY" for one in wanted or () if one.kind != "text"} or {"INPUT": "KEY"}
    return (
        f"{error}. The observation has {has}.{f' The model takes {needs}.' if needs else ''} "
        f"Set the provider's option inputs to {json.dumps(pattern)}, where KEY may also be "
        '"KEY[0:4]", a list of keys to join, or null for an optional input'
    )


def _checked_inputs(value: object) -> dict[str, list[str]]:
    inputs = checks.mapping({} if value is None else value, "inputs")
    return {
        checks.text(name, "a key of inputs"): checks.list_of(checks.text)(
            [] if keys is None else [keys] if isinstance(keys, str) else keys, f"inputs[{name!r}]"
        )
        for name, keys in inputs.items()
    }


def _checked_size(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    sides = value if isinstance(value, list | tuple) else (value, value)
    size = tuple(checks.positive_count(side, "image_size") for side in sides)
    if len(size) != 2 or max(size) > _LARGEST_SIDE:
        checks.refuse("image_size", f"a side or [height, width], up to {_LARGEST_SIDE}", value)
    return size
