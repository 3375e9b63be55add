"""An episode on a time line: its cameras, and a track for each thing that can be plotted."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from worldforge_host import JSONDict, reading
from worldforge_viewer import values
from worldforge_viewer.actions import actions_in

_CALLS_PER_PART = 250
_LINES_PER_TRACK = 8
_MOST_LINES = 48
_MOST_CAMERAS = 6

Sample = tuple[str, int, Any]


class Playback:
    """The time line counts the environment's steps where the log has them, and else calls.

    For a single rollout, it counts the predicted steps of the figures that the suite attached.
    """

    def __init__(self, run: reading.Run, episode: reading.Episode) -> None:
        self.episode, self.recording = episode, run.recording(episode)
        first, steps = self.recording.calls(0, 3), self.recording.steps()
        rewards, asked_at = (steps.rewards.tolist(), steps.asked_at) if steps else ([], [])
        self._action_space = steps.action_space if steps else None
        acts = bool(first) and first[0].operation in ("act", "act_batch", "policy")
        if acts and len(asked_at) + 1 == len(self.recording):
            asked_at = [*asked_at, len(rewards)]  # The last call led to no step.
        self.figures: list[JSONDict] = self.recording.attachment("figures") or []
        # A data set that is played back has no rewards, and gives the loop zeros.
        self.rewards: list[float] = rewards if any(rewards) or "return" in episode.metrics else []
        self.starts: Sequence[int] = range(len(self.recording))
        self.length, self.unit = len(self.starts), "call"
        rollouts = [call.request for call in first if call.operation == "rollout"]
        is_whole = len(first) == self.length and not steps
        self.is_rollout = bool(self.figures) and is_whole and len(rollouts) == 1
        if self.is_rollout:
            self.length = rollouts[0]["actions"].shape[1] // rollouts[0]["stride"] + 1
            self.starts, self.unit = [0], "predicted step"
        elif len(asked_at) == self.length > 0:
            # A call that failed has a step, and no reward.
            self.starts, self.length = asked_at, max(len(rewards), asked_at[-1] + 1)
            self.unit = "step"
        elif episode.metrics.get("steps") == self.length:
            self.unit = "step"
        observed = dict(values.leaves(observation_in(first[0]), "observation")) if first else {}
        pictures = {name: one for name, one in observed.items() if values.is_picture(one)}
        stored = [name for name, picture in pictures.items() if values.is_stored(picture)]
        self.cameras = [] if self.is_rollout else stored[:_MOST_CAMERAS]
        self.has_digests = not all(map(values.is_stored, observed.values()))
        self.can_be_rendered = "return" in episode.metrics or bool(self.rewards)
        self.has_observations = any(value is not None for value in observed.values())
        self.instruction = first[0].request.get("instruction") if first else None
        self.call_run = first[0].run_id if first else episode.run_id

    @property
    def rewards_apart(self) -> list[tuple[int, float]]:
        """The rewards by step, if the time line counts something else."""
        return [] if self.unit == "step" else list(enumerate(self.rewards))

    def tracks(self, start: int) -> JSONDict:
        """Return the tracks of some calls from `start` on, and the call that comes next."""
        stop = min(start + _CALLS_PER_PART, len(self.starts))
        tracks: dict[str, JSONDict] = {}
        for index, call in enumerate(self.recording.calls(start, stop), start):
            for name, step, numbers in self._samples(index, call):
                for title, labels, row in _lines(name, numbers):
                    track = tracks.setdefault(title, {"labels": labels, "rows": []})
                    if track["labels"] == labels:
                        track["rows"].append([step, *row])
        return {"tracks": tracks, "next": stop if stop < len(self.starts) else None}

    def _samples(self, index: int, call: reading.Call) -> Iterator[Sample]:
        start = self.starts[index]
        steps = range(
            start, self.starts[index + 1] if index + 1 < len(self.starts) else self.length
        )
        for name, value in values.leaves(observation_in(call), "observation"):
            if (numbers := values.as_numbers(value)) is not None:
                yield name, start, numbers[-1] if call.operation == "rollout" else numbers
        space = self._action_space or call.request.get("action_space") or {}
        for name, chunk in actions_in(call.response, space):
            yield from zip(itertools.repeat(name), steps, chunk, strict=False)
        if self.unit == "step":
            yield from zip(itertools.repeat("reward"), steps, self.rewards[start : steps.stop])
        if call.duration_ms is not None:
            yield "latency, ms", start, call.duration_ms


def observation_in(call: reading.Call) -> Any:
    match call.request:
        case {"observation": found} | {"observations": found} | {"info": {"observation": found}}:
            return found
        case {"info": found}:
            return found
    return None


def _lines(name: str, numbers: Any) -> Iterator[tuple[str, list[str], list[float]]]:
    """Split a long vector among several charts."""
    row = np.ravel(numbers).tolist()
    for first in range(0, min(len(row), _MOST_LINES), _LINES_PER_TRACK):
        part = row[first : first + _LINES_PER_TRACK]
        stop = first + len(part)
        title = name if len(part) == len(row) else f"{name}[{first}:{stop}] of {len(row)}"
        yield title, [f"[{index}]" for index in range(first, stop)] if row[1:] else [""], part
