"""Padding that no mark gives away: NaN, zeros, or a repeated last step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from worldforge_suite_standard.datasets.array_files import Rows, all_in_row
from worldforge_suite_standard.datasets.marks import Spans
from worldforge_suite_standard.datasets.reader import Array, DatasetError
from worldforge_suite_standard.datasets.tables import Table

_FEWEST_REPEATS = 2
_FEWEST_DISCRETE_REPEATS = 8  # A few integers often repeat by chance.


class _Flags(NamedTuple):
    """For each row, whether it is all NaN, all zero, and equal to the row before it."""

    nan: Array
    zero: Array
    repeated: Array


def without_padding(table: Table, spans: Spans) -> Spans:
    """Trim NaN and zeros from both ends of each episode. An episode may be left empty."""
    numeric = [rows for rows in table.observations if table.file.header(rows.key)[1].kind != "U"]
    if not numeric:
        return spans
    observed, acted = _flags_of(numeric), _flags_of([table.actions])
    if table.is_stacked and table.extra_rows and not spans.has_lengths:
        spans = _without_reset_observations(table, spans, observed)
    spans = _without_nan(spans, observed.nan, acted.nan)
    if spans.has_lengths:
        return _without_padded_last_step(spans, observed, acted)
    spans = _without_zeros(spans, observed.zero, acted.zero)
    if table.is_stacked:
        _check_no_repeated_end(table, spans, observed.repeated, acted.repeated)
    return spans


def _flags_of(arrays: list[Rows]) -> _Flags:
    """Read the arrays through once. Beside NaN, integers are padded with zeros or repeats."""
    found = []
    for rows in arrays:
        parts, before = [], None
        for block in rows.blocks():
            values = rows.read(*block)
            is_first_repeated = before is not None and np.array_equal(values[0], before)
            repeated = np.append(is_first_repeated, _rows_equal(values[1:], values[:-1]))
            parts.append([all_in_row(np.isnan(values)), all_in_row(values == 0), repeated])
            before = values[-1]
        found.append(np.concatenate(parts, axis=1))
    nan, zero, repeated = np.stack(found, axis=1)
    is_nan = nan.any(axis=0) & (nan | zero | repeated).all(axis=0)
    return _Flags(is_nan, zero.all(axis=0), repeated.all(axis=0))


def _rows_equal(one: Array, other: Array) -> Array:
    return all_in_row(one == other) if len(one) else np.zeros(0, bool)


def _without_reset_observations(table: Table, spans: Spans, observed: _Flags) -> Spans:
    """If recording went on after an end flag, the next observation may be that of a reset."""
    width = table.grid[1] + 1
    row_ends = (spans.first_observation // width + 1) * width
    ends_early = spans.has_end_flag & (spans.first_observation + spans.observation_count < row_ends)
    is_padded = (observed.nan | observed.zero | observed.repeated)[row_ends - 1]
    if not (ends_early & ~is_padded).any():
        return spans
    count = np.where(spans.has_end_flag, spans.action_count, spans.observation_count)
    return replace(spans, observation_count=count)


def _without_nan(spans: Spans, observed: Array, acted: Array) -> Spans:
    observations = spans.observation_count - _trailing(
        observed, spans.first_observation, spans.observation_count
    )
    actions = spans.action_count - _trailing(acted, spans.first_action, spans.action_count)
    return _without_head(_shortened(spans, observations, actions), observed, acted)


def _without_padded_last_step(spans: Spans, observed: _Flags, acted: _Flags) -> Spans:
    """If every episode ends in padding, the lengths counted observations and not actions."""
    is_padding, is_used = observed.zero | observed.repeated, spans.action_count > 0
    last = (spans.first_observation + spans.observation_count - 1)[is_used]
    first = spans.first_observation[is_used]
    if not (is_padding[last] & ~is_padding[np.maximum(last - 1, first)]).all():
        return spans
    is_blank = (acted.zero | acted.repeated)[spans.first_action + spans.action_count - 1]
    actions = spans.action_count - is_blank[is_used].all()
    return _shortened(spans, spans.observation_count - 1, actions)


def _without_zeros(spans: Spans, observed: Array, acted: Array) -> Spans:
    """Zeros are padding only if no real observation is all zero."""
    if observed.all() or acted.all() or not observed.any():
        return spans
    zero_observations = _trailing(observed, spans.first_observation, spans.observation_count)
    observations = spans.observation_count - zero_observations
    actions = spans.action_count - _trailing(acted, spans.first_action, spans.action_count)
    is_padded = (zero_observations > 0) & (actions <= observations)
    trimmed = _shortened(
        spans,
        np.where(is_padded, observations, spans.observation_count),
        np.where(is_padded, np.maximum(actions, observations - 1), spans.action_count),
    )
    trimmed = _without_head(trimmed, observed, acted)
    zeros, first = np.flatnonzero(observed), trimmed.first_observation
    is_real = zeros.searchsorted(first + trimmed.observation_count) > zeros.searchsorted(first)
    return spans if is_real.any() else trimmed


def _check_no_repeated_end(table: Table, spans: Spans, observed: Array, acted: Array) -> None:
    """A robot at rest looks the same as padding, so the file has to say which it is."""
    still = _trailing(observed, spans.first_observation + 1, spans.observation_count - 1)
    same_action = _trailing(acted, spans.first_action + 1, spans.action_count - 1)
    has_moved = still < spans.observation_count - 1
    headers = [table.file.header(rows.key) for rows in table.observations]
    is_discrete = all(dtype.kind != "f" and len(shape) < 4 for shape, dtype in headers)
    least = _FEWEST_DISCRETE_REPEATS if is_discrete else _FEWEST_REPEATS
    is_suspect = (still >= least) & (same_action >= least - 1) & has_moved & ~spans.has_end_flag
    if is_suspect.any():
        row = spans.first_action[is_suspect.argmax()] // table.grid[1]
        raise DatasetError(
            f"episode {row} of {table.file.path} ends by repeating one observation and one action, "
            "which may be padding. Save `lengths` beside them, with each episode's number of "
            "real actions"
        )


def _shortened(spans: Spans, observations: Array, actions: Array) -> Spans:
    return replace(
        spans,
        observation_count=np.minimum(observations, actions + 1),
        action_count=np.minimum(actions, observations),
    )


def _without_head(spans: Spans, observed: Array, acted: Array) -> Spans:
    head = np.minimum(
        _leading(observed, spans.first_observation, spans.observation_count),
        _leading(acted, spans.first_action, spans.action_count),
    )
    return replace(
        spans,
        first_action=spans.first_action + head,
        action_count=spans.action_count - head,
        first_observation=spans.first_observation + head,
        observation_count=spans.observation_count - head,
    )


def _leading(flags: Array, first: Array, count: Array) -> Array:
    """Count the flags that are set in a row, from the start of each range."""
    padded = np.append(flags, [False, False])
    run_ends = np.append(np.flatnonzero(padded[:-1] & ~padded[1:]) + 1, len(padded))
    first = first.clip(0, len(flags))
    length = run_ends[run_ends.searchsorted(first, side="right")] - first
    return np.asarray(np.minimum(length * padded[first], count.clip(0)))


def _trailing(flags: Array, first: Array, count: Array) -> Array:
    return _leading(flags[::-1], len(flags) - first - count, count)
