"""The factors of `--perturb`: what each does to a policy's observations or to its actions."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worldforge_host.core.arrays import as_array
from worldforge_host.core.copies import copy_of
from worldforge_host.core.errors import CannotPerturbError

Array = NDArray[Any]

INSTRUCTION = "instruction"
_SMALLEST_SIDE = 8


class Task(NamedTuple):
    """An episode's first observation, action space and instruction."""

    observation: Any
    action_space: Any
    instruction: str | None


class Factor:
    """One episode's perturbation. Building it raises `CannotPerturbError` if it cannot apply."""

    # What a level must be, and the highest one.
    levels: ClassVar[str] = "a number from 0"
    highest: ClassVar[float] = 1e12
    # Whether it must also see the observations that the policy is not asked about.
    has_memory: ClassVar[bool] = False
    # How many steps old the last observation that it gave was.
    age = 0

    def __init__(self, level: Any, task: Task, random: np.random.Generator) -> None:
        self._level, self._random, self.instruction = level, random, task.instruction
        self._prepare(task)

    def seen(self, observation: Any) -> Any:
        return observation

    def applied(self, action: Any) -> Any:
        return action

    def _prepare(self, task: Task) -> None:
        pass


class Delay(Factor):
    levels, highest, has_memory = "a whole number of steps up to 10,000", 10_000, True

    def _prepare(self, task: Task) -> None:
        self._recent = deque[Any](maxlen=self._level + 1)

    def seen(self, observation: Any) -> Any:
        self._recent.append(copy_of(observation))  # An environment may reuse its arrays.
        self.age = len(self._recent) - 1
        return self._recent[0]


class _Repeats(Factor):
    levels, highest = "a chance from 0 to 1", 1
    _last: Any = None

    def _maybe_repeat(self, value: Any) -> Any:
        if self._last is None or self._random.random() >= self._level:
            self._last = copy_of(value)
        return copy_of(self._last)


class DroppedFrames(_Repeats):
    has_memory = True

    def seen(self, observation: Any) -> Any:
        return self._maybe_repeat(observation)


class StickyActions(_Repeats):
    def applied(self, action: Any) -> Any:
        return self._maybe_repeat(action)


class _OnParts(Factor):
    """Changes some parts of an observation. The first observation decides which."""

    _needs: str

    def _prepare(self, task: Task) -> None:
        parts = _parts_of(task.observation)
        self._keys = {key for key, part in parts.items() if self._takes(key, part)}
        if not self._keys:
            raise CannotPerturbError(f"it needs {self._needs}, and {_listed(parts)}")

    def seen(self, observation: Any) -> Any:
        def change(key: str, part: Any) -> Any:
            if key not in self._keys or isinstance(part, str):
                return "" if key in self._keys else part
            array = as_array(part)
            return _like(part, np.asarray(self._changed(array)).astype(array.dtype))

        return _with_parts(observation, change)

    def _takes(self, key: str, part: Any) -> bool:
        raise NotImplementedError

    def _changed(self, array: Array) -> Array:
        raise NotImplementedError


class ObservationNoise(_OnParts):
    _needs = "a state of floats"

    def _takes(self, key: str, part: Any) -> bool:
        return (array := as_array(part)).dtype.kind == "f" and not _is_image(array)

    def _changed(self, array: Array) -> Array:
        return array + self._random.normal(0, self._level, array.shape)


class PixelNoise(_OnParts):
    _needs = "an image of uint8, or of floats from 0 to 1"

    def _takes(self, key: str, part: Any) -> bool:
        array = as_array(part)
        return _is_image(array) and (
            array.dtype == np.uint8 or 0 <= array.min() <= array.max() <= 1
        )

    def _changed(self, array: Array) -> Array:
        noise = self._random.normal(0, self._level, array.shape)
        if array.dtype == np.uint8:
            return np.clip(np.round(array + noise), 0, 255)
        return np.clip(array + noise / 255, 0, 1)


class Blank(_OnParts):
    levels = "a key of the observation, or instruction"

    def _prepare(self, task: Task) -> None:
        self._keys, self._needs = set(), f"the key {self._level!r}"
        try:
            super()._prepare(task)
        except CannotPerturbError:
            if self._level != INSTRUCTION:
                raise
            if not task.instruction:
                raise CannotPerturbError("the task has no instruction") from None
        if self._level == INSTRUCTION and task.instruction:
            self.instruction = ""

    def _takes(self, key: str, part: Any) -> bool:
        return f".{self._level}." in f".{key}."

    def _changed(self, array: Array) -> Array:
        return np.zeros_like(array)


class _OnBoxes(Factor):
    """Changes the continuous parts of an action, and pushes none of them out of its box."""

    def _prepare(self, task: Task) -> None:
        parts = _parts_of(_bounds_in(task.action_space))
        self._boxes = {key: bounds for key, bounds in parts.items() if bounds is not None}
        # Some spaces write the largest float for an open end.
        are_bounded = all(np.all(np.abs(ends) < 1e30) for ends in self._boxes.values())
        if not (self._boxes and are_bounded):
            lack = "have no bounds" if self._boxes else "are not continuous"
            raise CannotPerturbError(f"it needs a box of actions, and these {lack}")

    def applied(self, action: Any) -> Any:
        def change(key: str, part: Any) -> Any:
            if key not in self._boxes:
                return part
            (low, high), given = self._boxes[key], np.asarray(part)
            changed = self._changed(given, (low + high) / 2, (high - low) / 2)
            inside = np.clip(changed, np.minimum(low, given), np.maximum(high, given))
            return np.asarray(inside, given.dtype if given.dtype.kind == "f" else float)

        return _with_parts(action, change)

    def _changed(self, action: Array, centre: Array, half_width: Array) -> Any:
        raise NotImplementedError


class ActionNoise(_OnBoxes):
    def _changed(self, action: Array, centre: Array, half_width: Array) -> Any:
        return action + half_width * self._random.normal(0, self._level, action.shape)


class ActionGain(_OnBoxes):
    def _changed(self, action: Array, centre: Array, half_width: Array) -> Any:
        return centre + self._level * (action - centre)


FACTORS: dict[str, type[Factor]] = {
    "delay": Delay,
    "observation_noise": ObservationNoise,
    "pixel_noise": PixelNoise,
    "dropped_frames": DroppedFrames,
    "sticky_actions": StickyActions,
    "action_noise": ActionNoise,
    "action_gain": ActionGain,
    "blank": Blank,
}


def _with_parts(tree: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """Rebuild dicts and tuples, with each other part changed. A part's key is its dotted path."""

    def rebuilt(name: object, part: Any) -> Any:
        return _with_parts(part, change, f"{key}.{name}" if key else str(name))

    if isinstance(tree, Mapping):
        return {name: rebuilt(name, part) for name, part in tree.items()}
    if isinstance(tree, tuple) or (isinstance(tree, list) and not all(map(np.isscalar, tree))):
        return getattr(tree, "_make", type(tree))(map(rebuilt, range(len(tree)), tree))
    return change(key, tree)


def _parts_of(tree: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    _with_parts(tree, found.setdefault)
    return found


def _bounds_in(space: Any) -> Any:
    """Return each continuous part's bounds, in the dicts and tuples that the actions have."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return {name: _bounds_in(part) for name, part in parts.items()}
    if isinstance(parts, Sequence):
        return tuple(map(_bounds_in, parts))
    is_continuous = hasattr(space, "low") and np.dtype(space.dtype).kind == "f"
    return np.array([space.low, space.high], float) if is_continuous else None


def _is_image(array: Array) -> bool:
    """Tell whether an array is an image: uint8 with two sides, or floats with channels too."""
    sides = sum(size >= _SMALLEST_SIDE for size in array.shape)
    if array.dtype == np.uint8:
        return array.ndim > 2 or sides == 2
    return array.dtype.kind == "f" and array.ndim > 2 and sides >= 2


def _like(original: Any, array: Array) -> Any:
    if hasattr(original, "new_tensor"):
        return original.new_tensor(array)
    if isinstance(original, np.ndarray | np.generic):
        return array if isinstance(original, np.ndarray) else array[()]
    return array.tolist()


def _listed(parts: Mapping[str, Any]) -> str:
    arrays = {key: as_array(part) for key, part in list(parts.items())[:20]}
    forms = (f"{key} {array.dtype} {array.shape}".strip() for key, array in arrays.items())
    return f"the observation has: {', '.join(forms)}"
