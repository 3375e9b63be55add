"""The chosen episodes and keys of a data set, whatever its format."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets.choices import Layout, filled, keys_in
from worldforge_suite_standard.datasets.reader import Array, DatasetError, Reader


class Window(NamedTuple):
    """Steps in a row from one episode. It has one observation more than it has actions."""

    episode: int
    start: int
    observations: Any
    actions: Array
    instruction: str | None


class Dataset:
    """Recorded episodes, of which only the rows that are asked for are read.

    `numbers` are the chosen episodes, as the data set numbers them. `description` says exactly
    what is read, with its digest, for a scenario's description. `packages` decode it.
    """

    def __init__(
        self,
        reader: Reader,
        origin: Checkpoint,
        numbers: Sequence[int],
        layout: Layout,
        action_key: str,
    ) -> None:
        self._reader, self._layout, self._action_key = reader, layout, action_key
        self.name, self.revision, self.numbers = origin.name, origin.revision, numbers
        self.packages = list(reader.packages)
        keys = keys_in(layout)
        self._steps = reader.steps(numbers, keys, action_key)
        if (is_empty := self._steps + reader.acts_last < 1).any():
            raise DatasetError(
                f"episode {numbers[int(is_empty.argmax())]} of {self.name} has no actions. "
                "Leave it out with the option dataset_episodes"
            )
        digests = origin.manifest(*reader.files(numbers, [*keys, action_key]))["files"]
        self.digest = _digest_of(digests)
        revision = f" at revision {self.revision}" if self.revision else ""
        self.description = (
            f"The data are episodes {_ranges(numbers)} of {self.name}{revision} ({reader.format}), "
            f"with the observations {', '.join(keys)} and the actions {action_key}. "
            f"The files that hold them are {self.digest}."
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator["Episode"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> "Episode":
        """Return the chosen episode at this position. Nothing is read yet."""
        number, steps = self.numbers[position], int(self._steps[position])
        return Episode(self.name, number, steps, self._reader, self._layout, self._action_key)

    @property
    def action_names(self) -> list[str] | None:
        """What each dimension of an action stands for, if the data set says so."""
        return self._reader.dimension_names(self._action_key)

    def window_count(self, steps: int) -> int:
        """Count the windows of `steps` actions. Raises `DatasetError` if no episode has one."""
        return int(self._windows_up_to_each(steps)[-1])

    def window(self, steps: int, seed: int) -> Window:
        """Draw a window of `steps` actions. All are equally likely, and a seed repeats its draw."""
        totals = self._windows_up_to_each(steps)
        # NumPy's generators may draw otherwise in another version.
        drawn = int.from_bytes(sha256(f"window:{seed}".encode()).digest()) % int(totals[-1])
        position = int(np.searchsorted(totals, drawn, side="right"))
        start = drawn - (int(totals[position - 1]) if position else 0)
        return self[position].window(start, steps)

    def close(self) -> None:
        """Close the files. A later read opens them again."""
        self._reader.close()

    def _windows_up_to_each(self, steps: int) -> Array:
        if steps < 1:
            raise DatasetError(f"a window must have 1 step or more, not {steps}")
        if steps > (longest := int(self._steps.max())):
            raise DatasetError(
                f"a window needs {steps} steps, and the longest chosen episode of {self.name} "
                f"has {longest}"
            )
        return np.cumsum(np.maximum(self._steps - (steps - 1), 0))


class Episode:
    """One recorded episode. It has `steps` + 1 observations, and action t follows observation t.

    `action_count` is `steps`, or one more where the last observation has an action too.
    """

    def __init__(
        self, name: str, number: int, steps: int, reader: Reader, layout: Layout, action_key: str
    ) -> None:
        self.number, self.steps, self.action_count = number, steps, steps + reader.acts_last
        self._name = f"episode {number} of {name}"
        self._reader, self._layout, self._action_key = reader, layout, action_key

    def observation(self, step: int) -> Any:
        """Read one observation: an array, or a dict or tuple of arrays."""
        return filled(self._layout, lambda key: self._rows(key, step, step + 1, self.steps + 1)[0])

    def observations(self, start: int = 0, stop: int | None = None) -> Any:
        """Read observations from `start` to before `stop`, stacked on a first axis."""
        return filled(self._layout, lambda key: self._rows(key, start, stop, self.steps + 1))

    def actions(self, start: int = 0, stop: int | None = None) -> Array:
        """Read actions from `start` to before `stop`. One that is not finite is refused."""
        return self._finite_rows(self._action_key, start, stop, self.action_count)

    def instruction(self, step: int = 0) -> str | None:
        """Return the task at a step in words, if the data set records one."""
        return self._reader.instruction(self.number, step)

    def window(self, start: int, steps: int) -> Window:
        """Read `steps` actions and the observations around them. All must be finite."""
        stop = start + steps
        observations = filled(
            self._layout, lambda key: self._finite_rows(key, start, stop + 1, self.steps + 1)
        )
        actions = self.actions(start, stop)
        return Window(self.number, start, observations, actions, self.instruction(start))

    def _rows(self, key: str, start: int, stop: int | None, count: int) -> Array:
        stop = count if stop is None else stop
        if not 0 <= start < stop <= count:
            raise DatasetError(
                f"{self._name} has {count} rows of {key}, so none from {start} to before {stop}"
            )
        rows = self._reader.read(self.number, key, start, stop)
        if len(rows) != stop - start:
            raise DatasetError(f"{self._name} is cut: {key} ends before row {stop - 1}")
        # torch takes only arrays in the machine's own byte order.
        return rows.astype(rows.dtype.newbyteorder("="), copy=False)

    def _finite_rows(self, key: str, start: int, stop: int | None, count: int) -> Array:
        rows = self._rows(key, start, stop, count)
        if rows.dtype.kind == "f" and not (is_finite := np.isfinite(rows)).all():
            step = start + int(np.argwhere(~is_finite)[0, 0])
            raise DatasetError(f"{self._name} has a NaN or an infinity in {key}, at step {step}")
        return rows


def _digest_of(digests: dict[str, str]) -> str:
    """One file keeps its own digest, so that `sha256sum` can confirm it."""
    if len(digests) == 1:
        return next(iter(digests.values()))
    return f"sha256:{sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()}"


def _ranges(numbers: Sequence[int]) -> str:
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
