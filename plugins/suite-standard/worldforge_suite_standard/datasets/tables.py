"""The shape of a file of arrays: a row for each step, or an axis of episodes before that."""

import math
from collections.abc import Iterable, Sequence

from worldforge_suite_standard.datasets import key_names as names
from worldforge_suite_standard.datasets.array_files import ArrayFile, Rows
from worldforge_suite_standard.datasets.choices import require_key
from worldforge_suite_standard.datasets.limits import (
    MAX_ROWS,
    MAX_UNPACKED_BYTES,
    check_count,
    check_row_size,
    check_size,
)
from worldforge_suite_standard.datasets.reader import Array, DatasetError, require_numbers

_CHANNELS = 3  # Of an image that has its colours first.


class Table:
    """The chosen arrays of one file, and its marks of episodes.

    The steps form a `grid` of (episodes, steps) if `is_stacked`, and otherwise of (1, steps).
    `extra_rows` is how many more observations than actions there are along the axis of steps.
    """

    def __init__(
        self,
        file: ArrayFile,
        observation_keys: Sequence[str],
        action_key: str,
        *,
        rows_are_steps: bool,
        is_in_folder: bool,
    ) -> None:
        self.file, self.is_in_folder = file, is_in_folder
        self._chosen = [action_key, *observation_keys]
        self._action_shape = self._checked_shape(action_key, allow_text=False)
        self._shapes = [self._checked_shape(key, allow_text=True) for key in observation_keys]
        self.is_stacked = not rows_are_steps and self._has_episode_axis()
        axes = 1 + self.is_stacked
        self.grid = self._action_shape[:2] if self.is_stacked else (1, self._action_shape[0])
        self.extra_rows = self._shapes[0][axes - 1] - self.grid[1]
        if len({shape[:axes] for shape in self._shapes}) > 1:
            raise self.misfit()
        for key in self._chosen:
            shape, dtype = file.header(key)
            check_count(math.prod(shape[:axes]), MAX_ROWS, "steps", what := f"{key} in {file.path}")
            check_row_size(shape[axes:], dtype, what)
            check_size(math.prod(shape) * dtype.itemsize, MAX_UNPACKED_BYTES, what)
        self.actions, *self.observations = (Rows(file, key, axes) for key in self._chosen)
        found = {key: self._next_key(key) for key in observation_keys}
        self.next_observations = (
            {key: Rows(file, next_key, axes) for key, next_key in found.items() if next_key}
            if all(found.values()) and not self.extra_rows
            else {}
        )

    def shapes_of(self, keys: Iterable[str]) -> dict[str, tuple[int, ...]]:
        """Return the shapes of those arrays of numbers that exist, without a last axis of 1."""
        present = (key for key in keys if key in self.file.keys and key not in self._chosen)
        return {
            key: shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
            for key in present
            for shape, dtype in [self.file.header(key)]
            if dtype.kind in "biufSU"
        }

    def per_step(self, keys: Iterable[str]) -> dict[str, Array]:
        """Read the arrays that have a value for each action or each observation, as grids."""
        rows, width = self.grid
        leading, found = (rows,) * self.is_stacked, {}
        for key, shape in self.shapes_of(keys).items():
            if shape in ((*leading, width), (*leading, width + (self.extra_rows == 1))):
                found[key] = self.values(key).reshape(rows, -1)
            elif width > 2 and shape in ((*leading, width - 1), (*leading, width + 1)):
                raise DatasetError(
                    f"{key} in {self.file.path} has the shape {shape}. It must have one value for "
                    f"each action, and so the shape {(*leading, width)}"
                )
        return found

    def values(self, key: str) -> Array:
        """Read a whole array of marks, flattened."""
        shape, dtype = self.file.header(key)
        check_count(math.prod(shape), MAX_ROWS, "values", what := f"{key} in {self.file.path}")
        check_row_size((), dtype, what)
        if key not in names.EPISODE_IDS:
            require_numbers(dtype, what)
        return self.file.read(key, len(shape), 0, math.prod(shape))

    def misfit(self) -> DatasetError:
        """Return the error for observations and actions whose lengths do not fit."""
        shapes = zip(self._chosen, [self._action_shape, *self._shapes], strict=True)
        return DatasetError(
            f"the lengths in {self.file.path} do not fit: "
            f"{', '.join(f'{key} has the shape {shape}' for key, shape in shapes)}. The axes must "
            "be (steps, ...) or (episodes, steps, ...), and each episode must have as many "
            "observations as actions, or one more"
        )

    def _checked_shape(self, key: str, allow_text: bool) -> tuple[int, ...]:
        shape, dtype = self.file.header(require_key(key, self.file.keys, str(self.file.path)))
        what = f"{key} in {self.file.path}"
        if dtype.hasobject and self.file.path.suffix.lower() == ".npz":
            raise DatasetError(
                f"{what} is a pickled array, which is never loaded, as that could run code. "
                "NumPy pickles dicts, and episodes of unequal length. Save one array of numbers "
                "for each key, with the episodes concatenated and their `lengths` beside them"
            )
        if not (allow_text and dtype.kind == "U"):
            require_numbers(dtype, what)
        if not shape or 0 in shape:
            raise DatasetError(f"{self.file.path} has no episodes: {key} has the shape {shape}")
        return shape

    def _next_key(self, key: str) -> str | None:
        candidates = [f"next_{key}", f"{key}_next", *(["next_obs"] * (key == "observations"))]
        shape = self.file.header(key)[0]
        present = (name for name in candidates if name in self.file.keys)
        return next((name for name in present if self.file.header(name)[0] == shape), None)

    def _has_episode_axis(self) -> bool:
        """Go by the shapes. Where they fit both layouts, go by the shapes of the marks."""
        if len(self._action_shape) < 2:
            return False
        rows, width = self._action_shape[:2]
        leading = {shape[:2] for shape in self._shapes}
        has_extra = leading == {(rows, width + 1)}
        if not has_extra and leading != {(rows, width)}:
            if len(self._action_shape) > 2 and not self._has_marks_for_rows():
                raise self.misfit()
            return False
        grids = {(rows, width), (rows, width + 1)}
        marks = self.shapes_of([*names.FLAGS, *names.REWARDS])
        if grids & set(marks.values()) or (has_extra and len(self._action_shape) > 2):
            return True
        # An action's width can match an observation's by chance, but seldom in other cases.
        looks_stacked = has_extra and not self._looks_like_steps()
        if self._has_marks_for_rows():
            # End flags and ids could as well have one value for each episode.
            if not looks_stacked or (rows,) in self.shapes_of(names.START_FLAGS).values():
                return False
        elif looks_stacked or len(self._action_shape) > 2 or self._has_marks_of_padding(grids):
            return True
        elif self._looks_like_steps() and (self.is_in_folder or not has_extra):
            return False
        action_key = self._chosen[0]
        raise DatasetError(
            f"{action_key} in {self.file.path} has the shape {self._action_shape}, which may be "
            f"{rows} steps of {width} numbers, or {rows} episodes of {width} steps. For steps, set "
            f"the option episode_length. For episodes, save {action_key}[..., None]"
        )

    def _looks_like_steps(self) -> bool:
        is_discrete = all(self.file.header(key)[1].kind != "f" for key in self._chosen)
        return not is_discrete and all(
            len(shape) == 2 or (len(shape) == 4 and shape[1] == _CHANNELS) for shape in self._shapes
        )

    def _has_marks_for_rows(self) -> bool:
        rows = (self._action_shape[0],)
        per_step = [*names.FLAGS, *names.REWARDS, *names.EPISODE_IDS]
        per_episode = self.shapes_of([*names.LENGTHS, *names.START_ROWS, *names.END_ROWS]).values()
        return rows in self.shapes_of([*per_step, *names.STEP_COUNTERS]).values() or any(
            len(shape) == 1 and shape < rows for shape in per_episode
        )

    def _has_marks_of_padding(self, grids: set[tuple[int, int]]) -> bool:
        masks = self.shapes_of([*names.VALID_MASKS, *names.PADDING_MASKS]).values()
        lengths = self.shapes_of(names.LENGTHS).values()
        return bool(grids & set(masks)) or self._action_shape[:1] in lengths
