"""The chosen episodes and keys of a data set, whatever its format."""

import bisect
import json
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets.choices import Layout, filled, keys_in
from worldforge_suite_standard.datasets.limits import (
    MAX_READ_BYTES,
    MAX_ROWS,
    check_count,
    check_size,
)
from worldforge_suite_standard.datasets.reader import Array, DatasetError, Reader, require_numbers


class Window(NamedTuple):
    """Steps in a row from one episode. It has one observation more than it has actions."""

    episode: int
    start: int
    observations: Any
    actions: Array
    instruction: str | None


class _Source(NamedTuple):
    """What a data set's episodes share. `row_bytes` is filled as keys are first read."""

    name: str
    reader: Reader
    layout: Layout
    action_key: str
    row_bytes: dict[str, int]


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
        *,
        are_chosen: bool,
    ) -> None:
        self._reader, self._layout, self._action_key = reader, layout, action_key
        self.name, self.revision = origin.name, origin.revision
        self.packages = list(reader.packages)
        keys = keys_in(layout)
        self._steps = reader.steps(numbers, keys, action_key)
        self._action_counts = reader.action_counts(numbers, self._steps)
        check_count(int(self._steps.max()), MAX_ROWS, "steps", f"an episode of {self.name}")
        if (is_empty := self._action_counts < 1).any():
            if are_chosen or is_empty.all() or not reader.may_hold_empty_episodes:
                raise DatasetError(
                    f"episode {numbers[int(is_empty.argmax())]} of {self.name} has no actions. "
                    "Leave it out with the option dataset_episodes"
                )
            numbers = np.asarray(numbers)[~is_empty].tolist()
            self._steps, self._action_counts = (
                self._steps[~is_empty],
                self._action_counts[~is_empty],
            )
        self.numbers = numbers
        self._row_bytes: dict[str, int] = {}
        digests = origin.manifest(*reader.files(numbers, [*keys, action_key]))["files"]
        self.digest = _digest_of(digests)
        revision = f" at revision {self.revision}" if self.revision else ""
        self.description = (
            f"The data are episodes {_ranges(numbers)} of {self.name}{revision} ({reader.format}), "
            f"with the observations {', '.join(keys)} and the actions {action_key}. "
            f"The files that hold them are {self.digest}."
        )
        for kind in ("imagined", "perturbed"):
            if cause := reader.provenance.get(f"{kind}_by"):
                self.description += f" The episodes were {kind} by {cause}."

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator["Episode"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> "Episode":
        """Return the chosen episode at this position. Nothing is read yet."""
        number, steps = self.numbers[position], int(self._steps[position])
        source = _Source(self.name, self._reader, self._layout, self._action_key, self._row_bytes)
        return Episode(source, number, steps, int(self._action_counts[position]))

    @property
    def action_names(self) -> list[str] | None:
        """What each dimension of an action stands for, if the data set says so."""
        return self._reader.dimension_names(self._action_key)

    def window_count(self, steps: int) -> int:
        """Count the windows of `steps` actions. Raises `DatasetError` if no episode has one."""
        return int(self._windows_in_each(steps).sum())

    def window(self, steps: int, seed: int) -> Window:
        """Return the window of `steps` actions that a seed stands for.

        The seeds from 0 to below `window_count` give each window once, and then they count round.
        Consecutive seeds take turns among the episodes, for as long as those have windows left.
        """
        counts = self._windows_in_each(steps)[self._shuffled]
        index = seed % int(counts.sum())

        def drawn_before(turn: int) -> int:
            return int(np.minimum(counts, turn).sum())

        turn = bisect.bisect_right(range(counts.max()), index, key=drawn_before) - 1
        place = np.flatnonzero(counts > turn)[index - drawn_before(turn)]
        episode, count = self[self._shuffled[place]], int(counts[place])
        start = (_hashed(f"start:{episode.number}") + turn * _spreading_step(count)) % count
        return episode.window(start, steps)

    def close(self) -> None:
        """Close the files. A later read opens them again."""
        self._reader.close()

    @cached_property
    def _shuffled(self) -> list[int]:
        """The episodes' positions. Data sets are often sorted by task, so the first are alike."""
        return sorted(range(len(self)), key=lambda at: _hashed(f"episode:{self.numbers[at]}"))

    def _windows_in_each(self, steps: int) -> Array:
        if steps < 1:
            raise DatasetError(f"a window must have 1 step or more, not {steps}")
        if steps > (longest := int(self._steps.max())):
            raise DatasetError(
                f"a window needs {steps} steps, and the longest chosen episode of {self.name} "
                f"has {longest}"
            )
        return np.asarray(np.maximum(self._steps - (steps - 1), 0))


class Episode:
    """One recorded episode. It has `steps` + 1 observations, and action t follows observation t.

    `action_count` is `steps`, or one more where the last observation has an action too.
    """

    def __init__(self, source: _Source, number: int, steps: int, action_count: int) -> None:
        self.number, self.steps, self.action_count = number, steps, action_count
        name, self._reader, self._layout, self._action_key, self._row_bytes = source
        self._name = f"episode {number} of {name}"

    def observation(self, step: int) -> Any:
        """Read one finite observation: an array or a text, or a dict or tuple of those."""

        def value_of(key: str) -> Any:
            (value,) = self._finite(self._rows(key, step, step + 1), key, step)
            return str(value) if isinstance(value, str) else value

        return filled(self._layout, value_of)

    def observations(self, start: int = 0, stop: int | None = None) -> Any:
        """Read observations from `start` to before `stop`, stacked on a first axis."""
        return filled(self._layout, lambda key: self._rows(key, start, stop))

    def actions(self, start: int = 0, stop: int | None = None) -> Array:
        """Read actions from `start` to before `stop`. One that is not finite is refused."""
        key, stop = self._action_key, self.action_count if stop is None else stop
        self._check_size([key], stop - start, f"the actions of {self._name}")
        rows = self._rows(key, start, stop, is_action=True)
        require_numbers(rows.dtype, f"{key} in {self._name}")
        return self._finite(rows, key, start)

    def instruction(self, step: int = 0) -> str | None:
        """Return the task at a step in words, if the data set records one."""
        return self._reader.instruction(self.number, step)

    def window(self, start: int, steps: int) -> Window:
        """Read `steps` actions and the observations around them. All must be finite."""
        stop = start + steps
        self._check_size(keys_in(self._layout), steps + 1, f"a window of {self._name}")
        observations = filled(
            self._layout, lambda key: self._finite(self._rows(key, start, stop + 1), key, start)
        )
        actions = self.actions(start, stop)
        return Window(self.number, start, observations, actions, self.instruction(start))

    def _check_size(self, keys: list[str], count: int, what: str) -> None:
        for key in keys:
            if key not in self._row_bytes:
                self._row_bytes[key] = self._rows(key, 0, 1, key == self._action_key).nbytes
        size = count * sum(map(self._row_bytes.__getitem__, keys))
        check_size(size, MAX_READ_BYTES, f"a read of {count:,} steps, for {what},")

    def _rows(self, key: str, start: int, stop: int | None, is_action: bool = False) -> Array:
        count = self.action_count if is_action else self.steps + 1
        stop = count if stop is None else stop
        if not 0 <= start < stop <= count:
            raise DatasetError(
                f"{self._name} has {count} rows of {key}, so none from {start} to before {stop}"
            )
        read = self._reader.read_actions if is_action else self._reader.read
        rows = read(self.number, key, start, stop)
        if len(rows) != stop - start:
            raise DatasetError(f"{self._name} is cut: {key} ends before row {stop - 1}")
        # torch takes only arrays in the machine's own byte order.
        return rows.astype(rows.dtype.newbyteorder("="), copy=False)

    def _finite(self, rows: Array, key: str, start: int) -> Array:
        if rows.dtype.kind == "f" and not (is_finite := np.isfinite(rows)).all():
            step = start + int(np.argwhere(~is_finite)[0, 0])
            raise DatasetError(f"{self._name} has a NaN or an infinity in {key}, at step {step}")
        return rows


def _hashed(text: str) -> int:
    """NumPy's generators may draw otherwise in another version."""
    return int.from_bytes(sha256(text.encode()).digest())


def _spreading_step(count: int) -> int:
    """Steps near the golden ratio of `count` spread evenly, and coprime ones miss no place."""
    return next(n for n in range(round(0.618 * count), count + 1) if math.gcd(n, count) == 1)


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
