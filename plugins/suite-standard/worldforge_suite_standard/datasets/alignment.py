"""Which row holds the action that follows an observation, where there are as many of each."""

import math
from typing import NamedTuple

import numpy as np

from worldforge_suite_standard.datasets import key_names as names
from worldforge_suite_standard.datasets.marks import Spans
from worldforge_suite_standard.datasets.reader import Array, DatasetError
from worldforge_suite_standard.datasets.tables import Table

SAME_ROW, NEXT_ROW = "same_row", "next_row"


class Evidence(NamedTuple):
    """What one table says about its alignment.

    A row with no action holds a placeholder of zeros or NaN. The two sets tell whether the first
    and last actions of episodes look like that, so `{True}` means that all do.
    """

    first_is_blank: set[bool]
    last_is_blank: set[bool]
    has_float_actions: bool
    has_next_observations: bool
    has_dreamer_keys: bool
    has_gym_keys: bool


def gather_evidence(table: Table, spans: Spans) -> Evidence:
    """Look at the table's keys, and at the first and last action of each episode."""
    is_blank = table.actions.where_all(_is_placeholder)
    first = spans.first_action[spans.is_from_start]
    last = spans.first_action + spans.action_count - 1
    if "is_last" in table.file.keys:  # Without the flag, an episode goes on in another file.
        last = last[spans.has_end_flag]
    first_is_blank = is_blank[first]
    for key, shape in table.shapes_of(["rewards", "reward"]).items():
        if math.prod(shape) == len(is_blank):
            first_is_blank &= _is_placeholder(table.values(key)[first])
    marks = [*names.FLAGS, *names.EPISODE_IDS, *names.STEP_COUNTERS]
    marks += [*names.LENGTHS, *names.START_ROWS]
    return Evidence(
        first_is_blank=set(first_is_blank.tolist()),
        last_is_blank=set(is_blank[last].tolist()),
        has_float_actions=table.file.header(table.actions.key)[1].kind == "f",
        has_next_observations=bool(table.next_observations),
        has_dreamer_keys=bool(table.shapes_of(names.DREAMER_KEYS)),
        has_gym_keys=not table.is_stacked and bool(table.shapes_of(marks)),
    )


def align(tables: list[tuple[Spans, Evidence]], chosen: str | None, name: str) -> str:
    """Give each episode its real actions, and return the alignment. One serves all tables."""
    found = [evidence for _, evidence in tables]
    evidence = found[0]._replace(
        first_is_blank=set().union(*(each.first_is_blank for each in found)),
        last_is_blank=set().union(*(each.last_is_blank for each in found)),
    )
    is_one_kind = len({each[2:] for each in found}) == 1
    alignment = chosen or (_evident_alignment(evidence) if is_one_kind else None)
    if alignment is None:
        raise DatasetError(
            f"{name} has as many actions as observations, and does not show how they are aligned. "
            f"Set the option action_alignment to {SAME_ROW} if a row's action was taken after its "
            f"observation, as in D4RL, or to {NEXT_ROW} if it led to that observation, as in "
            "DreamerV2"
        )
    # A zero among integers is a real action, unless the format says that the last row has none.
    may_end_blank = evidence.has_float_actions or evidence.has_dreamer_keys
    ends_blank = evidence.last_is_blank == {True} and may_end_blank
    for spans, each in tables:
        if alignment == NEXT_ROW:
            spans.first_action, spans.action_count = spans.first_action + 1, spans.action_count - 1
            spans.ends_in_next = False
        elif ends_blank and not each.has_next_observations:
            spans.action_count = spans.action_count - 1
    return alignment


def _evident_alignment(evidence: Evidence) -> str | None:
    starts_blank, ends_blank = evidence.first_is_blank == {True}, evidence.last_is_blank == {True}
    if evidence.has_next_observations:
        return SAME_ROW
    if evidence.has_dreamer_keys:
        if starts_blank and not ends_blank and evidence.has_float_actions:
            return NEXT_ROW
        return SAME_ROW if ends_blank and False in evidence.first_is_blank else None
    return SAME_ROW if evidence.has_gym_keys and not starts_blank else None


def _is_placeholder(values: Array) -> Array:
    return np.asarray((values == 0) | np.isnan(values))
