"""Action spaces: checking what a policy answers, and describing what it may answer.

Spaces are known by their attributes, so the host needs no Gymnasium. A check runs at every step:
for the few numbers of an action, plain Python is several times as fast as NumPy.
"""

import math
import reprlib
from collections.abc import Mapping, Sequence
from itertools import cycle
from operator import le
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host.core.json_values import JSONDict, type_name
from worldforge_host.providers.model_values import TUPLE_ADVICE

# An action as the environment gets it, and whether a continuous part of it is out of bounds.
Checked = tuple[Any, bool]

_CHUNK_ADVICE = "A chunk of actions has one more axis, of steps, in front"


class BadActionError(Exception):
    """An answer is no action of the space. The text says what was expected."""


class NotFiniteError(BadActionError):
    """An action holds a NaN or an infinity."""


class _WrongFormError(BadActionError):
    """An answer has not the shape or type of one action. It may still be a chunk."""


class ActionSpace:
    """A space of a kind that is not known here. Its own `contains` judges, if it has one."""

    has_continuous_part = False

    def __init__(self, space: Any, name: str) -> None:
        self._space, self._name = space, name

    def actions_in(self, answer: Any, most: int | None) -> Sequence[Checked]:
        """Check one action, or the first `most` of a chunk with a leading axis of steps."""
        try:
            return (self.check(answer),)
        except _WrongFormError as as_one_action:
            advice = TUPLE_ADVICE if isinstance(answer, tuple) else _CHUNK_ADVICE
            try:
                if chunk := [self.check(action) for action in self.steps_of(answer)[:most]]:
                    return chunk
            except _WrongFormError:
                pass
            raise BadActionError(f"{as_one_action}. {advice}") from None

    def holds_each_row(self, answers: Any) -> bool:
        """Tell at once that each row is one action within bounds. False only means: check each."""
        return False

    def check(self, action: Any) -> Checked:
        """Check one action."""
        if hasattr(self._space, "contains") and not self._space.contains(action):
            raise BadActionError(f"{self._name} must be in {self._space}, not {_shown(action)}")
        return action, False

    def check_controls(self, values: Any) -> Checked:
        """Check the values of an `Action.control`, which are flat, and floats in any space."""
        return self.check(values)

    def steps_of(self, chunk: Any) -> Any:
        """Split a chunk into its actions. A tuple is no chunk: it may be (action, value)."""
        has_axis = isinstance(chunk, list) or getattr(chunk, "ndim", 0) > 0
        return chunk if has_axis else ()

    def describe(self) -> JSONDict:
        """Describe the space in JSON."""
        return {"type": type_name(self._space)}


class _Numbers(ActionSpace):
    """Arrays of one shape, between a lowest and a highest one."""

    _noun = "numbers"

    def __init__(self, space: Any, name: str, kind: str, low: Any, high: Any) -> None:
        super().__init__(space, name)
        self._kind, self._shape, self._dtype = kind, tuple(space.shape), np.dtype(space.dtype)
        self._low, self._high = (np.broadcast_to(bound, self._shape) for bound in (low, high))

    def check_controls(self, values: Any) -> Checked:
        array = _array(values)
        if array.dtype.kind == "f" and not self.has_continuous_part and _are_whole(array):
            array = array.astype(np.int64)
        fits = array.ndim == 1 and array.size == math.prod(self._shape)
        # As a list, so that the values take the space's type.
        return self.check(array.reshape(self._shape).tolist() if fits else values)

    def describe(self) -> JSONDict:
        low, high = (
            np.where(np.isfinite(bound), bound.astype(object), np.array(None)).tolist()
            for bound in (self._low, self._high)
        )
        form = {"type": self._kind, "shape": list(self._shape), "dtype": self._dtype.name}
        return form | {"low": low, "high": high}

    def _of_right_form(self, action: Any, kinds: str) -> NDArray[Any]:
        array = action if type(action) is np.ndarray else _array(action)
        if array.shape != self._shape or array.dtype.kind not in kinds:
            raise _WrongFormError(f"{self._name} must be {self._form}, not {_shown(action)}")
        return array

    @property
    def _form(self) -> str:
        return f"{self._noun} with the shape {self._shape}"


class _Continuous(_Numbers):
    has_continuous_part = True

    def __init__(self, space: Any, name: str) -> None:
        super().__init__(space, name, "Box", space.low, space.high)
        self._lows, self._highs = _widened(self._low, -1), _widened(self._high, 1)

    def actions_in(self, answer: Any, most: int | None) -> Sequence[Checked]:
        if type(answer) is np.ndarray and answer.dtype.kind == "f":
            if answer.shape == self._shape:
                return (self._bounded(answer),)
            # Trying a chunk as one action first would word an error for every call.
            if answer.ndim and answer.size and answer.shape[1:] == self._shape:
                return [self.check(action) for action in answer[:most]]
        return super().actions_in(answer, most)

    def holds_each_row(self, answers: Any) -> bool:
        if type(answers) is not np.ndarray or answers.shape[1:] != self._shape:
            return False
        values = answers.ravel().tolist()
        return (
            answers.dtype.kind == "f"
            and all(map(le, cycle(self._lows), values))
            and all(map(le, values, cycle(self._highs)))
        )

    def check(self, action: Any) -> Checked:
        # An array is neither clipped nor cast: the environment gets it as in a bare loop.
        array = self._of_right_form(action, "fiub")
        if array is not action and not isinstance(action, np.generic):
            with np.errstate(over="ignore"):  # Plain numbers have no type, and take the space's.
                array = array.astype(self._dtype)
        return self._bounded(array)

    def _bounded(self, array: NDArray[Any]) -> Checked:
        values = array.ravel().tolist()
        if all(map(le, self._lows, values)) and all(map(le, values, self._highs)):
            return array, False
        if not all(map(math.isfinite, values)):
            raise NotFiniteError(f"{self._name} must be finite, not {reprlib.repr(values)}")
        return array, True


class _Integers(_Numbers):
    _noun = "integers"

    def __init__(self, space: Any, name: str, kind: str, low: Any, high: Any) -> None:
        super().__init__(space, name, kind, low, high)
        self._lows, self._highs = self._low.ravel().tolist(), self._high.ravel().tolist()

    def check(self, action: Any) -> Checked:
        # Stable-Baselines3 samples a MultiBinary as floats, which the space contains.
        array = self._of_right_form(action, "iubf" if self._kind == "MultiBinary" else "iub")
        if array.dtype.kind == "f" and not _are_whole(array):
            raise _WrongFormError(f"{self._name} must be {self._form}, not {_shown(action)}")
        values = array.ravel().tolist()
        if not (all(map(le, self._lows, values)) and all(map(le, values, self._highs))):
            low, high, found = map(reprlib.repr, (self._lows, self._highs, values))
            raise BadActionError(f"{self._name} must be from {low} to {high}, not {found}")
        is_ready = array is action and array.dtype.kind != "b"
        return array if is_ready else array.astype(self._dtype), False


class _Discrete(_Numbers):
    def __init__(self, space: Any, name: str) -> None:
        start = int(getattr(space, "start", 0))
        self._choices = range(start, start + int(space.n))
        super().__init__(space, name, "Discrete", start, self._choices[-1])

    def check(self, action: Any) -> Checked:
        number = action
        if type(action) is not int:
            # NumPy's integers stay what they are, as an environment may call their `item()`.
            array = self._of_right_form(action, "iub")
            number = int(array) if array.dtype.kind == "b" else array[()]
        if int(number) not in self._choices:
            raise BadActionError(f"{self._name} must be {self._form}, not {number}")
        return number, False

    @property
    def _form(self) -> str:
        return f"an integer from {self._choices[0]} to {self._choices[-1]}"


class _Text(ActionSpace):
    def check(self, action: Any) -> Checked:
        space = self._space
        if not isinstance(action, str):
            raise _WrongFormError(f"{self._name} must be text, not {_shown(action)}")
        if not space.min_length <= len(action) <= space.max_length:
            lengths = f"{space.min_length} to {space.max_length}"
            raise BadActionError(f"{self._name} must have {lengths} characters, not {len(action)}")
        if strange := set(action) - set(space.character_set):
            allowed = self.describe()["characters"][:100]
            raise BadActionError(f"{self._name} must be made of {allowed!r}, not {min(strange)!r}")
        return str(action), False

    def describe(self) -> JSONDict:
        return {
            "type": "Text",
            "min_length": self._space.min_length,
            "max_length": self._space.max_length,
            "characters": "".join(sorted(self._space.character_set)),
        }


class _Composite(ActionSpace):
    """A space with parts, by key or by position."""

    def __init__(self, space: Any, name: str, parts: Mapping[Any, Any]) -> None:
        super().__init__(space, name)
        self._parts = {key: read_space(part, f"{name}[{key!r}]") for key, part in parts.items()}
        self.has_continuous_part = any(part.has_continuous_part for part in self._parts.values())

    def _check_parts(self, action: Any) -> tuple[list[Any], bool]:
        checked = [part.check(action[key]) for key, part in self._parts.items()]
        return [value for value, _ in checked], any(is_outside for _, is_outside in checked)

    def _steps_of_parts(self, chunk: Any) -> list[tuple[Any, ...]]:
        """Split a chunk whose parts each have the axis of steps."""
        columns = [part.steps_of(chunk[key]) for key, part in self._parts.items()]
        return list(zip(*columns, strict=True)) if len(set(map(len, columns))) == 1 else []


class _Dict(_Composite):
    def check(self, action: Any) -> Checked:
        if not self._has_parts(action):
            expected = f"a dict with the keys {list(self._parts)}"
            raise _WrongFormError(f"{self._name} must be {expected}, not {_shown(action)}")
        values, is_outside = self._check_parts(action)
        return dict(zip(self._parts, values, strict=True)), is_outside

    def steps_of(self, chunk: Any) -> Any:
        if not self._has_parts(chunk):
            return super().steps_of(chunk)
        return [dict(zip(self._parts, step, strict=True)) for step in self._steps_of_parts(chunk)]

    def describe(self) -> JSONDict:
        parts = {str(key): part.describe() for key, part in self._parts.items()}
        return {"type": "Dict", "spaces": parts}

    def _has_parts(self, value: Any) -> bool:
        return isinstance(value, Mapping) and value.keys() == self._parts.keys()


class _Tuple(_Composite):
    def check(self, action: Any) -> Checked:
        parts = action if isinstance(action, tuple) else super().steps_of(action)
        if len(parts) != len(self._parts):
            expected = f"a tuple of {len(self._parts)}"
            raise _WrongFormError(f"{self._name} must be {expected}, not {_shown(action)}")
        values, is_outside = self._check_parts(action)
        return tuple(values), is_outside

    def steps_of(self, chunk: Any) -> Any:
        # Two lists of two could be steps or parts. So the axis of steps is inside for arrays only.
        has_parts = isinstance(chunk, list | tuple) and len(chunk) == len(self._parts)
        if has_parts and all(isinstance(part, np.ndarray | Mapping) for part in chunk):
            return self._steps_of_parts(chunk)
        return super().steps_of(chunk)

    def describe(self) -> JSONDict:
        return {"type": "Tuple", "spaces": [part.describe() for part in self._parts.values()]}


def read_space(space: Any, name: str = "the action") -> ActionSpace:
    """Prepare the checks of a space. `name` is what their errors call the value."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return _Dict(space, name, parts)
    if isinstance(parts, Sequence) and type_name(space) != "OneOf":
        return _Tuple(space, name, dict(enumerate(parts)))
    if hasattr(space, "character_set"):
        return _Text(space, name)
    if hasattr(space, "nvec"):
        start = getattr(space, "start", 0)
        return _Integers(space, name, "MultiDiscrete", start, start + space.nvec - 1)
    if hasattr(space, "n"):
        return (
            _Integers(space, name, "MultiBinary", 0, 1) if space.shape else _Discrete(space, name)
        )
    if not hasattr(space, "low"):
        return ActionSpace(space, name)
    if np.dtype(space.dtype).kind == "f":
        return _Continuous(space, name)
    return _Integers(space, name, "Box", space.low, space.high)


def describe_space(space: object) -> JSONDict:
    """Describe a Gymnasium space in JSON, as an `act` that names `action_space` gets it."""
    return read_space(space).describe()


def _widened(bound: NDArray[Any], direction: int) -> list[float]:
    """Allow what rounds to a bound: in float32, 0.7 is 0.69999999. Keep infinities outside."""
    largest = np.finfo(np.float64).max
    with np.errstate(over="ignore", invalid="ignore"):
        slack = np.nan_to_num(np.abs(np.spacing(bound)), posinf=0).astype(np.float64) / 2
        return list(np.clip(bound + direction * slack, -largest, largest).ravel().tolist())


def _are_whole(array: NDArray[Any]) -> bool:
    return bool(((array == np.round(array)) & (np.abs(array) < 2**53)).all())


def _array(value: object) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError:  # Rows of unequal length.
        return np.array(None)


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        if value.ndim:
            return f"{value.dtype} with the shape {value.shape}"
        value = value.item()
    if isinstance(value, Mapping):
        return f"a dict with the keys {reprlib.repr(list(value))}"
    return reprlib.repr(value)
