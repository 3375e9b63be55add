"""The forms that a call's `info` can have: the model's own, a control task's, an environment's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import torch
from worldforge_host import BenchmarkInputs, WorldForgeError, checked_array
from worldforge_provider_leworldmodel.moves import Moves
from worldforge_provider_leworldmodel.rollouts import FROM_PIXELS, Scaler, frames_in, model_steps
from worldforge_provider_leworldmodel.settings import Conventions
from worldforge_provider_leworldmodel.world_model import Situation, WorldModel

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
        """Return the caller's candidates as the model's (candidates, steps, width)."""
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
        """Return the plans as they are, since the model's own actions have no bounds."""
        return plans

    def controls(self, plan: torch.Tensor) -> list[list[float]]:
        """Return the values of the plan's actions."""
        return list(plan.tolist())


class TaskView:
    """Camera frames, and actions as targets for `state`. A model's step is several moves."""

    def __init__(
        self, info: Mapping[str, Any], model: WorldModel, conventions: Conventions
    ) -> None:
        frame, goal = (model.normalised(_frame(info, name)) for name in ("frame", "goal_frame"))
        self.situation = Situation(frame, goal[0])
        self._moves = Moves(info, conventions)
        self._width, self._axes = model.action_width, self._moves.axes
        if self._width % self._axes:
            raise WorldForgeError(
                f"this task's actions have {self._axes} values, which does not fit the model's "
                f"{self._width} a step"
            )

    def candidates(self, value: object) -> torch.Tensor:
        """Return the model's steps for sequences of targets. The last is held to fill its step."""
        shape = ("candidates", "steps", self._axes)
        targets = checked_array(value, "action_candidates", shape, dtype="float64")
        waiting = -targets.shape[1] % (self._width // self._axes)
        held = torch.from_numpy(np.pad(targets, [(0, 0), (0, waiting), (0, 0)], "edge"))
        return self._moves.toward(held).reshape(len(held), -1, self._width)

    def past_actions(self) -> torch.Tensor:
        """Return no steps, since a task gives one frame."""
        return torch.zeros(0, self._width)

    def bounded(self, plans: torch.Tensor) -> torch.Tensor:
        """Return the plans as they will be executed, with their targets within the bounds."""
        return self._moves.bounded(plans.reshape(len(plans), -1, self._axes)).reshape(plans.shape)

    def controls(self, plan: torch.Tensor) -> list[list[float]]:
        """Return the plan's targets."""
        return list(self._moves.targets(plan.reshape(1, -1, self._axes))[0].tolist())


class EnvironmentView:
    """An `observation` with its `goal` frame, and actions as the environment takes them."""

    def __init__(
        self, info: Mapping[str, Any], model: WorldModel, conventions: Conventions
    ) -> None:
        observation, space = info["observation"], info["action_space"]
        if not isinstance(observation, Mapping) or "goal" not in observation:
            raise WorldForgeError(
                "to plan, the model needs an observation with an image and the image `goal`. For "
                f"an environment of stable-worldmodel that draws its goal, give {FROM_PIXELS}"
            )
        if space["type"] != "Box" or len(space["shape"]) != 1:
            raise WorldForgeError("the model plans only for a Box of actions with one axis")
        seen = {key: part for key, part in observation.items() if key != "goal"}
        frame = frames_in(seen, conventions.image_key, is_stacked=False)
        goal = model.normalised(_frame(observation, "goal"))[0]
        self.situation = Situation(model.normalised(frame), goal)
        self._conventions, self._width = conventions, model.action_width
        self._scaler = Scaler(conventions, space["shape"][0], self._width)

    def candidates(self, value: object) -> torch.Tensor:
        """Return the model's steps for sequences of the environment's actions."""
        return model_steps(value, None, 1, self._conventions, self._width)

    def past_actions(self) -> torch.Tensor:
        """Return no steps, since an observation has one frame."""
        return torch.zeros(0, self._width)

    def bounded(self, plans: torch.Tensor) -> torch.Tensor:
        """Return the plans as they are: the library's planner heeds no bounds either."""
        return plans

    def controls(self, plan: torch.Tensor) -> list[list[float]]:
        """Return the plan's actions."""
        return list(self._scaler.actions(plan).tolist())


View = ModelView | TaskView | EnvironmentView


def view_of(info: Mapping[str, Any], model: WorldModel, conventions: Conventions) -> View:
    """Read `info` in the form that it has."""
    if "action_bounds" in info:
        return TaskView(info, model, conventions)
    if "observation" in info and "action_space" in info:
        return EnvironmentView(info, model, conventions)
    return ModelView(info, model)


def example_inputs(model: WorldModel) -> BenchmarkInputs:
    """Return random inputs of the model's own sizes."""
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


def _frame(info: Mapping[str, Any], name: str) -> torch.Tensor:
    if name not in info:
        raise WorldForgeError(
            f"the model needs a {name}; see whether the suite has an option for its observations"
        )
    frame = checked_array(info[name], name, ("height", "width", 3), dtype="uint8")
    return torch.from_numpy(frame)[None]
