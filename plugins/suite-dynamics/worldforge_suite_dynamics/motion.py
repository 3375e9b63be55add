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
    return _against(formula, context, boxes, scenes, drop / 100, plotted="height")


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
    return _against(lambda _: Position(0, 0, 0), context, boxes, scenes, _STILL, plotted=None)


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
    return _against(formula, context, boxes, scenes, 0.03 * stop, plotted="distance")


def _against(
    formula: Formula,
    context: EvaluationContext,
    boxes: Sequence[SceneObject],
    scenes: Sequence[Scene],
    tolerance: float,
    *,
    plotted: str | None,
) -> EvaluationScenarioOutcome:
    if outcome := miscounted(context, boxes, scenes):
        return outcome
    moves = [formula(STEP_SECONDS * step) for step in range(1, len(scenes) + 1)]
    errors = [
        max(scene[each.id].position.distance_to(each.position + move) for each in boxes)
        for scene, move in zip(scenes, moves, strict=True)
    ]
    if plotted:
        start = boxes[0].position
        paths = {
            "predicted": [scene[boxes[0].id].position for scene in scenes],
            "formula": [start + move for move in moves],
        }
        series = {
            name: [
                (STEP_SECONDS * step, at.y if plotted == "height" else at.distance_to(start))
                for step, at in enumerate([start, *path])
            ]
            for name, path in paths.items()
        }
        context.attach_plot(
            "Predicted and true trajectory", series, x="seconds", y=f"{plotted} (m)"
        )
    return judged(context, errors, tolerance, final_error_m=errors[-1])
