"""An episode on a time line of environment steps, with all that the log has for each step."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import JSONDict, LogError, reading
from worldforge_viewer import pictures, values
from worldforge_viewer.actions import actions_in
from worldforge_viewer.clips import steps_of_frames

_STEP_IN_LABEL = re.compile(r"start|step (\d{1,9})")


class Camera(NamedTuple):
    """A picture in the observations. `is_stack` is `None` if its channels cannot be colours."""

    name: str
    is_stack: bool | None


class Timeline:
    """Positions run from 0 to `last`. Step N has the observation, and the action taken from it.

    The log's steps set the time line, or else the steps that a world model predicted. An episode
    with neither has a position for each call. `notes` say what is not shown.
    """

    def __init__(self, run: reading.Run, episode: reading.Episode) -> None:
        self.episode, self.recording = episode, run.recording(episode)
        self.is_perturbed, self.notes = bool(run.entry.perturbed_by), list[str]()
        self.steps = steps = self.recording.steps()
        self.has_ended = bool(steps and (steps.terminated[-1] or steps.truncated[-1]))
        data, figures, self.video, self.traceback = (
            self._attachment(name) for name in ("data", "figures", "video", "traceback")
        )
        self.attached, self.decisions = _read_data(data or {})
        self.notes += self.attached.get("notes", [])
        own = [n for n, name in enumerate(self.recording.providers) if name == episode.provider]
        first = self.call(own[0]) if own else None
        self.instruction = first and first.request.get("instruction")

        figures = figures or []
        end = len(steps) if steps else math.inf
        placed = [one for one in figures if _is_by_step(one, end)]
        self.is_prediction = bool(not steps and placed and first and first.operation == "rollout")
        has_failed_at_once = episode.error and (len(own) == 1 or self.decisions)
        self.unit = "step" if steps or self.is_prediction or has_failed_at_once else "call"
        placed = placed if self.unit == "step" else []
        self.figures = [one for one in figures if one not in placed]
        # The figures of `prediction` count predicted steps.
        stride = episode.metrics.get("stride", 1) if self.is_prediction else 1
        self.plots, self.strips = _plots(placed, stride), _strips(placed, stride)
        self.calls = self._place(own)
        self.call_steps = sorted(self.calls)

        predicted = [
            step for lines in self.plots.values() for line in lines.values() for step in line
        ]
        predicted += [step for strip in self.strips.values() for step in strip]
        predicted.append(self.attached.get("last_step", 0))
        self.last = len(steps) if steps else max([*predicted, *self.calls])
        # The step in which a world model diverges leads to no observation and no reward.
        self.has_diverged = bool(
            steps and run.entry.imagined_by and episode.metrics.get("diverged")
        )
        self.last -= self.has_diverged
        self.cameras = [] if self.is_prediction and self.strips else self._cameras()
        self.clip_steps = self._clip_steps()
        if run.entry.imagined_by:
            self.notes.append("The calls of the world model are not shown.")
        if episode.state == "unfinished" and first and first.operation == "act_batch":
            self.notes.append(
                "The batch's later calls are left out, as this episode may have ended before them."
            )
        if steps and steps.actions is None:
            self.notes.append("The log has no applied actions, so these are the returned ones.")
        elif steps:
            parts = values.leaves(steps.actions, "action")
            if any(values.as_numbers(part) is None for _, part in parts):
                self.notes.append("Actions that are not numbers are only in each step's response.")

    @property
    def mark(self) -> tuple[int, str] | None:
        """The step at which the episode went wrong, and how."""
        if step := self.attached.get("diverged_at"):
            return step, f"The prediction diverged at step {step}"
        if self.has_diverged:
            return self.last, f"The world model diverged in step {self.last}"
        if self.episode.error and self.unit == "step" and not self.has_ended:
            return self.last, f"The episode stopped at step {self.last}"
        return None

    def call(self, number: int) -> reading.Call:
        return self.recording.calls(number, number + 1)[0]

    def asked_at(self, step: int) -> int | None:
        """Return the step of the calls that a step follows from, if the log shows any."""
        if step in self.calls:
            return step
        is_taken = step < (len(self.steps) if self.steps else self.last + 1)
        has_broken = step == self.last and f"failed in step {step}:" in (self.episode.error or "")
        place = bisect_right(self.call_steps, step)
        return self.call_steps[place - 1] if place and (is_taken or has_broken) else None

    def deciding_call(self, step: int) -> tuple[int, reading.Call]:
        """Return the last call that was made at a step. A planner's `encode` may be of its goal."""
        for number in reversed(self.calls[step]):
            if (call := self.call(number)).operation != "encode":
                break
        return number, call

    def returned_for(self, step: int) -> dict[str, Any]:
        """Return the parts of the action for a step, as the policy returned them."""
        asked_at = self.asked_at(step)
        if asked_at is None or not self.steps or self.is_perturbed:  # A delay skips actions.
            return {}
        chunks = actions_in(self.deciding_call(asked_at)[1].response, self.steps.action_space or {})
        return {name: rows[step - asked_at] for name, rows in chunks if step - asked_at < len(rows)}

    def observed_at(self, step: int) -> dict[str, Any]:
        """Return the parts of the observation in a step's call."""
        return observation_in(self.deciding_call(step)[1]) if step in self.calls else {}

    def _attachment(self, name: str) -> Any:
        try:
            return self.recording.attachment(name)
        except reading.OmittedBlobError:
            self.notes.append(f"The log no longer holds the episode's {name}.")
            return None

    def _place(self, own: list[int]) -> dict[int, list[int]]:
        calls = defaultdict[int | None, list[int]](list)
        for position, number in enumerate(own):
            step = self.steps.call_steps[number] if self.steps else 0
            calls[position if self.unit == "call" else step].append(number)
        if unplaced := calls.pop(None, None):
            self.notes.append(
                f"Calls outside the steps of the last run_episode are left out: {len(unplaced):,}."
            )
        if own and self.unit == "call":
            self.notes.append(
                "The log has no steps of this episode, so the time line counts calls."
            )
        for name, count in Counter(self.recording.providers).items():
            if name != self.episode.provider:
                self.notes.append(f"The calls of {name} are left out: {count:,}.")
        return {step: numbers for step, numbers in calls.items() if step is not None}

    def _cameras(self) -> list[Camera]:
        steps, cameras = self.call_steps, []
        middle = steps[max(len(steps) // 2 - 1, 0) :][:2]
        samples = [self.observed_at(step) for step in (*steps[:1], *middle[:1], *middle[-1:])]
        for name, value in samples[0].items() if samples else ():
            if not values.is_stored(value):
                self.notes.append(f"Without --record full, the run kept only a digest of {name}.")
            elif pictures.is_picture(value):
                try:
                    three = [np.asarray(sample.get(name, value)) for sample in samples]
                except reading.OmittedBlobError:
                    self.notes.append(
                        f"The images of {name} were deleted, or left out of a bundle."
                    )
                    continue
                except LogError:  # The damaged frame will say so, and the others can be shown.
                    three = [np.zeros(value.shape)] * 3
                is_stack = pictures.is_stack(*three) if pictures.has_channels(value.shape) else None
                cameras.append(Camera(name, is_stack))
            elif not values.is_small(value) or values.as_numbers(value) is None:
                self.notes.append(f"{name} is not plotted. It is in each step's request.")
        return cameras

    def _clip_steps(self) -> list[tuple[int, int]]:
        """A clip that spans other steps than the time line does plays on its own."""
        if not (self.steps and self.video and self.video.get("steps") == len(self.steps)):
            return []
        if self.episode.error and self.steps.actions is None:  # 0.7 did not log how it ended.
            return []
        return steps_of_frames(self.video, has_ended=self.has_ended or not self.episode.error)


def observation_in(call: reading.Call) -> dict[str, Any]:
    """Return the parts of what a call was shown. Of a world model's history, that is the last."""
    match call.request:
        case {"observations": history} if call.operation == "rollout":
            return {name: rows[-1] for name, rows in values.parts_of(history).items()}
        case {"observation": found} | {"info": {"observation": found}} | {"info": found}:
            return values.parts_of(found)
    return {}


def _read_data(data: JSONDict) -> tuple[JSONDict, list[JSONDict]]:
    """Return the tracks of `prediction` or `imitation`, and the decisions of `mpc`."""
    match data:
        case {"timeline": {"tracks": [{"title": _, "lines": dict()}, *_], "notes": list()} as own}:
            return own, []
        case {"decisions": [{"step": int(), "plan": list(), "lowest_costs": list()}, *_] as made}:
            return {}, made
    return {}, []


def _is_by_step(figure: JSONDict, last: float) -> bool:
    """Tell whether all of a figure lies on a time line that ends at `last`."""
    if "images" in figure:
        labels = [_STEP_IN_LABEL.fullmatch(image["label"]) for image in figure["images"]]
        return all(label and int(label[1] or 0) <= last for label in labels)
    places = (x for line in figure["series"] for x, _ in line["points"])
    is_whole = all(0 <= x <= last and float(x).is_integer() for x in places)
    return figure["x"] in ("step", "predicted step") and figure["style"] == "lines" and is_whole


def _plots(figures: list[JSONDict], stride: int) -> dict[str, dict[str, dict[int, float]]]:
    return {
        figure["title"]: {
            line["label"]: {int(x) * stride: y for x, y in line["points"]}
            for line in figure["series"]
        }
        for figure in figures
        if "series" in figure
    }


def _strips(figures: list[JSONDict], stride: int) -> dict[str, dict[int, bytes]]:
    """Figures of one title are the parts of one strip."""
    strips = defaultdict[str, dict[int, bytes]](dict)
    for figure in figures:
        for image in figure.get("images", ()):
            step = int(image["label"].partition(" ")[2] or 0)
            strips[figure["title"]][step * stride] = image["png"]
    return {title: dict(sorted(strip.items())) for title, strip in strips.items()}
