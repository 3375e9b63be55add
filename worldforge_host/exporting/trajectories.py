"""One logged episode as columns of observations and actions. Nothing is ever filled in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import NDArray

from event_store import OmittedBlobError
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.reading import Episode, LargeArray, Recording, Steps

OBSERVATIONS, ACTIONS = "observations", "actions"
POSITION = "_index_"  # Minari's name for a part of a tuple.

_MARKERS = {"$opaque", "$inexact", "$object", "$items"}
_NOT_KEPT = (
    "the log does not hold all its values. The run had --record digests, or they were deleted or "
    "left out of a bundle. Evaluate again with --record full"
)
_OWN_CALLS = (
    "its suite calls the provider itself, so the log may lack parts of the observations. "
    "Evaluate a policy with act() in a suite such as control"
)

Columns = dict[str, Sequence[Any]]


class Trajectory(NamedTuple):
    """An episode with a row for each step. A frame stays in the log until `numpy.asarray`.

    A key of `columns` is a path, such as `observations/arm/joints` or `actions`. `final` has the
    observation after the last step, and is empty unless the log holds all of it.
    """

    episode: Episode
    steps: Steps
    columns: Columns
    final: dict[str, Any]
    instruction: str | None


@contextmanager
def naming(episode: Episode) -> Iterator[None]:
    """Say which episode is refused."""
    try:
        yield
    except (WorldForgeError, OmittedBlobError) as error:
        reason = _NOT_KEPT if isinstance(error, OmittedBlobError) else error
        raise WorldForgeError(
            f"episode {episode.number} of {episode.scenario} cannot be exported: {reason}"
        ) from error


def trajectory_of(episode: Episode, recording: Recording, instruction: str | None) -> Trajectory:
    """`instruction` is the suite's, for a policy that takes none."""
    if (steps := recording.steps()) is None:
        raise WorldForgeError(
            "the log has no steps of it. Evaluate a policy in a suite such as control"
        )
    if steps.actions is None:
        raise WorldForgeError(
            "the log lacks its actions. Runs before 0.8 logged none, and a bundle may leave them "
            "out. Record them with wf rerun"
        )
    requests = (call.request.get("info", call.request) for call in recording.calls())
    asked = [request for request in requests if "observation" in request]
    instruction = asked[-1].get("instruction", instruction) if asked else instruction
    observed = _observed(steps, [_flat(one["observation"], OBSERVATIONS) for one in asked])
    count = len(steps)
    columns = {key: _column(key, rows, steps) for key, rows in observed.items()}
    has_final = all(count in rows for rows in observed.values())
    final = {key: rows[count] for key, rows in observed.items() if has_final}
    return Trajectory(episode, steps, columns | _flat(steps.actions, ACTIONS), final, instruction)


def outcomes_of(steps: Steps) -> dict[str, NDArray[Any]]:
    """Return what followed each action, under Minari's names."""
    ends = {"terminations": steps.terminated, "truncations": steps.truncated}
    return {"rewards": steps.rewards, **ends}


def _observed(steps: Steps, asked: list[dict[str, Any]]) -> dict[str, dict[int, Any]]:
    """Return each part's rows by step. The steps hold the states, and only calls hold frames."""
    values = (value for observation in asked for value in observation.values())
    if any(isinstance(value, LargeArray) and not value.is_stored for value in values):
        raise WorldForgeError(_NOT_KEPT)
    if any(observation.keys() != asked[0].keys() for observation in asked):
        raise WorldForgeError("the keys of its observations change from step to step")
    states = {
        key: dict(zip(steps.observed_at, rows, strict=True))
        for key, rows in _flat(steps.observations, OBSERVATIONS).items()
        if rows is not None and rows[0] is not None
    }
    # Without a call, only an observation of one part is known to have lost no image.
    keys = list(asked[0]) if asked else [OBSERVATIONS]
    has_frames = not states.keys() >= set(keys)
    if states.keys() - keys or (has_frames and not asked):
        raise WorldForgeError(_OWN_CALLS)
    if has_frames and len(asked) != len(steps.asked_at):
        raise WorldForgeError(
            f"its frames are in {len(asked)} calls, and its steps came from {len(steps.asked_at)}. "
            "Export a run that is not rescored, and whose suite makes no calls of its own"
        )
    if not keys:
        raise WorldForgeError("its observations are empty")
    return {
        key: states.get(key) or dict(zip(steps.asked_at, (one[key] for one in asked), strict=True))
        for key in keys
    }


def _column(key: str, rows: dict[int, Any], steps: Steps) -> Sequence[Any]:
    if not rows.keys() >= set(steps.asked_at):
        raise WorldForgeError(_NOT_KEPT)
    if missing := [step for step in range(len(steps)) if step not in rows]:
        raise WorldForgeError(
            f"step {missing[0]} is inside a chunk of actions, and the log lacks its {key}. "
            "Evaluate again with --option SUITE.chunk_steps=1, which asks the policy at every step"
        )
    return [rows[step] for step in range(len(steps))]


def _flat(value: Any, key: str) -> dict[str, Any]:
    if isinstance(value, tuple):
        value = {f"{POSITION}{index}": part for index, part in enumerate(value)}
    if not isinstance(value, Mapping):
        return {key: value}
    if _MARKERS & value.keys():
        raise WorldForgeError(
            f"{key} is an object that the log cannot rebuild. Wrap the environment to give "
            "arrays, numbers or text, or plain dicts and tuples of them"
        )
    parts = [one for name, part in value.items() for one in _flat(part, f"{key}/{name}").items()]
    if len(flat := dict(parts)) < len(parts):
        raise WorldForgeError(f"two parts of {key} have the same path")
    return flat
