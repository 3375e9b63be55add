"""From an environment's observation to the policy's features, by way of `InputMapping`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from worldforge_host import InputMapping, JSONDict, MappingOptions, ModelInput
from worldforge_provider_lerobot.features import Features

TASK = "task"
# What LeRobot calls the observations of its simulators. Others become `observation.KEY`.
_FEATURE_OF = {"agent_pos": "observation.state", "pixels": "observation.image"}


class Fitting:
    """Pairs keys with features by the user's `inputs`, then by LeRobot's names, then by shape.

    `renames` is the `rename_map` that the policy was trained with.
    """

    def __init__(
        self, features: Features, renames: dict[str, str], options: MappingOptions
    ) -> None:
        self._features, self._renames, self._options = features, renames, options
        self._given = InputMapping(**options)
        self._mapping_for = lru_cache(maxsize=16)(self._plan)

    @property
    def changes_observations(self) -> bool:
        """Whether the user has set an option that chooses, turns or resizes inputs."""
        is_turned = self._options.get("orientation") not in (None, "upright")
        return bool(self._given.inputs or self._given.image_size or is_turned)

    def batch(self, observation: object, instruction: str | None) -> JSONDict:
        """Return what the pre-processor takes."""
        mapping, wanted = self._mapping_for(tuple(_keys_of(observation)))
        values = mapping.fit(observation, instruction, wanted)
        task = values.pop(TASK, None)
        return self._features.batch(values, task)

    def example(self) -> JSONDict:
        """Return an observation that `batch` takes, with images of the trained sizes."""
        return self._given.example(self._wanted(None, is_sized=True))

    def _plan(self, keys: tuple[str, ...]) -> tuple[InputMapping, list[ModelInput]]:
        taken = {key for sources in self._given.inputs.values() for key in sources}
        names = {key: self._feature_of(key) for key in keys if key not in taken}
        claims = Counter(names.values())  # Between `agent_pos` and `state`, the shape decides.
        inputs = {name: [key] for key, name in names.items() if name and claims[name] == 1}
        inputs |= self._given.inputs
        # A policy that masks missing cameras needs one, and takes those that it gets in a row.
        cameras = self._features.cameras
        has_camera = any(inputs.get(name) for name in cameras)
        needed = None if has_camera else next((n for n in cameras if n not in inputs), None)
        options: MappingOptions = {**self._options, "inputs": inputs}
        return InputMapping(**options), self._wanted(needed, not self._features.resizes)

    def _feature_of(self, key: str) -> str | None:
        camera = f"observation.images.{key.removeprefix('pixels.')}"
        names = (key, _FEATURE_OF.get(key, f"observation.{key}"), camera)
        renamed = (self._renames.get(name, name) for name in names)
        return next(filter(self._features.shapes.__contains__, renamed), None)

    def _wanted(self, needed_camera: str | None, is_sized: bool) -> list[ModelInput]:
        features, wanted = self._features, []
        for name, shape in features.shapes.items():
            if name in features.cameras:
                required = name == needed_camera or not features.may_lack_cameras
                wanted.append(ModelInput(name, "image", shape[1:] if is_sized else None, required))
            else:
                wanted.append(ModelInput(name, "state", shape))
        return [*wanted, ModelInput(TASK, "text", required=False)]


def _keys_of(observation: Any, prefix: str = "") -> Iterator[str]:
    """Yield the dotted keys of the top two levels, which are all that LeRobot has names for."""
    for key, value in observation.items() if isinstance(observation, Mapping) else ():
        if isinstance(value, Mapping):
            yield from () if prefix else _keys_of(value, f"{key}.")
        elif value is not None:
            yield f"{prefix}{key}"
