"""The factors of `--perturb`: what each does to a policy's observations or to its actions."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from worldforge_host.core.arrays import as_array
from worldforge_host.core.copies import copy_of
from worldforge_host.core.errors import CannotPerturbError

Array = NDArray[Any]
Generator = np.random.Generator

INSTRUCTION = "instruction"
_SMALLEST_SIDE = 8


class Task(NamedTuple):
    """An episode's first observation, action space and instruction."""

    observation: Any
    action_space: Any
    instruction: str | None


def unchanged(value: Any) -> Any:
    return value


@attrs.define
class Factor:
    """One episode's perturbation: what the policy is told, what it sees, and what is applied."""

    instruction: str | None
    seen: Callable[[Any], Any] = unchanged
    applied: Callable[[Any], Any] = unchanged
    # Whether it must also see the observations that the policy is not asked about.
    has_memory: bool = False
    # How many steps old the last observation that it gave was.
    age: int = 0


def delay(steps: int, task: Task, _: Generator) -> Factor:
    recent = deque[Any](maxlen=steps + 1)

    def seen(observation: Any) -> Any:
        recent.append(copy_of(observation))  # An environment may reuse its arrays.
        factor.age = len(recent) - 1
        return recent[0]

    factor = Factor(task.instruction, seen, has_memory=True)
    return factor


def dropped_frames(chance: float, task: Task, random: Generator) -> Factor:
    return Factor(task.instruction, seen=_repeating(chance, random), has_memory=True)


def sticky_actions(chance: float, task: Task, random: Generator) -> Factor:
    return Factor(task.instruction, applied=_repeating(chance, random))


def observation_noise(deviation: float, task: Task, random: Generator) -> Factor:
    keys = [key for key, part in _parts_of(task.observation).items() if _is_state(as_array(part))]
    return _on_parts(
        task, keys, "a state of floats", lambda one: one + random.normal(0, deviation, one.shape)
    )


def pixel_noise(deviation: float, task: Task, random: Generator) -> Factor:
    def noisy(image: Array) -> Array:
        noise = random.normal(0, deviation, image.shape)
        if image.dtype == np.uint8:
            return np.clip(np.round(image + noise), 0, 255)
        return np.clip(image + noise / 255, 0, 1)

    keys = [key for key, part in _parts_of(task.observation).items() if _has_pixels(as_array(part))]
    return _on_parts(task, keys, "an image of uint8, or of floats from 0 to 1", noisy)


def blank(name: str, task: Task, _: Generator) -> Factor:
    keys = [key for key in _parts_of(task.observation) if f".{name}." in f".{key}."]
    if name == INSTRUCTION:
        if not (keys or task.instruction):
            raise CannotPerturbError("the task has no instruction")
        task = task._replace(instruction=task.instruction and "")
        if not keys:
            return Factor(task.instruction)
    return _on_parts(task, keys, f"the key {name!r}", np.zeros_like)


def action_noise(share: float, task: Task, random: Generator) -> Factor:
    def noisy(action: Array, low: Array, high: Array) -> Any:
        return action + (high - low) / 2 * random.normal(0, share, action.shape)

    return _on_boxes(task, noisy)


def action_gain(gain: float, task: Task, _: Generator) -> Factor:
    def scaled(action: Array, low: Array, high: Array) -> Any:
        centre = (low + high) / 2
        return centre + gain * (action - centre)

    return _on_boxes(task, scaled)


# Each builds an episode's factor from a level, or raises `CannotPerturbError` if it cannot apply.
FACTORS: dict[str, Callable[[Any, Task, Generator], Factor]] = {
    "delay": delay,
    "observation_noise": observation_noise,
    "pixel_noise": pixel_noise,
    "dropped_frames": dropped_frames,
    "sticky_actions": sticky_actions,
    "action_noise": action_noise,
    "action_gain": action_gain,
    "blank": blank,
}


def _repeating(chance: float, random: Generator) -> Callable[[Any], Any]:
    last = None

    def maybe_repeat(value: Any) -> Any:
        nonlocal last
        if last is None or random.random() >= chance:
            last = copy_of(value)
        return copy_of(last)

    return maybe_repeat


def _on_parts(
    task: Task, keys: Sequence[str], needs: str, changed: Callable[[Array], Array]
) -> Factor:
    """Change the parts of an observation that have these keys. Text becomes empty."""
    if not keys:
        raise CannotPerturbError(f"it needs {needs}, and {_listed(_parts_of(task.observation))}")

    def change(key: str, part: Any) -> Any:
        if key not in keys or isinstance(part, str):
            return "" if key in keys else part
        array = as_array(part)
        return _like(part, np.asarray(changed(array)).astype(array.dtype))

    return Factor(task.instruction, seen=lambda observation: _with_parts(observation, change))


def _on_boxes(task: Task, changed: Callable[[Array, Array, Array], Array]) -> Factor:
    """Change the continuous parts of an action, and push none of them out of its box."""
    parts = _parts_of(_bounds_in(task.action_space))
    boxes = {key: bounds for key, bounds in parts.items() if bounds is not None}
    # Some spaces write the largest float for an open end.
    if not (boxes and all(np.all(np.abs(ends) < 1e30) for ends in boxes.values())):
        lack = "have no bounds" if boxes else "are not continuous"
        raise CannotPerturbError(f"it needs a box of actions, and these {lack}")

    def change(key: str, part: Any) -> Any:
        if key not in boxes:
            return part
        (low, high), given = boxes[key], np.asarray(part)
        inside = np.clip(changed(given, low, high), np.minimum(low, given), np.maximum(high, given))
        return np.asarray(inside, given.dtype if given.dtype.kind == "f" else float)

    return Factor(task.instruction, applied=lambda action: _with_parts(action, change))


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


def _is_state(array: Array) -> bool:
    return array.dtype.kind == "f" and not _is_image(array)


def _has_pixels(array: Array) -> bool:
    """Floats outside 0 to 1, such as those of a depth map, have no scale for pixel noise."""
    return _is_image(array) and (array.dtype == np.uint8 or 0 <= array.min() <= array.max() <= 1)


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
