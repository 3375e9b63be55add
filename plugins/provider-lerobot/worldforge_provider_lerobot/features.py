"""What a policy takes, as its checkpoint says, and arrays in the form that LeRobot gives it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from lerobot.configs.types import FeatureType

import torch
from worldforge_host import JSONDict, WorldForgeError

# Those of a normaliser's statistics that have their feature's shape.
_STATISTICS = ("mean", "min", "q01", "q10")


class Features:
    """The policy's inputs. Empty cameras are not among them, as the policy makes those itself.

    A fine-tuned checkpoint keeps its base's config. What it was trained on shows only in the
    statistics of its `normaliser`, and in `renames`, the `rename_map` of its training.
    """

    def __init__(self, config: Any, normaliser: Any, renames: dict[str, str]) -> None:
        empty_cameras = getattr(config, "empty_cameras", None)
        empty = {f"observation.images.empty_camera_{n}" for n in range(empty_cameras or 0)}
        self.shapes: dict[str, tuple[int, ...]] = {
            name: _trained_shape(name, feature, normaliser)
            for name, feature in config.input_features.items()
            if name not in empty and feature.type is not FeatureType.LANGUAGE
        }
        self.cameras = [name for name in config.image_features if name in self.shapes]
        seen = {*renames.values(), *(normaliser.stats if normaliser else ())}
        self.trained_cameras = [name for name in self.cameras if name in seen] or self.cameras
        self.renames = renames
        self.history: int = config.n_obs_steps
        self.may_lack_cameras = empty_cameras is not None
        self.reads_text = hasattr(config, "tokenizer_max_length")

    def batch(self, values: Mapping[str, Any], task: str | None) -> JSONDict:
        """Return a batch of one. An image is uint8 with channels last, or else floats already."""
        if self.reads_text and task is None:
            raise WorldForgeError(
                "the policy reads an instruction, and the task has none. Set the provider's option "
                "instruction to the text that it was trained with, which may be empty"
            )
        batch: JSONDict = {}
        for name, value in values.items():
            tensor = torch.from_numpy(np.array(value, np.float32))
            if name in self.cameras and is_frame(value):
                tensor = tensor.permute(2, 0, 1).contiguous() / 255
            batch[name] = tensor[None]
        return batch | {"task": [task or ""]}


def is_frame(value: object) -> bool:
    """Whether it is an image as environments and data sets give it: uint8, with channels last."""
    if not isinstance(value, np.ndarray):
        return False
    return value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] in (1, 3)


def _trained_shape(name: str, feature: Any, normaliser: Any) -> tuple[int, ...]:
    statistics = normaliser.stats.get(name, {}) if normaliser else {}
    shapes = [np.shape(statistics[key]) for key in _STATISTICS if key in statistics]
    if feature.type is FeatureType.VISUAL or not shapes or len(shapes[0]) != len(feature.shape):
        return tuple(feature.shape)
    # A processor that pads the state before it normalises declares the padded shape.
    is_declared = shapes[0] == tuple(normaliser.features.get(name, feature).shape)
    return tuple(feature.shape if is_declared else shapes[0])
