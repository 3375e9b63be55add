"""Draws an imagined observation as a frame of a video."""

import numpy as np

from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.pictures import as_colours
from worldforge_suite_standard.world_models.trees import Array, Tree

_SIDE, _LINE, _MOST_NUMBERS = 256, 16, 16


def frame_of(observation: Tree, title: str) -> Array:
    """Show its images side by side or, if it has none, a bar for each of its first numbers."""
    from PIL import Image, ImageDraw

    parts = trees.leaves(observation)
    images = [
        Image.fromarray(as_colours(one, one)) for one in parts.values() if trees.is_image(one)
    ]
    height = max([_SIDE, *(image.height for image in images)])
    images = [
        image.resize((image.width * height // image.height, height), Image.Resampling.NEAREST)
        for image in images
    ]
    frame = Image.new("RGB", (sum(image.width for image in images) or _SIDE, _LINE + height))
    pen, left = ImageDraw.Draw(frame), 0
    pen.text((4, 2), title)
    for image in images:
        frame.paste(image, (left, _LINE))
        left += image.width

    numbers = [
        (f"{key}[{index}]", float(value))
        for key, part in ({} if images else parts).items()
        for index, value in enumerate(np.ravel(part)[:_MOST_NUMBERS])
    ]
    for line, (name, value) in enumerate(numbers[:_MOST_NUMBERS], 1):
        # The scale is squeezed, as the values have no common range.
        start, end = sorted([_SIDE * 0.72, _SIDE * (0.72 + 0.26 * value / (1 + abs(value)))])
        pen.rectangle((start, line * _LINE + 3, end, line * _LINE + 12), "#58a6ff")
        pen.text((4, line * _LINE + 2), f"{name} {value:.3g}")
    return np.asarray(frame)
