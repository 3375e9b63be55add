"""What a server's model takes and gives, and putting observations and actions in those terms."""

import json
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from worldforge_host import JSONDict, ModelInput, ProviderError, WorldForgeError, checked_array

_MODALITIES = ("video", "state", "language", "action")
_FRAME = ("height", "width", 3)


class Modality(NamedTuple):
    """`keys` have no prefix such as `video.`. `delta_indices` count steps from the present one."""

    keys: list[str]
    delta_indices: list[int]

    @property
    def steps(self) -> int:
        return len(self.delta_indices)


class Modalities(NamedTuple):
    video: Modality
    state: Modality
    language: Modality
    action: Modality
    dialect: int

    @classmethod
    def of(cls, reply: Any) -> Self:
        """Read the reply to `get_modality_config`, whose form gives the server's dialect away."""
        try:
            marked = reply["action"]
            dialect = (
                3 if "__ModalityConfig__" in marked else 1 if type(marked["as_json"]) is str else 2
            )
            video, state, language, action = (_modality(name, reply) for name in _MODALITIES)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ProviderError(
                f"the server's modality config is not GR00T's: {error!r}"
            ) from error
        return cls(video, state, language, action, dialect)

    def inputs(self, state_widths: Mapping[str, int]) -> list[ModelInput]:
        """Return what the model takes of one step."""
        self._check_states(state_widths)
        shapes = {key: (width,) for key, width in state_widths.items()}
        return [
            *(ModelInput(f"video.{key}", "image") for key in self.video.keys),
            *(ModelInput(f"state.{key}", "state", shapes.get(key)) for key in self.state.keys),
            *(ModelInput(f"language.{key}", "text") for key in self.language.keys),
        ]

    def has_time_axis(self, observation: Any) -> bool:
        """Tell whether an observation has the model's own cameras, each with several frames."""
        given = _flattened(observation) if isinstance(observation, Mapping) else {}
        return any(np.ndim(given.get(f"video.{key}", ())) > 3 for key in self.video.keys)

    def example(self, image_size: tuple[int, ...], state_widths: Mapping[str, int]) -> JSONDict:
        self._check_states(state_widths)
        frames = (1, self.video.steps, *image_size, 3)
        chance = np.random.default_rng(0)
        return {
            "video": {key: chance.integers(0, 256, frames, np.uint8) for key in self.video.keys},
            "state": {
                key: np.zeros((1, self.state.steps, state_widths.get(key, 1)), np.float32)
                for key in self.state.keys
            },
            "language": {key: [["pick up the cube"]] for key in self.language.keys},
        }

    def encode(self, observation: Any, *, is_flat: bool, is_strict: bool) -> JSONDict:
        """Check an observation, nested or flat, and give it the form that the server takes."""
        given = _flattened(observation)
        values: dict[tuple[str, str], Any] = {}
        for name, trailing, dtype in (("video", _FRAME, "uint8"), ("state", ("width",), "float32")):
            modality = getattr(self, name)
            for key in modality.keys:
                label, shape = f"{name}.{key}", (modality.steps, *trailing)
                array = checked_array(
                    given.pop(label, None), label, (1, *shape), shape, dtype=dtype
                )
                values[name, key] = array.reshape(1, *array.shape[-len(shape) :])
        texts = {
            key: given.pop(f"language.{key}", given.pop(key, None)) for key in self.language.keys
        }
        # Several keys are paraphrases, as in DROID, so one text serves those that have none.
        first = next((text for text in texts.values() if text is not None), None)
        for key, own in texts.items():
            text = _text(first if own is None else own, key)
            values["language", key] = [text] if is_flat else [[text]]
        if is_strict and given:
            raise WorldForgeError(f"the model takes no {min(given)}")
        if is_flat:
            return {
                (k if name == "language" else f"{name}.{k}"): v for (name, k), v in values.items()
            }
        return {
            name: {k: v for (n, k), v in values.items() if n == name} for name in _MODALITIES[:3]
        }

    def decode(self, reply: Any) -> dict[str, NDArray[np.float32]]:
        """Return each of the action's parts as (steps, width), in the model's order."""
        actions = reply[0] if isinstance(reply, list) and reply else reply
        if not isinstance(actions, dict):
            raise ProviderError("the server's reply holds no actions")
        parts: dict[str, NDArray[np.float32]] = {}
        steps: int | str = "steps"
        for key in self.action.keys:
            value = actions.get(key, actions.get(f"action.{key}"))
            try:
                array = checked_array(value, key, (1, steps, "width"), (steps, "width"), (steps,))
            except WorldForgeError as error:
                raise ProviderError(f"the server's action {error}") from None
            steps = array.shape[array.ndim == 3]
            parts[key] = array.reshape(steps, -1)
        return parts

    def _check_states(self, state_widths: Mapping[str, int]) -> None:
        if unknown := state_widths.keys() - set(self.state.keys):
            raise WorldForgeError(
                f"the model has no state {min(unknown)!r}, only {self.state.keys}"
            )


def _modality(name: str, reply: Any) -> Modality:
    if name not in reply:
        return Modality([], [0])
    config = reply[name]["as_json"]
    config = json.loads(config) if isinstance(config, str) else config
    keys = [key.removeprefix(f"{name}.") for key in config["modality_keys"]]
    return Modality(keys, list(map(operator.index, config["delta_indices"])))


def _flattened(observation: Any) -> JSONDict:
    if not isinstance(observation, Mapping):
        raise WorldForgeError("info needs an `observation` with video, state and language")
    flat: JSONDict = {}
    for name, value in observation.items():
        parts = value.items() if isinstance(value, Mapping) else [(None, value)]
        flat |= {f"{name}.{key}" if key else name: part for key, part in parts}
    return flat


def _text(value: Any, key: str) -> str:
    while isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if isinstance(value, np.ndarray):
        return _text(value.tolist(), key)
    if not isinstance(value, str):
        raise WorldForgeError(f"language.{key} must be one text")
    return value
