"""The charts of an episode. Each value stands at the step where the log has it, and only there."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from worldforge_host import JSONDict
from worldforge_viewer import pictures, values
from worldforge_viewer.timeline import Timeline, observation_in

_LINES_PER_TRACK = 8
_CALLS_AT_A_TIME = 500
_LARGEST_TABLE = 512


class Track(NamedTuple):
    """Each line has a value or `None` for the first of `steps`, and so on.

    A track with `plans` has other lines at each step: those of the latest plan.
    """

    title: str
    steps: Sequence[int]
    lines: Mapping[str, Any]
    is_held: bool = False
    plans: Sequence[tuple[int, Any]] = ()

    def to_dict(self) -> JSONDict:
        """A number that is not finite becomes its name, as JSON has no other way to hold it."""
        lines = [
            (
                label,
                [n if n is None or math.isfinite(n) else str(n) for n in np.ravel(line).tolist()],
            )
            for label, line in self.lines.items()
        ]
        return self._asdict() | {"steps": list(self.steps), "lines": lines}


def tracks_of(timeline: Timeline) -> list[Track]:
    """The suite's own tracks come first. Its plots hold only a part of them."""
    own = [*_attached(timeline.attached), *_planned(timeline.decisions)]
    own = own or [_merged(title, lines) for title, lines in timeline.plots.items()]
    if timeline.is_prediction:
        actions = timeline.attached.get("actions")
        return [*own[:1], *_of_actions({"action": actions} if actions else {}), *own[1:]]
    return [*own, *_of_steps(timeline), *_of_calls(timeline)]


def _attached(attached: JSONDict) -> Iterator[Track]:
    for track in attached.get("tracks", ()):
        stride, count = track.get("stride", 1), max(map(len, track["lines"].values()))
        yield Track(track["title"], range(0, count * stride, stride), track["lines"])


def _planned(decisions: list[JSONDict]) -> Iterator[Track]:
    if not decisions:
        return
    steps = [decision["step"] for decision in decisions]
    plans = np.array([decision["plan"] for decision in decisions], float)
    plans = plans.reshape(*plans.shape[:2], -1)
    for title, labels, columns in _parts("the latest plan", plans.shape[2]):
        made = list(zip(steps, plans[..., columns].swapaxes(1, 2).tolist(), strict=True))
        yield Track(title, [], dict.fromkeys(labels, ()), True, made)
    costs = [
        min((cost for cost in decision["lowest_costs"] if cost is not None), default=math.inf)
        for decision in decisions
    ]
    yield Track("the plan's predicted cost", steps, {"": costs})


def _merged(title: str, lines: Mapping[str, Mapping[int, float]]) -> Track:
    steps = sorted({step for line in lines.values() for step in line})
    return Track(title, steps, {label: list(map(line.get, steps)) for label, line in lines.items()})


def _of_steps(timeline: Timeline) -> Iterator[Track]:
    if not (steps := timeline.steps):
        return
    if steps.actions is None:
        returned = ((step, timeline.returned_for(step)) for step in range(len(steps)))
        yield from (track._replace(is_held=True) for track in _of_samples(returned))
    else:
        yield from _of_actions(dict(values.leaves(steps.actions, "action")))
    if steps.rewards.any() or not timeline.attached:  # A data set gives the loop zeros.
        yield Track("reward", range(timeline.last), {"": steps.rewards[: timeline.last]})


def _of_actions(stacks: Mapping[str, Any]) -> Iterator[Track]:
    for name, stack in stacks.items():
        if (rows := values.as_numbers(stack)) is not None and rows.ndim:
            yield from (one._replace(is_held=True) for one in _split(name, range(len(rows)), rows))


def _of_calls(timeline: Timeline) -> Iterator[Track]:
    step_of = {number: step for step, numbers in timeline.calls.items() for number in numbers}
    observed: dict[int, Mapping[str, Any]] = {}
    latency, title = defaultdict[int, float](float), "latency, ms"
    for start in range(0, len(timeline.recording), _CALLS_AT_A_TIME):
        for n, call in enumerate(timeline.recording.calls(start, start + _CALLS_AT_A_TIME), start):
            if (step := step_of.get(n)) is not None:
                observed[step] = _numbers_in(observation_in(call)) or observed.get(step, {})
                if call.duration_ms is not None:
                    latency[step] += call.duration_ms
                title = "latency of the batch, ms" if call.operation == "act_batch" else title
    between = timeline.steps.observations_by_step if timeline.steps else {}
    for step, observation in between.items():
        parts = _numbers_in(values.parts_of(observation))
        observed[step] = {**observed.get(step, {}), **parts}
    yield from _of_samples(one for one in sorted(observed.items()) if one[0] <= timeline.last)
    if latency:
        yield _merged(title, {"": latency})


def _numbers_in(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Floats without a channel axis may be a table as well as a picture, so a few are both."""
    return {
        name: part
        for name, part in parts.items()
        if (_is_a_table(part) if pictures.is_picture(part) else values.is_small(part))
    }


def _is_a_table(picture: Any) -> bool:
    is_small = len(picture.shape) == 2 and math.prod(picture.shape) <= _LARGEST_TABLE
    return is_small and np.dtype(picture.dtype) != np.uint8


def _of_samples(samples: Iterable[tuple[int, Mapping[str, Any]]]) -> Iterator[Track]:
    found = defaultdict[tuple[str, int], dict[int, Any]](dict)
    for step, parts in samples:
        for name, part in parts.items():
            if (numbers := values.as_numbers(part)) is not None:
                found[name, numbers.size][step] = numbers.ravel()
    for (name, _), rows in sorted(found.items(), key=lambda item: item[0][1] > _LINES_PER_TRACK):
        yield from _split(name, list(rows), np.array(list(rows.values())))


def _split(name: str, steps: Sequence[int], rows: Any) -> Iterator[Track]:
    table = rows.reshape(len(rows), -1)
    for title, labels, columns in _parts(name, table.shape[1]):
        yield Track(title, steps, dict(zip(labels, table[:, columns].T, strict=True)))


def _parts(name: str, size: int) -> Iterator[tuple[str, list[str], slice]]:
    """Split a long vector among several charts."""
    for first in range(0, size, _LINES_PER_TRACK):
        stop = min(first + _LINES_PER_TRACK, size)
        title = name if stop - first == size else f"{name}[{first}:{stop}] of {size}"
        labels = [f"[{index}]" for index in range(first, stop)] if size > 1 else [""]
        yield title, labels, slice(first, stop)
