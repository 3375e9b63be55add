"""From a call's `info` to the observations that a policy takes."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

import torch
from worldforge_host import JSONDict, WorldForgeError, checked_array

# How a control task names what LeRobot calls an observation's features.
_TASK_KEY_OF = {"observation.state": "state", "observation.environment_state": "environment_state"}


class Inputs:
    def __init__(self, config: Any) -> None:
        self._shapes = {name: tuple(each.shape) for name, each in config.input_features.items()}
        self._images = list(config.image_features)
        self._steps: int = config.n_obs_steps

    def example(self) -> JSONDict:
        chance = np.random.default_rng(0)
        values = {name: chance.random(shape, np.float32) for name, shape in self._shapes.items()}
        return {"observation": values, "task": "pick up the cube"}

    def read(self, info: Mapping[str, Any]) -> list[JSONDict]:
        """Return the last observations, oldest first. The oldest that is known stands for older."""
        if "observation" in info:
            histories = {name: self._feature(name, info["observation"]) for name in self._shapes}
            task = info["observation"].get("task")
            if "action_space" in info and self._steps > 1:
                _warn_of_missing_history(self._steps)
        elif "state" in info:
            moments = [info["previous"], info] if "previous" in info and self._steps > 1 else [info]
            histories = {
                name: [self._of_task(name, each) for each in moments] for name in self._shapes
            }
            task = None
        else:
            raise WorldForgeError(f"info needs an `observation` with {', '.join(self._shapes)}")
        return [
            {name: history[max(step, -len(history))] for name, history in histories.items()}
            | {"task": task or info.get("task") or info.get("instruction", "")}
            for step in range(-self._steps, 0)
        ]

    def _feature(self, name: str, observation: Any) -> list[torch.Tensor]:
        if not isinstance(observation, Mapping):
            raise WorldForgeError(f"observation must be a dict with {', '.join(self._shapes)}")
        shape = self._shapes[name]
        if name in self._images and _is_frame(observation.get(name), shape):
            return [torch.tensor(observation[name]).permute(2, 0, 1) / 255]
        forms = dict.fromkeys([shape, (1, *shape), (self._steps, *shape)])
        within = (0, 1) if name in self._images else None
        array = checked_array(observation.get(name), name, *forms, within=within)
        return list(torch.from_numpy(array).reshape(-1, *shape))

    def _of_task(self, name: str, info: Mapping[str, Any]) -> torch.Tensor:
        shape = self._shapes[name]
        key = "frame" if self._images == [name] else _TASK_KEY_OF.get(name, name)
        if key not in info:
            raise WorldForgeError(
                f"the policy needs {name}, and this task gives only {', '.join(info)}; "
                "see whether the suite has an option for its observations"
            )
        if key != "frame":
            return torch.from_numpy(checked_array(info[key], f"{key}, for {name},", shape))
        frame = checked_array(info[key], key, ("height", "width", shape[0]), dtype="uint8")
        image = torch.from_numpy(frame).permute(2, 0, 1) / 255
        if image.shape == shape:
            return image
        resize = torch.nn.functional.interpolate
        return resize(image[None], shape[1:], mode="bilinear", antialias=True)[0]


def _is_frame(value: object, shape: tuple[int, ...]) -> bool:
    """Whether it is an image as environments and data sets give it: uint8, with channels last."""
    form = (np.dtype("uint8"), (*shape[1:], shape[0]))
    return isinstance(value, np.ndarray) and (value.dtype, value.shape) == form


@cache
def _warn_of_missing_history(steps: int) -> None:
    logging.getLogger("worldforge").warning(
        "the policy takes the last %d observations, and this suite gives one, which is repeated. "
        "So its actions differ from those in LeRobot's own loop",
        steps,
    )
