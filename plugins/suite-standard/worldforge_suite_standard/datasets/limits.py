"""The largest data sets that are read. Each limit is checked before the memory is taken."""

import math
from collections.abc import Sequence
from typing import Any

from worldforge_suite_standard.datasets.reader import DatasetError

MEGABYTE = 10**6
MAX_ROW_BYTES = 64 * MEGABYTE  # A 4K colour frame has 25 MB.
MAX_READ_BYTES = 500 * MEGABYTE
MAX_UNPACKED_BYTES = 200_000 * MEGABYTE
MAX_METADATA_BYTES = 100 * MEGABYTE
MAX_ROWS = 50_000_000
MAX_EPISODES = 5_000_000


def check_size(size: int, limit: int, what: str, advice: str = "") -> None:
    """Refuse `size` bytes if they are above the limit."""
    if size > limit:
        raise DatasetError(
            f"{what} has {math.ceil(size / MEGABYTE):,} MB, and the limit is "
            f"{limit // MEGABYTE:,} MB. {advice}".strip()
        )


def check_row_size(shape: Sequence[int], dtype: Any, what: str) -> None:
    """Refuse an array whose rows, of this shape, are too large."""
    size = math.prod(shape) * dtype.itemsize
    check_size(size, MAX_ROW_BYTES, f"one step of {what}, of the shape {tuple(shape)},")


def check_count(count: int, limit: int, things: str, what: object) -> None:
    """Refuse a number of rows or episodes if it is above the limit."""
    if count > limit:
        raise DatasetError(f"{what} has {count:,} {things}, and the limit is {limit:,}")
