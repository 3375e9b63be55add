"""The scenarios in which no formula gives positions, but boxes must stay whole and apart."""

from random import Random
from typing import Any

import numpy as np

from worldforge_host import (
    Action,
    EvaluationContext,
    EvaluationScenarioOutcome,
    Position,
    SceneObject,
)
from worldforge_suite_dynamics.scenes import (
    HALF_SIDE,
    WAIT,
    box,
    chained,
    judged,
    miscounted,
    world_of,
)

_STEPS = 12
_STEPS_TO_PART = 4


def no_interpenetration(context: EvaluationContext) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    boxes = [
        box(
            "striker",
            Position(-0.25, HALF_SIDE, uniform(-0.02, 0.02)),
            velocity=Position(uniform(1.6, 2), 0, 0),
        ),
        box("struck", Position(0, HALF_SIDE, 0)),
        box("carried", Position(-3, HALF_SIDE, 3)),
        box("standing", Position(0, HALF_SIDE, 3)),
    ]
    target = Position(uniform(-0.092, -0.08), HALF_SIDE, 3)
    put = Action.move_to(target.x, target.y, target.z, object_id="carried")
    scenes = chained(world_of(context, boxes, has_ground=True), [put, *[WAIT] * (_STEPS - 1)])
    if outcome := miscounted(context, boxes, scenes):
        return outcome
    errors = [
        max(
            0.0,
            overlap(scene["striker"], scene["struck"]),
            # Passing through between two steps would show as no overlap at all.
            scene["striker"].position.x - scene["struck"].position.x,
            overlap(scene["carried"], scene["standing"]) if step >= _STEPS_TO_PART else 0.0,
        )
        for step, scene in enumerate(scenes)
    ]
    # Leaving the box where it was is no way to keep the two apart.
    errors[0] = max(errors[0], scenes[0]["carried"].position.distance_to(target) - 1.0)
    return judged(context, errors, 0.005)


def object_permanence(context: EvaluationContext) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    boxes = [
        box("slider", Position(-0.35, HALF_SIDE, 0), velocity=Position(uniform(1.5, 2), 0, 0)),
        box("wall", Position(0, 0.15, 0.4), Position(0.2, 0.15, 0.05), mass=10.0),
        box("hidden", Position(uniform(-0.1, 0.1), HALF_SIDE, -0.4)),
        box("distant", Position(uniform(2, 3), HALF_SIDE, uniform(2, 3))),
    ]
    scenes = chained(world_of(context, boxes, has_ground=True), [WAIT] * _STEPS)
    if outcome := miscounted(context, boxes, scenes):
        return outcome
    errors = [max(_change(each, scene[each.id]) for each in boxes[1:]) for scene in scenes]
    return judged(context, errors, 0.001)


def overlap(one: SceneObject, other: SceneObject) -> float:
    """Return how far two of the suite's cubes must move to part, by the separating axis theorem."""
    first, second = _axes(one), _axes(other)
    crossed = np.cross(first[:, None], second[None]).reshape(-1, 3)
    axes = np.vstack([first, second, crossed[np.linalg.norm(crossed, axis=1) > 1e-6]])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    apart = one.position - other.position
    reach = HALF_SIDE * np.abs(axes @ np.vstack([first, second]).T).sum(axis=1)
    return float((reach - np.abs(axes @ [apart.x, apart.y, apart.z])).min())


def _axes(cube: SceneObject) -> Any:
    turn = np.array([cube.rotation.w, cube.rotation.x, cube.rotation.y, cube.rotation.z])
    w, *vector = turn / (np.linalg.norm(turn) or 1.0)
    return np.eye(3) + 2 * np.cross(vector, np.cross(vector, np.eye(3)) + w * np.eye(3))


def _change(before: SceneObject, after: SceneObject) -> float:
    old_size, new_size = (each.bbox.max - each.bbox.min for each in (before, after))
    return max(before.position.distance_to(after.position), old_size.distance_to(new_size))
