"""The scenarios in which a formula gives every box's position at every time."""

import math
from collections.abc import Callable, Sequence
from random import Random

from worldforge_host import EvaluationContext, EvaluationScenarioOutcome, Position, SceneObject
from worldforge_suite_dynamics.scenes import (
    GRAVITY,
    HALF_SIDE,
    STEP_SECONDS,
    WAIT,
    Scene,
    box,
    chained,
    foreseen,
    judged,
    miscounted,
    world_of,
)

# How far all boxes have moved after so many seconds.
Formula = Callable[[float], Position]

_STILL = 0.001


def free_fall(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _flight(context, steps=10, is_thrown=False, is_chained=False)


def throw(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _flight(context, steps=12, is_thrown=True, is_chained=False)


def rollout(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _flight(context, steps=20, is_thrown=True, is_chained=True)


def rest(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _standing(context, count=1)


def stack(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _standing(context, count=3)


def slide(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _sliding(context, degrees=(0, 0))


def slide_diagonally(context: EvaluationContext) -> EvaluationScenarioOutcome:
    return _sliding(context, degrees=(30, 60))


def _flight(
    context: EvaluationContext, *, steps: int, is_thrown: bool, is_chained: bool
) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    start = Position(uniform(-1, 1), uniform(2, 5), uniform(-1, 1))
    v = Position(uniform(1, 3), uniform(2, 4), uniform(-1, 1)) if is_thrown else Position(0, 0, 0)
    boxes = [box("box", start, velocity=v, mass=uniform(0.2, 5))]

    def formula(t: float) -> Position:
        return Position(v.x * t, v.y * t - GRAVITY * t**2 / 2, v.z * t)

    world = world_of(context, boxes, has_ground=False)
    scenes = chained(world, [WAIT] * steps) if is_chained else foreseen(context, world, steps)
    drop = GRAVITY * (steps * STEP_SECONDS) ** 2 / 2
    return _against(formula, context, boxes, scenes, drop / 100, is_moving=True)


def _standing(context: EvaluationContext, *, count: int) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    x, z = uniform(-1, 1), uniform(-1, 1)
    boxes = [
        box(
            f"box-{level}",
            Position(
                x + uniform(-0.01, 0.01), HALF_SIDE * (2 * level + 1), z + uniform(-0.01, 0.01)
            ),
            mass=uniform(0.5, 2),
        )
        for level in range(count)
    ]
    scenes = foreseen(context, world_of(context, boxes, has_ground=True), 10)
    return _against(lambda _: Position(0, 0, 0), context, boxes, scenes, _STILL, is_moving=False)


def _sliding(
    context: EvaluationContext, *, degrees: tuple[float, float]
) -> EvaluationScenarioOutcome:
    uniform = Random(context.seed).uniform
    # With more friction a cube starts to tip, and the formula no longer holds.
    speed, friction, angle = uniform(1, 2), uniform(0.2, 0.5), math.radians(uniform(*degrees))
    braking = friction * GRAVITY

    def along(distance: float) -> Position:
        return Position(distance * math.cos(angle), 0, distance * math.sin(angle))

    def formula(t: float) -> Position:
        moving = min(t, speed / braking)
        return along(speed * moving - braking * moving**2 / 2)

    start = Position(uniform(-1, 1), HALF_SIDE, uniform(-1, 1))
    boxes = [box("box", start, velocity=along(speed), friction=friction, mass=uniform(0.5, 2))]
    steps = math.ceil(speed / braking / STEP_SECONDS) + 4
    scenes = foreseen(context, world_of(context, boxes, has_ground=True), steps)
    stop = speed**2 / (2 * braking)
    return _against(formula, context, boxes, scenes, 0.03 * stop, is_moving=True)


def _against(
    formula: Formula,
    context: EvaluationContext,
    boxes: Sequence[SceneObject],
    scenes: Sequence[Scene],
    tolerance: float,
    *,
    is_moving: bool,
) -> EvaluationScenarioOutcome:
    if outcome := miscounted(context, boxes, scenes, "final_error_m"):
        return outcome
    moves = [formula(STEP_SECONDS * step) for step in range(1, len(scenes) + 1)]
    errors = [
        max(scene[each.id].position.distance_to(each.position + move) for each in boxes)
        for scene, move in zip(scenes, moves, strict=True)
    ]
    if is_moving:
        predicted = [scene[boxes[0].id].position - boxes[0].position for scene in scenes]
        _plot(context, predicted, moves)
    return judged(context, errors, tolerance, is_graded=is_moving, final_error_m=errors[-1])


def _plot(
    context: EvaluationContext, predicted: Sequence[Position], true: Sequence[Position]
) -> None:
    """Plot each axis on which the formula or the prediction moves, so that no error is hidden."""
    for axis in "xyz":
        paths = {
            name: [0.0, *(getattr(move, axis) for move in moves)]
            for name, moves in (("predicted", predicted), ("formula", true))
        }
        if any(abs(value) > _STILL for path in paths.values() for value in path):
            series = {
                name: [(STEP_SECONDS * step, value) for step, value in enumerate(path)]
                for name, path in paths.items()
            }
            title = f"Predicted and true trajectory along {axis}"
            context.attach_plot(title, series, x="seconds", y="metres from the start")
