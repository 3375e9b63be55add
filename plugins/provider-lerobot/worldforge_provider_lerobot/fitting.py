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
# LIBERO's cameras in LeRobot's own evaluation, and in the data sets that were converted from RLDS.
_LIBERO_CAMERAS = {"agentview": ("image",), "wrist": ("image2", "wrist_image")}
_UNNAMED_CAMERAS = {"pixels", "frame"}


class Fitting:
    """Pairs keys with features by the user's `inputs`, then by LeRobot's names, then by shape."""

    def __init__(self, features: Features, options: MappingOptions) -> None:
        self._features = features
        self._options: MappingOptions = {**options, "resize": options.get("resize") or "stretch"}
        # LeRobot never resizes, and a fine-tuned checkpoint's config has the sizes of its base.
        self._resizes = bool(options.get("resize"))
        self._given = InputMapping(**options)
        self._mapping_for = lru_cache(maxsize=16)(self._plan)

    @property
    def changes_observations(self) -> bool:
        """Whether the user has set an option that chooses, turns or resizes inputs."""
        is_turned = self._options.get("orientation") not in (None, "upright")
        return bool(self._given.inputs or self._given.image_size or self._resizes or is_turned)

    def batch(self, observation: object, instruction: str | None) -> JSONDict:
        """Return what the pre-processor takes."""
        mapping, wanted = self._mapping_for(tuple(_keys_of(observation)))
        values = mapping.fit(observation, instruction, wanted)
        task = values.pop(TASK, None)
        return self._features.batch(values, task)

    def example(self) -> JSONDict:
        """Return an observation that `batch` takes, with images of the config's sizes."""
        return self._given.example(self._wanted(None, is_sized=True))

    def _plan(self, keys: tuple[str, ...]) -> tuple[InputMapping, list[ModelInput]]:
        taken = {key for sources in self._given.inputs.values() for key in sources}
        others = _LIBERO_CAMERAS if "agentview" in keys else {}
        names = {
            key: self._feature_of(key, others.get(key, ())) for key in keys if key not in taken
        }
        claims = Counter(names.values())  # Between `agent_pos` and `state`, the shape decides.
        inputs = {name: [key] for key, name in names.items() if name and claims[name] == 1}
        inputs |= self._given.inputs
        features, needed = self._features, None
        if features.may_lack_cameras:
            trained = features.trained_cameras
            # It needs one camera, which is its first unless names on both sides could tell.
            is_unnamed = _UNNAMED_CAMERAS.intersection(keys) and not features.renames
            if (is_unnamed or not trained[1:]) and not any(map(inputs.get, features.cameras)):
                needed = next((name for name in trained if name not in inputs), None)
            # Those that were empty in training stay so, unless a name fills them.
            inputs = {name: [] for name in features.cameras if name not in trained} | inputs
        options: MappingOptions = {**self._options, "inputs": inputs}
        return InputMapping(**options), self._wanted(needed, self._resizes)

    def _feature_of(self, key: str, other_names: tuple[str, ...]) -> str | None:
        camera = key.removeprefix("pixels.")
        cameras = (f"observation.images.{name}" for name in (camera, *other_names))
        names = (key, _FEATURE_OF.get(key, f"observation.{key}"), *cameras)
        renamed = (self._features.renames.get(name, name) for name in names)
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
