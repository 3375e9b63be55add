"""From JSON files, Arrow columns and encoded images to plain values."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldforge_suite_standard.datasets.reader import Array, DatasetError, reading, require_numbers


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def arrow_rows(column: Any, row_shape: Sequence[int], what: str) -> Array:
    """Copy a chunked column of numbers, or of lists of them to any depth, into one array."""
    import pyarrow as pa

    values = column.combine_chunks()
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while not values.null_count and hasattr(values.type, "value_type"):
        if len(values.value_lengths().unique()) > 1:
            raise DatasetError(f"{what} has rows of unequal length")
        values = values.flatten()
    if values.null_count:
        raise DatasetError(f"{what} has missing values")
    flat: Array = values.to_numpy(zero_copy_only=False, writable=True)
    require_numbers(flat.dtype, what)
    if flat.size != len(column) * np.prod(row_shape):
        raise DatasetError(f"{what} does not have its declared shape {tuple(row_shape)}")
    return flat.reshape(len(column), *row_shape)


def decode_images(files: Iterable[bytes], *, as_rgb: bool = False) -> Array:
    """Decode PNG or JPEG files into uint8 arrays, stacked on a first axis."""
    from PIL import Image

    images = (Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]) for content in files)
    return np.stack([np.asarray(image.convert("RGB") if as_rgb else image) for image in images])
