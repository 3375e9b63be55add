"""Does to observations what `VecTransposeImage`, `VecNormalize` and `VecFrameStack` did."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host import WorldForgeError
from worldforge_provider_sb3.statistics import Scale, by_key

Shape = tuple[int, ...]


class Inputs:
    """Turns stacked observations into the policy's inputs. It remembers frames until `reset`."""

    def __init__(self, space: Any, scales: Mapping[str | None, Scale], frames: int) -> None:
        spaces = by_key(space)
        if not scales.keys() <= spaces.keys():
            raise WorldForgeError("the statistics are for other observations than the policy's")
        self._parts = {key: _Part(key, one, scales.get(key), frames) for key, one in spaces.items()}

    def reset(self) -> None:
        """Forget the earlier frames."""
        for part in self._parts.values():
            part.stack = None

    def example(self) -> Any:
        """Return one observation that fits."""
        parts = {key: part.example() for key, part in self._parts.items()}
        return parts.get(None, parts)

    def __call__(self, observations: Any) -> Any:
        given = by_key(observations)
        if not self._parts.keys() <= given.keys():
            raise WorldForgeError(
                f"the policy takes {_keys_text(self._parts)}, and the observation is "
                f"{_keys_text(given)}"
            )
        parts = {key: part(np.asarray(given[key])) for key, part in self._parts.items()}
        return parts.get(None, parts)


class _Part:
    """One array of an observation. The shapes show in which order the wrappers came."""

    def __init__(self, key: str | None, space: Any, scale: Scale | None, frames: int) -> None:
        self._name = "the observation" if key is None else f"the observation's {key!r}"
        self._space, self._frames = space, frames
        self._axes = _frame_shapes(space.shape, frames)
        if not self._axes:
            raise WorldForgeError(f"the policy's input {space.shape} is no stack of {frames}")
        self._scale_before = scale if scale and scale.mean.shape in self._axes else None
        self._scale_after = None if self._scale_before else scale
        if self._scale_after and (shape := self._scale_after.mean.shape) != space.shape:
            raise self._misfit("the mean of the statistics", shape)
        self.stack: NDArray[Any] | None = None

    def example(self) -> NDArray[Any]:
        shape = self._scale_before.mean.shape if self._scale_before else next(iter(self._axes))
        return np.zeros(shape, self._space.dtype)

    def __call__(self, rows: NDArray[Any]) -> NDArray[Any]:
        rows = self._fitted(rows)
        if self._scale_before:
            rows = self._scale_before(rows)
        if self._frames > 1:
            axis = self._axes[rows.shape[1:]]
            if self.stack is None:
                self.stack = np.zeros((len(rows), *self._space.shape), rows.dtype)
            older = np.split(self.stack, [rows.shape[axis]], axis)[1]
            rows = self.stack = np.concatenate([older, rows], axis)
        return self._scale_after(rows) if self._scale_after else rows

    def _fitted(self, rows: NDArray[Any]) -> NDArray[Any]:
        shape, dtype = rows.shape[1:], self._space.dtype
        if shape not in self._axes:
            if rows.dtype != np.uint8 or _channels_first(shape) not in self._axes:
                raise self._misfit(self._name, shape)
            rows = rows.transpose(0, 3, 1, 2)
        if rows.dtype.kind == "f" and dtype.kind != "f":
            raise WorldForgeError(f"the policy takes {dtype}, and {self._name} has {rows.dtype}")
        return rows.astype(dtype, copy=False)

    def _misfit(self, what: str, shape: Shape) -> WorldForgeError:
        wanted = self._space.shape
        count = int(np.prod(wanted) // max(np.prod(shape), 1))
        problem = f"the policy takes the shape {wanted}, and {what} has {shape}"
        if count and {shape, _channels_first(shape)} & _frame_shapes(wanted, count).keys():
            problem += f". If it was trained on stacked frames, set the option frame_stack={count}"
        return WorldForgeError(problem)


def _frame_shapes(stacked: Shape, count: int) -> dict[Shape, int]:
    """Return each shape that `count` frames could have, with the axis that a batch stacks on."""
    if count == 1:
        return {stacked: -1}
    shapes = {}
    if stacked and stacked[0] % count == 0:
        shapes[(stacked[0] // count, *stacked[1:])] = 1
    if stacked and stacked[-1] % count == 0:
        shapes[(*stacked[:-1], stacked[-1] // count)] = -1
    return shapes


def _channels_first(shape: Shape) -> Shape:
    return (shape[2], *shape[:2]) if len(shape) == 3 else shape


def _keys_text(parts: Mapping[str | None, Any]) -> str:
    return "one array" if None in parts else f"a dict of {', '.join(map(str, parts))}"
