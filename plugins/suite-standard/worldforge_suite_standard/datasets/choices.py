"""The user's choice of episodes and keys, checked against what a data set has."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from worldforge_suite_standard.datasets.reader import DatasetError

# The structure of an observation, with a key of the data set in the place of each array.
Layout = str | dict[str, "Layout"] | tuple["Layout", ...]

_MOST_KEYS_SHOWN = 30


def choose_episodes(choice: str | None, numbers: Sequence[int], name: str) -> Sequence[int]:
    """Read ranges and lists, such as `40-49,60`, or `last:10`. A range includes both ends."""
    if not numbers:
        raise DatasetError(f"{name} has no episodes")
    if choice is None:
        return numbers
    held = f"It has {len(numbers)}, numbered {numbers[0]} to {numbers[-1]}"
    if last := re.fullmatch(r"last:([1-9][0-9]{0,17})", choice.strip()):
        if int(last[1]) > len(numbers):
            raise DatasetError(f"{name} does not have {last[1]} episodes. {held}")
        return numbers[-int(last[1]) :]
    known = numbers if isinstance(numbers, range) else set(numbers)
    chosen: dict[int, None] = {}
    for part in choice.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?", part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise DatasetError(
                "the episodes must be numbers and rising ranges, such as 40-49,60, or last:10, "
                f"not {choice!r}"
            )
        for number in range(int(found[1]), int(found[2] or found[1]) + 1):
            if number not in known:
                raise DatasetError(f"{name} has no episode {number}. {held}")
            if number in chosen:
                raise DatasetError(f"episode {number} is chosen twice")
            chosen[number] = None
    return list(chosen)


def choose_observations(choice: str, keys: Collection[str], name: str) -> Layout:
    """One key gives its array. Several give a dict, and `NAME=KEY` renames an entry of it."""
    if "," not in choice and "=" not in choice:
        return _layout_of(choice.strip(), keys, name)
    parts = [part.partition("=") for part in choice.split(",")]
    entries = [(label.strip(), (key or label).strip()) for label, _, key in parts]
    for label, count in Counter(label for label, _ in entries).items():
        if count > 1:
            raise DatasetError(f"the observation key {label!r} is chosen twice")
    return {label: _layout_of(key, keys, name) for label, key in entries}


def require_key(key: str, keys: Collection[str], name: str) -> str:
    if key not in keys:
        shown = ", ".join(sorted(keys)[:_MOST_KEYS_SHOWN]) or "none"
        more = ", ..." if len(keys) > _MOST_KEYS_SHOWN else ""
        raise DatasetError(
            f"{name} has no key {key!r}. It has {shown}{more}. "
            "Choose with the options observation_keys and action_key"
        )
    return key


def filled(layout: Layout, value_of: Callable[[str], Any]) -> Any:
    """Put a value in the place of each key."""
    if isinstance(layout, dict):
        return {label: filled(part, value_of) for label, part in layout.items()}
    if isinstance(layout, tuple):
        return tuple(filled(part, value_of) for part in layout)
    return value_of(layout)


def keys_in(layout: Layout) -> list[str]:
    keys: list[str] = []
    filled(layout, keys.append)
    return list(dict.fromkeys(keys))


def _layout_of(key: str, keys: Collection[str], name: str) -> Layout:
    members = _members_of(key, keys)
    if key in keys or not members:
        return require_key(key, keys, name)
    parts = {member: _layout_of(f"{key}/{member}", keys, name) for member in members}
    positions = [f"_index_{position}" for position in range(len(parts))]  # Minari's tuples.
    return tuple(map(parts.__getitem__, positions)) if set(positions) == set(parts) else parts


def _members_of(group: str, keys: Iterable[str]) -> list[str]:
    within = (key.removeprefix(f"{group}/") for key in keys if key.startswith(f"{group}/"))
    return list(dict.fromkeys(key.partition("/")[0] for key in within))
