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
    STEP_SECONDS,
    WAIT,
    Scene,
    box,
    chained,
    judged,
    miscounted,
    world_of,
)

_STEPS = 12
_STEPS_TO_PART = 4
# No box starts faster, in m/s, and nothing in these scenes adds speed.
_TOP_SPEED = 2.0
# How far a box that slides or is hit may lift off the ground.
_HIGHEST_HOP = 0.03


def no_interpenetration(context: EvaluationContext) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    striker = box(
        "striker",
        Position(-0.22, HALF_SIDE, uniform(-0.02, 0.02)),
        velocity=Position(uniform(1.6, _TOP_SPEED), 0, 0),
    )
    struck = box("struck", Position(0, HALF_SIDE, 0))
    carried = box("carried", Position(-3, HALF_SIDE, 3))
    standing = box("standing", Position(0, HALF_SIDE, 3))
    boxes = [striker, struck, carried, standing]
    target = Position(uniform(-0.092, -0.08), HALF_SIDE, 3)
    put = Action.move_to(target.x, target.y, target.z, object_id="carried")
    scenes = chained(world_of(context, boxes, has_ground=True), [put, *[WAIT] * (_STEPS - 1)])
    if outcome := miscounted(context, boxes, scenes):
        return outcome
    starts = [striker, struck, carried.moved_to(target), standing]
    errors = [
        max(
            _intrusion(scene, step),
            *(_impossibility(each, scene[each.id], step) for each in starts),
        )
        for step, scene in enumerate(scenes, 1)
    ]
    # Stopping short is no way to keep the two apart: the striker must reach the other's place.
    shortfall = min(-overlap(scene["striker"], struck) for scene in scenes)
    errors[-1] = max(errors[-1], shortfall)
    return judged(context, errors, 0.005, is_graded=False)


def object_permanence(context: EvaluationContext) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    velocity = Position(uniform(1.5, _TOP_SPEED), 0, 0)
    slider = box("slider", Position(-0.35, HALF_SIDE, 0), velocity=velocity)
    bystanders = [
        box("wall", Position(0, 0.15, 0.4), Position(0.2, 0.15, 0.05), mass=10.0),
        box("hidden", Position(uniform(-0.1, 0.1), HALF_SIDE, -0.4)),
        box("distant", Position(uniform(2, 3), HALF_SIDE, uniform(2, 3))),
    ]
    boxes = [slider, *bystanders]
    scenes = chained(world_of(context, boxes, has_ground=True), [WAIT] * _STEPS)
    if outcome := miscounted(context, boxes, scenes):
        return outcome
    errors = [
        max(
            _impossibility(slider, scene["slider"], step),
            *(_change(each, scene[each.id]) for each in bystanders),
        )
        for step, scene in enumerate(scenes, 1)
    ]
    return judged(context, errors, 0.001, is_graded=False)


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


def _intrusion(scene: Scene, step: int) -> float:
    return max(
        overlap(scene["striker"], scene["struck"]),
        # Passing through between two steps would show as no overlap at all.
        scene["striker"].position.x - scene["struck"].position.x,
        overlap(scene["carried"], scene["standing"]) if step > _STEPS_TO_PART else 0.0,
    )


def _impossibility(start: SceneObject, cube: SceneObject, step: int) -> float:
    """Return by how much a cube has sunk, risen, changed its size or gone farther than it could."""
    lowest = cube.position.y - HALF_SIDE * float(np.abs(_axes(cube)[:, 1]).sum())
    too_far = cube.position.distance_to(start.position) - _TOP_SPEED * STEP_SECONDS * step
    return max(-lowest, lowest - _HIGHEST_HOP, _resizing(start, cube), too_far)


def _change(before: SceneObject, after: SceneObject) -> float:
    return max(before.position.distance_to(after.position), _resizing(before, after))


def _resizing(before: SceneObject, after: SceneObject) -> float:
    old_size, new_size = (each.bbox.max - each.bbox.min for each in (before, after))
    return old_size.distance_to(new_size)
