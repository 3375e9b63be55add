"""The options with which a user fits a model to an environment."""

from typing import Any, Literal, TypedDict

Orientation = Literal["upright", "rotate180", "flip_vertical", "flip_horizontal"]
Resize = Literal["stretch", "pad"]


class MappingOptions(TypedDict, total=False):
    """The keywords of `InputMapping`. A provider takes them as `**mapping: Unpack[MappingOptions]`.

    `inputs` maps each model input to an observation key, a list of keys to concatenate, or None to
    omit it. `image_size` is one side of a square, or height and width.
    """

    inputs: dict[str, Any] | None
    image_size: int | list[int] | None
    resize: Resize | None
    orientation: Orientation
    instruction: str | None
    chunk_steps: int | None
