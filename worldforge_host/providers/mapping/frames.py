"""Flips, rotates and resizes camera frames."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worldforge_host.providers.mapping.options import Orientation, Resize

# The step along rows and along columns.
STEPS: dict[Orientation, tuple[int, int]] = {
    "upright": (1, 1),
    "rotate180": (-1, -1),
    "flip_vertical": (-1, 1),
    "flip_horizontal": (1, -1),
}


class FrameChange(NamedTuple):
    """The changes to a frame, applied in this order. Without a `size`, it is not resized."""

    orientation: Orientation
    size: tuple[int, ...] | None = None
    resize: Resize = "stretch"

    def apply(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        down, across = STEPS[self.orientation]
        frame = np.ascontiguousarray(frame[::down, ::across])
        if self.size is None:
            return frame
        return (_padded if self.resize == "pad" else _stretched)(frame, *self.size)

    def steps(self) -> list[str]:
        """Name each change, for the log."""
        steps: list[str] = [] if self.orientation == "upright" else [self.orientation]
        return steps + ([f"{self.resize} to {self.size[0]} x {self.size[1]}"] if self.size else [])


def _stretched(frame: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    from PIL import Image

    image = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.array(resized).reshape(height, width, -1)


def _padded(frame: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """Keep the proportions, and centre the frame on black. Sizes round down, as openpi's do."""
    scale = max(frame.shape[0] / height, frame.shape[1] / width)
    rows, columns = (max(1, int(size / scale)) for size in frame.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas = np.zeros((height, width, frame.shape[2]), np.uint8)
    canvas[top : top + rows, left : left + columns] = _stretched(frame, rows, columns)
    return canvas
