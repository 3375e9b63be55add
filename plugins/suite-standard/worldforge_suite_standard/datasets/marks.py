"""Where the episodes of a table start and end, by the marks that were saved with it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from worldforge_suite_standard.datasets import key_names as names
from worldforge_suite_standard.datasets.array_files import all_in_row
from worldforge_suite_standard.datasets.limits import MAX_EPISODES, check_count
from worldforge_suite_standard.datasets.reader import Array, DatasetError
from worldforge_suite_standard.datasets.tables import Table


@dataclass
class Spans:
    """The rows of a table's episodes. Each array has one value for each episode."""

    first_action: Array
    action_count: Array
    first_observation: Array
    observation_count: Array
    has_end_flag: Array
    # False for the piece of an episode that began in another file.
    is_from_start: Array
    # Whether lengths or a mask say which steps are real.
    has_lengths: bool
    # Whether the table's `next_observations` hold each episode's final observation.
    ends_in_next: bool


def find_episodes(table: Table, episode_length: int | None) -> Spans:
    """Cut the table at every mark, and leave out the steps that are marked as padding."""
    width = table.grid[1]
    start_flags = table.per_step(names.START_FLAGS)
    starts = _any_of((flags[:, :width] for flags in start_flags.values()), table)
    is_whole = starts.copy() if start_flags else ~starts
    ends, valid = _end_flags(table), _marked_as_real(table)
    # Many libraries save `masks` as 1 - done, which says nothing of what follows an end.
    has_lengths = valid is not None and "masks" not in table.file.keys
    valid = np.ones(table.grid, bool) if valid is None else valid
    if table.is_stacked:
        valid &= _within_stacked_episodes(starts, ends, valid)
    else:
        counted = _counted_starts(table)
        has_gaps = has_lengths and (valid[0, 1:] > valid[0, :-1]).any()
        if counted is not None:
            starts[0, counted[counted < width]] = True
        elif not (start_flags or ends.any() or has_gaps or episode_length):
            _check_is_one_episode(table)
    is_continued = _continued_steps(table)
    # After an automatic reset, some loggers save the next episode's start as the next observation.
    is_reset_saved = (is_continued[:, :-1] & (ends[:, :-1] | starts[:, 1:]) & valid[:, 1:]).any()
    is_before_start = np.pad(starts[:, 1:], [(0, 0), (0, 1)])
    is_last = ends | is_before_start | ~is_continued | np.pad(~valid[:, 1:], [(0, 0), (0, 1)])
    is_last |= ~valid
    is_last[:, -1] = True
    is_first = np.roll(is_last, 1) & valid
    check_count(int(is_first.sum()), MAX_EPISODES, "episodes", table.file.path)
    first, last = np.flatnonzero(is_first), np.flatnonzero(is_last & valid)
    if episode_length:
        first, last = _cut_at_length(table, first, last, episode_length)
    count = last + 1 - first
    if table.is_stacked:
        offsets = table.extra_rows * (first // width)
        has_resets = not np.diff(first // width).all()
        has_final = table.extra_rows * ~(is_before_start | (ends & has_resets)).ravel()[last]
    elif table.extra_rows in (0, len(first)):
        has_final = np.full(len(first), min(table.extra_rows, 1))
        offsets = np.arange(len(first)) * has_final
    else:
        raise table.misfit()
    return Spans(
        first_action=first,
        action_count=count,
        first_observation=first + offsets,
        observation_count=count + has_final,
        has_end_flag=ends.ravel()[last],
        is_from_start=is_whole.ravel()[first],
        has_lengths=has_lengths,
        ends_in_next=bool(table.next_observations) and not is_reset_saved,
    )


def check_no_unread_marks(table: Table, spans: Spans) -> None:
    """Refuse a flag that may mark episodes in an unknown way, unless the known marks explain it."""
    known = {*names.FLAGS, *names.VALID_MASKS, *names.PADDING_MASKS}
    keys = [key for key in table.file.keys if names.may_be_mark(key) and key not in known]
    rows, width = table.grid
    leading = (rows,) * table.is_stacked
    # A mark may lie on the first or the last step of an episode, so only those between count.
    first, last = spans.first_action + 1, spans.first_action + spans.action_count - 2
    for key, shape in table.shapes_of(keys).items():
        is_per_step = shape in ((*leading, width), (*leading, width + (table.extra_rows == 1)))
        if not is_per_step or table.file.header(key)[1].kind not in "biuf":
            continue
        flags = table.values(key).reshape(rows, -1)[:, :width].ravel()
        changes = np.flatnonzero(flags[1:] != flags[:-1])
        is_cut = changes.searchsorted(first) < changes.searchsorted(last)
        if is_cut.any() and np.isin(flags, (0, 1)).all():
            raise DatasetError(
                f"{key} in {table.file.path} changes inside an episode, and may mark where one "
                "ends. Save it as `dones` if it flags last steps, as `episode_starts` if it flags "
                "first steps, or as `valid` if it is true for real steps. Otherwise leave it out"
            )


def _any_of(flags: Iterable[Array], table: Table) -> Array:
    found = np.zeros(table.grid, bool)
    for values in flags:
        found |= values != 0
    return found


def _end_flags(table: Table) -> Array:
    """A flag on an observation, where there is one more of those, ends the step before it."""
    flags = table.per_step(names.END_FLAGS)
    flags |= {key: values == 0 for key, values in flags.items() if key in names.CONTINUE_FLAGS}
    # Dreamer's `is_terminal` may mark a lost life, after which play goes on.
    if "is_last" in flags:
        flags.pop("is_terminal", None)
    if not flags and not table.shapes_of(names.START_FLAGS):
        discounts = table.per_step(["discount", "discounts"])
        flags = {key: (values == 0) & values.any() for key, values in discounts.items()}
    return _any_of((values[:, -table.grid[1] :] for values in flags.values()), table)


def _marked_as_real(table: Table) -> Array | None:
    """Combine the masks and lengths, if there are any."""
    rows, width = table.grid
    masks = {key: mask != 0 for key, mask in table.per_step(names.VALID_MASKS).items()}
    masks |= {key: mask == 0 for key, mask in table.per_step(names.PADDING_MASKS).items()}
    for key, shape in table.shapes_of(names.LENGTHS).items():
        if table.is_stacked and shape == (rows,):
            lengths = _whole_numbers(table, key, most=width + table.extra_rows)
            # A length above the number of actions shows that observations were counted.
            masks[key] = np.arange(width) < lengths[:, None] - (lengths.max() > width)
    for key, mask in masks.items():
        if not mask[:, 0].any():
            raise DatasetError(
                f"{key} in {table.file.path} marks every first step as padding, so it may be "
                "inverted. Save it as `valid`, which is true for real steps, or as `is_pad`, and "
                "leave out the columns that hold only padding"
            )
    steps = [mask[:, :width] & mask[:, -width:] for mask in masks.values()]
    return np.logical_and.reduce(steps) if steps else None


def _within_stacked_episodes(starts: Array, ends: Array, valid: Array) -> Array:
    """Steps after an end flag are padding, unless a later flag shows that another episode ran."""
    follows_end = np.pad((ends & valid)[:, :-1], [(0, 0), (1, 0)])
    is_past_end = np.logical_or.accumulate(follows_end, axis=1)
    # A flag in the last column is no evidence, as some loggers set it in every row.
    has_resets = (is_past_end & ~follows_end & ends & valid)[:, :-1].any()
    if has_resets or (starts & is_past_end & valid).any():
        # Gymnasium's vector environments spend the step after an end on the reset.
        return np.asarray(starts | ~follows_end)
    return ~is_past_end


def _counted_starts(table: Table) -> Array | None:
    """Return the rows at which ids, step counters, lengths or row numbers start an episode."""
    found = []
    for key, (ids,) in table.per_step(names.EPISODE_IDS).items():
        found.append(np.flatnonzero(ids[1:] != ids[:-1]) + 1)
        if len(np.unique(ids[[0, *found[-1]]])) < len(found[-1]):  # Padding may repeat one id.
            raise DatasetError(
                f"{key} in {table.file.path} returns to earlier episodes. Sort the rows by episode"
            )
    for (counter,) in table.per_step(names.STEP_COUNTERS).values():
        if len(restarts := np.flatnonzero(counter[1:] < counter[:-1]) + 1):
            found.append(restarts)
    shapes = table.shapes_of([*names.LENGTHS, *names.START_ROWS, *names.END_ROWS])
    listed = [key for key, shape in shapes.items() if len(shape) == 1 and shape < table.grid[1:]]
    found += [_listed_starts(table, key) for key in listed]
    return np.concatenate(found) if found else None


def _listed_starts(table: Table, key: str) -> Array:
    steps = table.grid[1]
    values = _whole_numbers(table, key, most=steps + table.extra_rows)
    if key in names.LENGTHS:
        counts_observations = table.extra_rows > 0 and values.sum() == steps + table.extra_rows
        ends = np.cumsum(values - counts_observations)
    elif key in names.END_ROWS:
        ends = values + (values[-1:] == steps - 1)  # The last row, or the one after it.
    else:
        ends = np.append(values, steps)
    if ends[-1:].tolist() != [steps] or (np.diff(ends, prepend=0) < 0).any():
        raise DatasetError(f"{key} in {table.file.path} does not add up to its {steps} steps")
    return np.asarray(ends[ends < steps])


def _whole_numbers(table: Table, key: str, most: int) -> Array:
    values = table.values(key)
    if not ((values >= 0) & (values <= most) & (values == values.round())).all():
        raise DatasetError(f"{key} in {table.file.path} must hold whole numbers from 0 to {most}")
    return values.astype(np.int64)


def _check_is_one_episode(table: Table) -> None:
    if table.is_in_folder or table.extra_rows or table.next_observations:
        return
    # The first Dreamer saves no flags. It starts each episode with an action of zeros.
    starts = np.flatnonzero(table.actions.where_all(np.logical_not))
    if "discount" not in table.file.keys or starts.tolist() != [0]:
        raise DatasetError(
            f"nothing in {table.file.path} marks where an episode ends. Save `dones` or "
            "`episode_starts` with a flag for each step, or set the option episode_length, "
            f"to {table.grid[1]} if it is all one episode"
        )


def _continued_steps(table: Table) -> Array:
    """Tell for each step whether the next row starts from the observation that it led to."""
    is_continued = np.ones(table.grid, bool)
    flat = is_continued.reshape(-1)
    for rows in table.observations if table.next_observations else ():
        for start, stop in rows.blocks():
            if (start := max(start, 1)) < stop:
                now = rows.read(start, stop)
                led_to = table.next_observations[rows.key].read(start - 1, stop - 1)
                is_float = now.dtype.kind == "f"
                same = np.isclose(now, led_to, equal_nan=True) if is_float else now == led_to
                flat[start - 1 : stop - 1] &= all_in_row(same)
    return is_continued


def _cut_at_length(table: Table, first: Array, last: Array, length: int) -> tuple[Array, Array]:
    """End each episode after `length` steps at the latest, as a time limit does."""
    length = min(length, table.grid[1])
    pieces = (last - first) // length + 1
    check_count(int(pieces.sum()), MAX_EPISODES, "episodes", table.file.path)
    position = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    first = np.repeat(first, pieces) + position * length
    return first, np.minimum(first + length - 1, np.repeat(last, pieces))
