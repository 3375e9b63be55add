"""Builds a synthetic observation that fits a model, for a benchmark without an environment."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from worldforge_host.providers.mapping.matching import ModelInput
from worldforge_host.providers.mapping.observations import INSTRUCTION, InputSource

_SIZE = (224, 224)
_TEXT = "pick up the cube"
_NAMES_AN_IMAGE = re.compile("image|pixel|cam|video|rgb|frame", re.IGNORECASE)


def example_observation(
    wanted: Sequence[ModelInput] | None,
    inputs: Mapping[str, list[str]],
    image_size: tuple[int, ...] | None,
) -> dict[str, Any]:
    """Return values under the keys that `inputs` names, and else under the inputs' own names."""
    if wanted is None:
        named = inputs or {name: [name] for name in ("image", "state", INSTRUCTION)}
        wanted = [_guess_input(name, keys) for name, keys in named.items()]
    rng = np.random.default_rng(0)
    observation: dict[str, Any] = {}
    for one in wanted:
        sources = [InputSource.parse(text) for text in inputs.get(one.name, ())]
        if one.name not in inputs:
            sources = [InputSource(one.name, one.name)]
        if one.kind == "state":
            _add_states(observation, one.shape, sources)
        elif sources and one.kind == "image":
            size = image_size or one.shape or _SIZE
            observation[sources[0].key] = rng.integers(0, 256, (*size, 3), np.uint8)
        elif sources:
            observation[sources[0].key if one.name in inputs else INSTRUCTION] = _TEXT
    return observation


def _guess_input(name: str, keys: list[str]) -> ModelInput:
    """Guess an input's kind from its names. At worst, a server rejects the example."""
    if keys == [INSTRUCTION]:
        return ModelInput(name, "text")
    is_image = len(keys) == 1 and _NAMES_AN_IMAGE.search(f"{name} {keys[0]}")
    return ModelInput(name, "image" if is_image else "state")


def _add_states(
    observation: dict[str, Any], shape: tuple[int, ...] | None, sources: list[InputSource]
) -> None:
    """Add zeros for each state key: as few as its slice needs, padded to the model's shape."""
    for source in sources:
        size = max(source.min_size, np.size(observation.get(source.key, 0)))
        if source.index_range and (source.index_range.stop is None or source.index_range.stop < 0):
            size = max(size, source.min_size + 1)
        observation[source.key] = np.zeros(size, np.float32)
    if shape and sources:
        lacking = math.prod(shape) - sum(source.value_in(observation).size for source in sources)
        whole = [one for one in sources if not one.index_range or one.index_range.stop is None]
        if lacking > 0 and whole:
            size = observation[whole[-1].key].size + lacking
            is_alone = len(sources) == 1 and not sources[0].index_range
            observation[whole[-1].key] = np.zeros(shape if is_alone else size, np.float32)
