"""What the report and the viewer show of one start: where the prediction is furthest off."""

import math
from collections.abc import Sequence

import numpy as np

from worldforge_host import EvaluationContext, JSONDict
from worldforge_suite_standard.world_models import trees
from worldforge_suite_standard.world_models.branches import Truth
from worldforge_suite_standard.world_models.scoring import Comparison
from worldforge_suite_standard.world_models.trees import Array

# The host's limits on an episode's figures, and on the frames of one figure.
_MOST_FIGURES = _FRAMES_IN_A_STRIP = 8
_MOST_STRIP_PAIRS, _MOST_PLOTS, _LEAST_FRAMES, _MOST_STEPS = 4, 4, 4, 1000
_MOST_VALUES, _MOST_LATENTS = 25_000, 64
_LONGEST_SIDE = 128


class Pictures:
    """Ranks the action sequences, cameras and numbers of a prediction, with the worst first."""

    def __init__(self, compared: Comparison, noun: str) -> None:
        self._compared, self._noun, self._sound = compared, noun, compared.sound_steps()
        self._errors = {
            key: _errors(compared.predicted[key], compared.true[key]) for key in compared.true
        }
        self._steps = next(iter(self._errors.values())).shape[1]
        has_diverged = self._sound < self._steps
        self._divergence = f", which diverged at predicted step {self._sound + 1}" * has_diverged
        judged = {key: errors[:, : self._sound + 1] for key, errors in self._errors.items()}
        self._rows = np.argsort(
            -sum(one.sum(axis=(1, 2)) for one in judged.values()), kind="stable"
        )
        worst = {key: errors[self._rows[0]].sum(axis=0) for key, errors in judged.items()}
        self._cameras = [key for key, last in compared.last.items() if trees.is_image(last)]
        self._cameras.sort(key=lambda key: -worst[key].mean())
        states = {key: errors for key, errors in worst.items() if key not in self._cameras}
        most = _MOST_LATENTS if noun == "latent" else max(_MOST_VALUES // self._steps, _MOST_PLOTS)
        numbers = [
            (key, int(index))
            for key, errors in states.items()
            for index in np.argsort(-errors, kind="stable")[:most]
        ]
        self._numbers = sorted(numbers, key=lambda one: -worst[one[0]][one[1]])[:most]
        self._left_out = {
            "numbers": sum(map(len, states.values())) - len(self._numbers),
            "cameras": len(self._cameras[_MOST_STRIP_PAIRS:]),
        }

    def attach_figures(self, context: EvaluationContext, horizons: Sequence[int]) -> None:
        """Attach strips of frames, and plots of the worst numbers for two action sequences."""
        cameras = self._cameras[:_MOST_STRIP_PAIRS]
        room = _MOST_STRIP_PAIRS // max(len(cameras), 1) * _FRAMES_IN_A_STRIP
        strips = [strip for key in cameras for strip in self._strips(key, horizons, room)]
        for title, frames in strips:
            context.attach_images(title, frames)
        for key, index in self._numbers[: min(_MOST_PLOTS, _MOST_FIGURES - len(strips))]:
            series = {
                label + f", actions {letter}" * (len(self._rows) > 1): list(
                    enumerate(values[: _MOST_STEPS + 1])
                )
                for row, letter in zip(self._rows, "AB", strict=False)
                for label, values in self._paths(key, index, row).items()
            }
            title = f"{key or self._noun}[{index}]{self._divergence}"
            context.attach_plot(title, series, x="predicted step")

    def timeline(self, truth: Truth, rewards: tuple[Array, Array] | None) -> JSONDict:
        """Return the worst action sequence as tracks for the viewer, in environment steps."""
        row, count = int(self._rows[0]), len(self._rows)
        stride = truth.actions.shape[1] // self._steps
        means = {
            key or self._noun: [None, *_finite(errors[:, : self._sound].mean(axis=(0, 2)))]
            for key, errors in self._errors.items()
        }
        predicted = {f"mean squared error{' of all sequences' * (count > 1)}": means}
        if rewards:
            predicted[f"reward{f' of the next {stride} steps' * (stride > 1)}"] = {
                "true": _finite(rewards[1][row]),
                "predicted": _finite(rewards[0][row, : self._sound]),
            }
        for key, index in self._numbers:
            predicted[f"{key or self._noun}[{index}]"] = self._paths(key, index, row)
        actions = truth.actions[row].reshape(truth.actions.shape[1], -1)
        start = truth.origin["step"]
        notes = [f"Step 0 here is step {start} of the true episode."] if start else []
        if count > 1:
            notes.append(
                f"Of the {count} action sequences, this is the one with the largest error, "
                f"number {row} counted from 0."
            )
        notes += [
            f"The log leaves out the {left:,} {what} with the smallest errors."
            for what, left in self._left_out.items()
            if left
        ]
        return {
            "last_step": len(actions),
            "actions": actions.astype(float).tolist(),
            "tracks": [
                {"title": title, "stride": stride, "lines": lines}
                for title, lines in predicted.items()
            ],
            "diverged_at": (self._sound + 1) * stride if self._divergence else None,
            "notes": notes,
        }

    def _paths(self, key: str, index: int, row: int) -> dict[str, list[float | None]]:
        """Return one number from the start on. Its prediction ends where the model diverges."""
        compared = self._compared
        true, predicted = (
            paths[key][row].reshape(self._steps, -1)[:, index]
            for paths in (compared.true, compared.predicted)
        )
        start = float(compared.last[key].flat[index])
        return {
            "true": [start, *_finite(true)],
            "predicted": [start, *_finite(predicted[: self._sound])],
        }

    def _strips(
        self, key: str, horizons: Sequence[int], room: int
    ) -> list[tuple[str, dict[str, Array]]]:
        """Show the scored horizons, the worst frame, and both sides of a divergence."""
        compared, row, last = self._compared, self._rows[0], self._compared.last[key]
        worst = int(self._errors[key][row].sum(axis=1).argmax()) + 1
        wanted = dict.fromkeys([0, *horizons, worst, self._sound, self._sound + 1])
        steps = [step for step in wanted if step <= self._steps]
        if len(steps) < _LEAST_FRAMES:
            steps += np.linspace(1, self._steps, _LEAST_FRAMES).round().astype(int).tolist()
        steps, strips = sorted(set(steps[:room])), []
        for title, paths, end in (
            (f"True {key or 'frames'}", compared.true, self._steps),
            (f"Predicted {key or 'frames'}{self._divergence}", compared.predicted, self._sound),
        ):
            frames = [("start", _small(last, last))] + [
                (f"step {step}", _small(paths[key][row, step - 1], last))
                for step in steps
                if 0 < step <= end
            ]
            for first in range(0, len(frames), _FRAMES_IN_A_STRIP):
                strips.append((title, dict(frames[first : first + _FRAMES_IN_A_STRIP])))
        return strips


def as_colours(image: Array, like: Array) -> Array:
    """Show the newest colour frame of a stack, or else the first channel in grey, as uint8."""
    (frame,) = trees.as_pixels(image[None], like)
    frame = frame[..., :1].repeat(3, axis=-1) if frame.shape[-1] % 3 else frame[..., -3:]
    return np.asarray(np.nan_to_num(frame).clip(0, 255).round(), np.uint8)


def _errors(predicted: Array, true: Array) -> Array:
    """Return squared errors as (sequences, steps, numbers). A NaN counts as the largest."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.subtract(predicted, true, dtype=float) ** 2
    return np.asarray(np.fmin(squares, 1e200).reshape(*true.shape[:2], -1))


def _finite(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.astype(float).tolist()]


def _small(image: Array, like: Array) -> Array:
    frame = as_colours(image, like)
    every = math.ceil(max(frame.shape) / _LONGEST_SIDE)
    return frame[::every, ::every]
