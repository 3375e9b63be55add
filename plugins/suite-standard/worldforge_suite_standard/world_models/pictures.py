"""What a report shows of one start: predicted against true paths, and strips of frames."""

import math

import numpy as np

from worldforge_host import EvaluationContext
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.scoring import Comparison
from worldforge_suite_standard.world_models.trees import Array

_MOST_CAMERAS, _MOST_PLOTS, _MOST_FRAMES, _MOST_STEPS = 2, 4, 4, 1000
_LONGEST_SIDE = 128


def attach_pictures(context: EvaluationContext, compared: Comparison, noun: str) -> None:
    """Show the first two action sequences, up to where the model diverges."""
    sound = compared.sound_steps()
    cameras = [key for key, last in compared.last.items() if trees.is_image(last)]
    for key in cameras[:_MOST_CAMERAS]:
        steps = np.unique(np.linspace(1, max(sound, 1), _MOST_FRAMES).round().astype(int))
        for label, paths in (("True", compared.true), ("Predicted", compared.predicted)):
            last = compared.last[key]
            frames = {"start": _small(last, last)}
            frames |= {f"step {step}": _small(paths[key][0, step - 1], last) for step in steps}
            context.attach_images(f"{label} {key or 'frames'}", frames)
    numbers = [
        (key, index)
        for key, last in compared.last.items()
        if key not in cameras
        for index in range(min(last.size, _MOST_PLOTS))
    ]
    for key, index in numbers[:_MOST_PLOTS]:
        start, series = compared.last[key].ravel()[index], {}
        for row, letter in zip(range(len(compared.true[key])), "AB", strict=False):
            of = f", actions {letter}" if len(compared.true[key]) > 1 else ""
            series[f"true{of}"] = _line(start, compared.true[key][row], index)
            series[f"predicted{of}"] = _line(start, compared.predicted[key][row, :sound], index)
        note = (
            f", which diverged at step {sound + 1}" if sound < compared.true[key].shape[1] else ""
        )
        context.attach_plot(f"{key or noun}[{index}]{note}", series, x="predicted step")


def _line(start: float, path: Array, index: int) -> list[tuple[float, float]]:
    values = [start, *(np.ravel(step)[index] for step in path[:_MOST_STEPS])]
    return [(step, float(value)) for step, value in enumerate(values)]


def as_colours(image: Array, like: Array) -> Array:
    """Show the newest colour frame of a stack, or else the first channel in grey, as uint8."""
    (frame,) = trees.as_pixels(image[None], like)
    frame = frame[..., :1].repeat(3, axis=-1) if frame.shape[-1] % 3 else frame[..., -3:]
    return np.asarray(np.nan_to_num(frame).clip(0, 255).round(), np.uint8)


def _small(image: Array, like: Array) -> Array:
    frame = as_colours(image, like)
    every = math.ceil(max(frame.shape) / _LONGEST_SIDE)
    return frame[::every, ::every]
