"""The two forms that a call's `info` can have: the model's own, and a control task's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import torch
from worldforge_host import BenchmarkInputs, WorldForgeError, checked_array
from worldforge_provider_leworldmodel.settings import MoveScale
from worldforge_provider_leworldmodel.world_model import Situation, WorldModel

_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
# Normalised pixels stay within 3 or so. This catches those that still run to 255.
_NORMALISED = (-10, 10)


class ModelView:
    """Normalised `pixels` and `goal`, and actions in the model's own terms."""

    def __init__(self, info: Mapping[str, Any], model: WorldModel) -> None:
        self._info, self._width = info, model.action_width
        image = (3, model.image_size, model.image_size)
        frames = _images(info.get("pixels"), "pixels", ("frames", *image))
        self.situation = Situation(frames, _images(info.get("goal"), "goal", (1, *image))[0])

    def candidates(self, value: object) -> torch.Tensor:
        shape = ("candidates", "steps", self._width)
        array = checked_array(value, "action_candidates", (1, *shape), shape)
        if array.shape[-2] < (frames := len(self.situation.frames)):
            raise WorldForgeError(f"a candidate needs {frames} steps at least, one for each frame")
        return torch.from_numpy(array.reshape(array.shape[-3:]))

    def past_actions(self) -> torch.Tensor:
        """Return the steps that led from each frame to the next."""
        if (frames := len(self.situation.frames)) == 1:
            return torch.zeros(0, self._width)
        shape = (frames, self._width)
        array = checked_array(self._info.get("action"), "action", (1, 1, *shape), shape)
        return torch.from_numpy(array.reshape(shape)[:-1])

    def bounded(self, plans: torch.Tensor) -> torch.Tensor:
        return plans

    def controls(self, plan: torch.Tensor) -> list[list[float]]:
        return list(plan.tolist())


class TaskView:
    """Camera frames, and actions as targets for `state`. A model's step is several moves."""

    def __init__(self, info: Mapping[str, Any], model: WorldModel, scale: MoveScale) -> None:
        frame, goal = (
            _normalised(info, name, model.image_size) for name in ("frame", "goal_frame")
        )
        self.situation = Situation(frame[None], goal)
        self._origin = torch.from_numpy(checked_array(info.get("state"), "state", ("width",)))
        self._width, self._axes = model.action_width, len(self._origin)
        if self._width % self._axes or {len(scale.mean), len(scale.std)} - {1, self._axes}:
            raise WorldForgeError(
                f"this task's actions have {self._axes} values, which does not fit the model's "
                f"{self._width} a step, or the lengths of move_mean and move_std"
            )
        bounds = checked_array(info.get("action_bounds"), "action_bounds", (2, self._axes))
        self._low, self._high = torch.from_numpy(bounds)
        self._unit, self._mean, self._std = (
            scale.unit,
            torch.tensor(scale.mean),
            torch.tensor(scale.std),
        )

    def candidates(self, value: object) -> torch.Tensor:
        array = checked_array(value, "action_candidates", ("candidates", "steps", self._axes))
        return self._steps(torch.from_numpy(array))

    def past_actions(self) -> torch.Tensor:
        return torch.zeros(0, self._width)

    def bounded(self, plans: torch.Tensor) -> torch.Tensor:
        return self._steps(self._targets(plans))

    def controls(self, plan: torch.Tensor) -> list[list[float]]:
        return list(self._targets(plan[None])[0].tolist())

    def _steps(self, targets: torch.Tensor) -> torch.Tensor:
        moves = targets.diff(dim=1, prepend=self._origin.expand(len(targets), 1, -1))
        waiting = -moves.shape[1] % (self._width // self._axes)
        moves = torch.nn.functional.pad(moves, (0, 0, 0, waiting))
        return ((moves / self._unit - self._mean) / self._std).reshape(len(moves), -1, self._width)

    def _targets(self, plans: torch.Tensor) -> torch.Tensor:
        moves = (plans.reshape(len(plans), -1, self._axes) * self._std + self._mean) * self._unit
        return (self._origin + moves.cumsum(dim=1)).clamp(self._low, self._high)


def view_of(info: Mapping[str, Any], model: WorldModel, scale: MoveScale) -> ModelView | TaskView:
    return TaskView(info, model, scale) if "action_bounds" in info else ModelView(info, model)


def example_inputs(model: WorldModel) -> BenchmarkInputs:
    chance, size = np.random.default_rng(0), model.image_size
    info = {
        name: chance.standard_normal((1, 1, 1, 3, size, size), np.float32)
        for name in ("pixels", "goal")
    }
    candidates = chance.standard_normal((1, 16, 5, model.action_width), np.float32)
    return BenchmarkInputs(score_info=info, score_action_candidates=candidates, policy_info=info)


def _images(value: object, name: str, shape: tuple[int | str, ...]) -> torch.Tensor:
    array = checked_array(value, name, (1, "1 or candidates", *shape), shape, within=_NORMALISED)
    if array.ndim > len(shape) and (array[:, 1:] != array[:, :1]).any():
        raise WorldForgeError(f"{name} must be the same for all candidates: only the first is read")
    return torch.from_numpy(array if array.ndim == len(shape) else array[0, 0])


def _normalised(info: Mapping[str, Any], name: str, size: int) -> torch.Tensor:
    if name not in info:
        raise WorldForgeError(
            f"the model needs a {name}; see whether the suite has an option for its observations"
        )
    frame = checked_array(info[name], name, ("height", "width", 3), dtype="uint8")
    image = torch.from_numpy(frame).permute(2, 0, 1)[None] / 255
    resized = torch.nn.functional.interpolate(image, (size, size), mode="bilinear", antialias=True)
    return (resized[0] - _IMAGENET_MEAN) / _IMAGENET_STD
