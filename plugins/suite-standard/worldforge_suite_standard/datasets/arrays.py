"""Episodes in plain arrays: one `.npz` or HDF5 file, or a folder of `.npz` files."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from worldforge_suite_standard.datasets import key_names as names
from worldforge_suite_standard.datasets.alignment import (
    NEXT_ROW,
    SAME_ROW,
    align,
    gather_evidence,
)
from worldforge_suite_standard.datasets.array_files import ArrayFile
from worldforge_suite_standard.datasets.limits import MAX_EPISODES, check_count
from worldforge_suite_standard.datasets.marks import Spans, check_no_unread_marks, find_episodes
from worldforge_suite_standard.datasets.padding import without_padding
from worldforge_suite_standard.datasets.reader import Array, DatasetError, Reader, reading
from worldforge_suite_standard.datasets.tables import Table


class ArrayReader(Reader):
    """Finds the episodes by their marks. Only the file that was read last stays open."""

    may_hold_empty_episodes = True

    def __init__(
        self,
        path: Path,
        files: Sequence[ArrayFile],
        action_alignment: str | None,
        episode_length: int | None,
    ) -> None:
        if action_alignment not in (None, SAME_ROW, NEXT_ROW):
            raise DatasetError(
                f"action_alignment must be {SAME_ROW} or {NEXT_ROW}, not {action_alignment!r}"
            )
        if episode_length is not None and episode_length < 1:
            raise DatasetError(f"episode_length must be 1 or more, not {episode_length}")
        self._path, self._files, self._open_file = path, files, files[0]
        self._alignment, self._episode_length = action_alignment, episode_length
        self._tables: list[Table] = []
        self._spans: list[Spans] = []
        self.format, self.keys = files[0].path.suffix.lower(), files[0].keys
        if path.is_file() and "worldforge" in self.keys:
            with reading(path):
                self.provenance = json.loads(files[0].read("worldforge", 0, 0, 1).item())
        self.default_observation_keys = self._usual_key(names.OBSERVATIONS)
        self.default_action_key = self._usual_key(names.ACTIONS)

    def episode_numbers(self, observation_keys: Sequence[str], action_key: str) -> Sequence[int]:
        unaligned = []
        for file in map(self._opened, self._files):
            table = Table(
                file,
                observation_keys,
                action_key,
                rows_are_steps=self._episode_length is not None,
                is_in_folder=self._path.is_dir(),
            )
            self._tables.append(table)
            self._spans.append(spans := find_episodes(table, self._episode_length))
            if not table.extra_rows:
                unaligned.append((spans, gather_evidence(table, spans)))
            elif self._alignment == NEXT_ROW:
                raise DatasetError(
                    f"{file.path} has one more observation than actions in each episode, so "
                    f"action_alignment cannot be {NEXT_ROW}"
                )
        if unaligned and (self._alignment or not self.provenance):
            alignment = align(unaligned, self._alignment, str(self._path))
            self.format += f", action_alignment={alignment}"
        if self._episode_length:
            self.format += f", episode_length={self._episode_length}"
        return self._number_episodes()

    def steps(
        self, numbers: Sequence[int], observation_keys: Sequence[str], action_key: str
    ) -> Array:
        row_shapes = set()
        for index in np.unique(self._places(numbers)[0]):
            table = self._tables[index]
            self._opened(table.file)
            if not self.provenance:  # An export has no padding, so its zeros are real.
                self._spans[index] = without_padding(table, self._spans[index])
                check_no_unread_marks(table, self._spans[index])
            arrays = (table.actions, *table.observations)
            row_shapes.add(tuple(rows.file.header(rows.key)[0][rows.axes :] for rows in arrays))
            if len(row_shapes) > 1:
                raise DatasetError(f"{table.file.path} has other shapes than the files before it")
        counts = [
            np.where(spans.ends_in_next, spans.action_count, spans.observation_count - 1)
            for spans in self._spans
        ]
        return np.asarray(np.concatenate(counts)[self._numbers.searchsorted(numbers)])

    def action_counts(self, numbers: Sequence[int], steps: Array) -> Array:
        counts = np.concatenate([spans.action_count for spans in self._spans])
        return np.asarray(counts[self._numbers.searchsorted(numbers)])

    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        used = np.unique(self._places(numbers)[0])
        return [path for index in used for path in self._files[index].paths]

    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        table, spans, episode = self._episode(number)
        first = int(spans.first_observation[episode])
        own_stop = min(stop, int(spans.observation_count[episode]))
        if own_stop == stop:
            return table.file.read(key, table.actions.axes, first + start, first + stop)
        final = table.next_observations[key].read(first + own_stop - 1, first + own_stop)
        if start == own_stop:
            return final
        return np.concatenate([self.read(number, key, start, own_stop), final])

    def read_actions(self, number: int, key: str, start: int, stop: int) -> Array:
        table, spans, episode = self._episode(number)
        first = int(spans.first_action[episode])
        return table.actions.read(first + start, first + stop)

    def close(self) -> None:
        self._open_file.close()

    def _usual_key(self, usual: list[str]) -> str:
        """Return the one usual key that is there. Otherwise the first name has to be there."""
        present = {key.partition("/")[0] for key in self.keys}.intersection(usual)
        return present.pop() if len(present) == 1 else usual[0]

    def _number_episodes(self) -> Sequence[int]:
        """Episodes on an axis of their own keep their places, even if some are only padding."""
        self._table_starts = np.cumsum([0, *(len(spans.first_action) for spans in self._spans)])
        check_count(count := int(self._table_starts[-1]), MAX_EPISODES, "episodes", self._path)
        self._numbers = np.arange(count)
        if len(self._tables) == 1 and (table := self._tables[0]).is_stacked:
            rows = self._spans[0].first_observation // (table.grid[1] + table.extra_rows)
            if np.diff(rows).all() and not np.array_equal(rows, self._numbers):
                self._numbers = rows
                return list(map(int, rows))
        return range(count)

    def _places(self, numbers: Sequence[int]) -> tuple[Array, Array]:
        """Return each episode's table, and its position in that table."""
        positions = self._numbers.searchsorted(numbers)
        tables = self._table_starts.searchsorted(positions, side="right") - 1
        return tables, positions - self._table_starts[tables]

    def _episode(self, number: int) -> tuple[Table, Spans, int]:
        (index,), (episode,) = self._places([number])
        self._opened(self._files[index])
        return self._tables[index], self._spans[index], episode

    def _opened(self, file: ArrayFile) -> ArrayFile:
        if file is not self._open_file:
            self._open_file.release()
            self._open_file = file
        return file
