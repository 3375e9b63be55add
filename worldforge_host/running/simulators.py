"""What the episode loop must know of an environment's insides: its limit, layers and graphics."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from worldforge_host.core import checks
from worldforge_host.core.errors import CannotBatchError, WorldForgeError
from worldforge_host.core.json_values import type_name

_MOST_WRAPPERS = 100

checked_steps = checks.optional(checks.count_up_to(10**9))


def step_limit(environment: Any, max_steps: int | None = None) -> int:
    """Return the most steps of an episode: by `max_steps`, and by the environment's own limit.

    That is a `TimeLimit` wrapper's, the spec's, or the one built into Atari or dm_control.
    Raises `WorldForgeError` if none of them sets a limit, as the episode might never end.
    """
    given = checked_steps(max_steps, "max_steps")
    layers = layers_of(environment)
    limits = [getattr(layer, "_max_episode_steps", None) for layer in layers]
    if not any(limits):  # Each wrapper copies the spec when it is read, which is slow.
        limits.append(getattr(getattr(environment, "spec", None), "max_episode_steps", None))
    if not any(limits):
        limits.append(_simulators_limit(layers[-1]))
    if not (given or any(limits)):
        raise WorldForgeError("the environment has no time limit, so it needs the option max_steps")
    return int(min(filter(None, [given, *limits])))


def layers_of(environment: Any) -> list[Any]:
    """Return an environment and all that it wraps, outermost first."""
    layers = [environment]
    while len(layers) < _MOST_WRAPPERS and hasattr(getattr(layers[-1], "env", None), "step"):
        layers.append(layers[-1].env)
    return layers


def _simulators_limit(environment: Any) -> int | None:
    """Return an upper bound on the episode length that Atari or dm_control enforces itself."""
    steps = math.inf
    if hasattr(environment, "ale"):
        frames = environment.ale.getInt("max_num_frames_per_episode") or math.inf
        steps = frames / np.min(getattr(environment, "_frameskip", 1))
    elif hasattr(environment, "control_timestep"):  # Shimmy passes on dm_control's attributes.
        seconds = getattr(environment, "_time_limit", math.inf)
        steps = getattr(environment, "_step_limit", seconds / environment.control_timestep() + 1)
    return math.ceil(steps) if math.isfinite(steps) else None


def refuse_shared(environments: Sequence[Any]) -> None:
    """Raise if two episodes of a wave would step one simulator."""
    owners: dict[int, int] = {}
    for row, environment in enumerate(environments):
        for layer in _parts_of(environment, set()):
            if owners.setdefault(id(layer), row) != row:
                raise CannotBatchError(
                    f"two episodes of a wave got the same {type_name(layer)}. Each needs an "
                    "environment of its own that follows its seed: give an id, or a function that "
                    "makes a new one"
                )


@contextmanager
def drawing_in_own_context(environment: Any) -> Iterator[None]:
    """Make each MuJoCo renderer use its own OpenGL context, and not the last one created."""
    parts = _parts_of(environment, set())
    renderers = [getattr(part, "__dict__", {}).get("mujoco_renderer") for part in parts]
    with ExitStack() as restoring:
        for renderer in filter(None, renderers):
            restoring.enter_context(_switching_context(renderer))
        yield


@contextmanager
def _switching_context(renderer: Any) -> Iterator[None]:
    render = renderer.render

    def switch() -> None:
        if renderer.viewer is not None:
            renderer.viewer.make_context_current()

    def switch_and_render(*arguments: Any, **keywords: Any) -> Any:
        switch()
        return render(*arguments, **keywords)

    renderer.render = switch_and_render
    try:
        yield
    finally:
        vars(renderer).pop("render", None)
        switch()


def _parts_of(environment: Any, seen: set[int]) -> Iterator[Any]:
    """Yield an environment, and whatever can be stepped and reset among its attributes."""
    seen.add(id(environment))
    yield environment
    for part in list(getattr(environment, "__dict__", {}).values()):
        if hasattr(type(part), "step") and hasattr(type(part), "reset") and id(part) not in seen:
            yield from _parts_of(part, seen)
