"""`physics`: does one prediction do what the action asks, and nothing else?"""

from worldforge_builtin.judging import builtin_suite, distance, judge, set_table
from worldforge_host import (
    Action,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Position,
    SceneObject,
)


def physics_suite() -> EvaluationSuite:
    return builtin_suite(
        "physics",
        [
            EvaluationScenario(
                "object-stability",
                "Asked to move to where it already is, the cube stays there.",
                ["predict"],
                _object_stability,
            ),
            EvaluationScenario(
                "action-response",
                "Asked to move 0.35 m along x, the cube is there two steps later.",
                ["predict"],
                _action_response,
            ),
        ],
    )


def _object_stability(context: EvaluationContext) -> EvaluationScenarioOutcome:
    (cube,) = set_table(context, "cube")
    before = context.world.objects()
    metrics = _move(context, cube, cube.position, steps=1)
    metrics["displacement"] = distance(context.world, cube, cube.position)
    return judge(context, before, context.world, {}, metrics)


def _action_response(context: EvaluationContext) -> EvaluationScenarioOutcome:
    (cube,) = set_table(context, "cube")
    before, target = context.world.objects(), cube.position + Position(0.35, 0.0, 0.0)
    metrics = _move(context, cube, target, steps=2)
    metrics["moved_distance"] = distance(context.world, cube, cube.position)
    metrics["target_error"] = distance(context.world, cube, target)
    return judge(context, before, context.world, {cube.id: target}, metrics)


def _move(context: EvaluationContext, cube: SceneObject, to: Position, *, steps: int) -> JSONDict:
    # Without an id a provider must move the first object, and that is part of what is checked.
    object_id = None if context.world.objects()[0].id == cube.id else cube.id
    prediction = context.world.predict(Action.move_to(to.x, to.y, to.z, object_id=object_id), steps)
    return {
        "physics_score": prediction.physics_score,
        "confidence": prediction.confidence,
        "step": context.world.step,
    }
