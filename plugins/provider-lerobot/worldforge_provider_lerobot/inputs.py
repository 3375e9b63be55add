"""From a call's arguments to batches for the policy, whichever form its observations have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import torch
from worldforge_host import JSONDict, MappingOptions, WorldForgeError, checked_array
from worldforge_provider_lerobot.features import Features, is_frame
from worldforge_provider_lerobot.fitting import TASK, Fitting

# How a control task names what LeRobot calls an observation's features.
_TASK_KEY_OF = {"observation.state": "state", "observation.environment_state": "environment_state"}
_EXAMPLE_TASK = "pick up the cube"


class Inputs:
    """Reads the policy's own features and a control task's `info`, and has the rest fitted."""

    def __init__(self, features: Features, options: MappingOptions) -> None:
        self.features = features
        self._fitting = Fitting(features, options)
        self._instruction = options.get("instruction")

    def example(self) -> JSONDict:
        """Return an `info` that both `select_actions` and `act` can be timed on."""
        if self._fitting.changes_observations:
            return {"observation": self._fitting.example()}
        chance, shapes = np.random.default_rng(0), self.features.shapes
        values = {name: chance.random(shape, np.float32) for name, shape in shapes.items()}
        key = "instruction" if self.features.reads_text else TASK  # `act` gets only the former.
        return {"observation": values, key: _EXAMPLE_TASK}

    def of_step(self, observation: Any, instruction: str | None) -> JSONDict:
        """Return the batch for one step of an episode."""
        if self._has_features(observation) and self._is_prepared(observation):
            return self._of_features(observation, instruction)[-1]
        return self._fitting.batch(observation, instruction)

    def of_rows(self, observations: Any, instructions: Sequence[str | None] | None) -> JSONDict:
        """Return the batch for one step of several episodes, each with its own instruction."""
        rows = _rows_of(observations)
        pairs = zip(rows, instructions or [None] * len(rows), strict=True)
        batches = [self.of_step(row, instruction) for row, instruction in pairs]
        tasks = [batch.pop(TASK)[0] for batch in batches]
        joined = {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
        return joined | {TASK: tasks}

    def of_info(self, info: Mapping[str, Any]) -> list[JSONDict]:
        """Return a batch for each observation in `info`, oldest first: one, or a whole history."""
        task = info.get(TASK) or info.get("instruction", info.get(TASK))
        if "observation" in info:
            if self._has_features(observation := info["observation"]):
                return self._of_features(observation, task)
            return [self._fitting.batch(observation, task)]
        if "state" not in info:
            names = ", ".join(self.features.shapes)
            raise WorldForgeError(f"info needs an `observation` with {names}")
        moments = [info["previous"], info] if "previous" in info else [info]
        batches = [self._of_task(moment, task) for moment in moments[-self.features.history :]]
        return self._whole_history(batches)

    def _has_features(self, observation: object) -> bool:
        """Whether it needs no fitting, as it has the features by name, and no camera's frame."""
        if self._fitting.changes_observations or not isinstance(observation, Mapping):
            return False
        features = self.features
        if any(is_frame(observation.get(name)) for name in features.cameras):
            return False
        missing = features.shapes.keys() - observation.keys()
        may_lack = features.may_lack_cameras and observation.keys() <= {*features.shapes, TASK}
        return not missing or (may_lack and missing < set(features.cameras))

    def _is_prepared(self, observation: Mapping[str, Any]) -> bool:
        """Whether its features hold what `InputMapping` does not take: float images, or stacks."""
        return bool(self.features.cameras) or any(
            np.ndim(observation[name]) > len(shape) for name, shape in self.features.shapes.items()
        )

    def _of_features(self, observation: Mapping[str, Any], task: str | None) -> list[JSONDict]:
        names = filter(observation.__contains__, self.features.shapes)
        histories = {name: self._history(name, observation[name]) for name in names}
        task = observation.get(TASK) or task
        return [
            self._batch(
                {name: rows[max(step, -len(rows))] for name, rows in histories.items()}, task
            )
            for step in range(-max(map(len, histories.values())), 0)
        ]

    def _history(self, name: str, value: Any) -> list[Any]:
        is_image = name in self.features.cameras
        shape: tuple[int | str, ...] = self.features.shapes[name]
        if is_image:
            shape = (shape[0], "height", "width")
        forms = dict.fromkeys([shape, (1, *shape), (self.features.history, *shape)])
        array = checked_array(value, name, *forms, within=(0, 1) if is_image else None)
        return list(array) if array.ndim > len(shape) else [array]

    def _of_task(self, info: Mapping[str, Any], task: str | None) -> JSONDict:
        features = self.features
        if self._fitting.changes_observations or features.may_lack_cameras:
            seen = {key: info.get(key) for key in (*_TASK_KEY_OF.values(), "frame")}
            return self._fitting.batch(seen, task)
        return self._batch({name: self._task_value(name, info) for name in features.shapes}, task)

    def _task_value(self, name: str, info: Mapping[str, Any]) -> Any:
        shape = self.features.shapes[name]
        key = "frame" if self.features.cameras == [name] else _TASK_KEY_OF.get(name, name)
        if key not in info:
            raise WorldForgeError(
                f"the policy needs {name}, and this task gives only {', '.join(info)}; "
                "see whether the suite has an option for its observations"
            )
        if key != "frame":
            return checked_array(info[key], f"{key}, for {name},", shape)
        return checked_array(info[key], key, ("height", "width", shape[0]), dtype="uint8")

    def _whole_history(self, batches: list[JSONDict]) -> list[JSONDict]:
        """The oldest that is known stands for older ones, as at the start of an episode."""
        lacking = self.features.history - len(batches) if batches[1:] else 0
        return [*(dict(batches[0]) for _ in range(lacking)), *batches]

    def _batch(self, values: Mapping[str, Any], task: str | None) -> JSONDict:
        return self.features.batch(values, task if self._instruction is None else self._instruction)


def _rows_of(stack: Any) -> list[Any]:
    """Split stacked observations. An empty dict within them has no rows, and is left out."""
    if isinstance(stack, Mapping):
        parts = {key: rows for key, part in stack.items() if (rows := _rows_of(part))}
        return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]
    if isinstance(stack, tuple):
        return list(zip(*map(_rows_of, stack), strict=True))
    return list(stack)
