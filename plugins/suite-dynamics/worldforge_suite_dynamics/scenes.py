"""Building a scene, having it predicted, and turning an error into an outcome."""

from collections.abc import Sequence
from typing import Any

from worldforge_host import (
    Action,
    BBox,
    EvaluationContext,
    EvaluationScenarioOutcome,
    JSONDict,
    Position,
    SceneObject,
    ScenePhysics,
    World,
)

GRAVITY = 9.81
STEP_SECONDS = 0.05
HALF_SIDE = 0.05
WAIT = Action("noop")

Scene = dict[str, SceneObject]


def box(name: str, at: Position, half: Position | None = None, **properties: Any) -> SceneObject:
    half = half or Position(HALF_SIDE, HALF_SIDE, HALF_SIDE)
    properties = {"mass": 1.0, "friction": 0.4} | properties
    return SceneObject(name, at, BBox(at - half, at + half), name, is_graspable=True, **properties)


def world_of(
    context: EvaluationContext, boxes: Sequence[SceneObject], *, has_ground: bool
) -> World:
    physics = ScenePhysics(
        gravity=Position(0.0, -GRAVITY, 0.0),
        ground_height=0.0 if has_ground else None,
        ground_friction=boxes[0].friction if has_ground else None,
        step_seconds=STEP_SECONDS,
    )
    context.mark_start([each.to_dict() for each in boxes])
    world = context.forge.create_world(context.scenario.name, context.provider, physics=physics)
    for each in boxes:
        world.add_object(each)
    return world


def foreseen(context: EvaluationContext, world: World, steps: int) -> list[Scene]:
    """Return the scene after each step, every one predicted from the start in a single call."""
    state, forge = world.to_dict(), context.forge
    return [chained(World.from_state(forge, state), [WAIT], n)[0] for n in range(1, steps + 1)]


def chained(world: World, actions: Sequence[Action], steps: int = 1) -> list[Scene]:
    """Return the scene after each action, every one predicted from the prediction before."""
    scenes = []
    for action in actions:
        world.predict(action, steps)
        scenes.append({each.id: each for each in world.objects()})
    return scenes


def miscounted(
    context: EvaluationContext, boxes: Sequence[SceneObject], scenes: Sequence[Scene], *others: str
) -> EvaluationScenarioOutcome | None:
    """Return the outcome if an object was lost or added, with None for `error_m` and `others`."""
    if not (odd := {name for scene in scenes for name in scene.keys() ^ {b.id for b in boxes}}):
        return None
    metrics: JSONDict = {"lost_or_added": sorted(odd), **dict.fromkeys(["error_m", *others])}
    return context.outcome(score=0.0, passed=False, metrics=metrics)


def judged(
    context: EvaluationContext,
    errors: Sequence[float],
    tolerance: float,
    *,
    is_graded: bool,
    **metrics: float,
) -> EvaluationScenarioOutcome:
    """`errors` are in metres, one for each step.

    Unless `is_graded`, any pass scores 1. Where the tolerance is room for soft contact, less
    error is no better physics: a box sinks less under half its weight.
    """
    times = [STEP_SECONDS * step for step in range(1, len(errors) + 1)]
    series = {
        "error": [
            (time, 1000 * min(error, 1e6)) for time, error in zip(times, errors, strict=True)
        ],
        "tolerance": [(0, 1000 * tolerance), (times[-1], 1000 * tolerance)],
    }
    context.attach_plot("Error over the horizon", series, x="seconds", y="millimetres")
    error = max(errors)
    measured: JSONDict = {"error_m": error, "tolerance_m": tolerance, **metrics}
    passed = error <= tolerance
    score = 1.0 if passed and not is_graded else tolerance / (tolerance + error)
    return context.outcome(score=score, passed=passed, metrics=measured)
