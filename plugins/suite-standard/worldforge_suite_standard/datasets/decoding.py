"""From JSON files, Arrow columns and encoded images to plain values."""

import io
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldforge_suite_standard.datasets.limits import MAX_METADATA_BYTES, check_row_size, check_size
from worldforge_suite_standard.datasets.reader import Array, DatasetError, reading, require_numbers


def read_json(path: Path) -> Any:
    with reading(path):
        check_size(path.stat().st_size, MAX_METADATA_BYTES, str(path))
        return json.loads(path.read_bytes())


def arrow_rows(
    column: Any, row_shape: Sequence[int] | None, what: str, *, is_strict: bool = True
) -> Array:
    """Copy a chunked column of texts, numbers or nested lists of numbers into one array.

    Unless `is_strict`, rows that do not have the declared shape keep the one they are stored in.
    """
    import pyarrow as pa

    values, stored_shape = column.combine_chunks(), []
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while not values.null_count and hasattr(values.type, "value_type"):
        stored_shape += (lengths := values.value_lengths().unique().to_pylist())
        if len(lengths) > 1:
            raise DatasetError(f"{what} has rows of unequal length")
        values = values.flatten()
    if values.null_count:
        raise DatasetError(f"{what} has missing values")
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        return np.array(values.to_pylist(), str).reshape(len(column), *stored_shape)
    flat: Array = values.to_numpy(zero_copy_only=False, writable=True)
    require_numbers(flat.dtype, what)
    if row_shape is not None and math.prod(row_shape) == math.prod(stored_shape):
        return flat.reshape(len(column), *row_shape)
    if row_shape is not None and is_strict:
        raise DatasetError(f"{what} does not have its declared shape {tuple(row_shape)}")
    return flat.reshape(len(column), *stored_shape)


def decode_images(files: Iterable[bytes], what: str) -> Array:
    """Decode image files into their own channels and type, stacked on a first axis."""
    from PIL import Image

    frames = []
    for content in files:
        image = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "TIFF"])
        check_row_size((image.height, image.width, len(image.getbands())), np.dtype("u1"), what)
        frames.append(np.asarray(image.convert("RGB") if image.mode == "P" else image))
    return np.stack(frames)
