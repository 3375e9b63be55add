"""`planning`: can a plan be found from the provider's predictions, and does executing it work?"""

from worldforge_builtin.judging import builtin_suite, distance, judge, set_table
from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Plan,
    Position,
    StructuredGoal,
    World,
)


def planning_suite() -> EvaluationSuite:
    scenarios = {
        "object-relocation": ("The cube ends 0.35 m further along x.", _relocation),
        "object-neighbor-placement": ("The cube ends 0.15 m beside the mug.", _neighbor_placement),
        "object-swap": ("The cube and the mug end in each other's places.", _swap),
        "object-spawn": ("One new cube appears where the plan put it.", _spawn),
    }
    return builtin_suite(
        "planning",
        [
            EvaluationScenario(name, f"{goal} Nothing else changes.", ["predict"], evaluator)
            for name, (goal, evaluator) in scenarios.items()
        ],
    )


def _relocation(context: EvaluationContext) -> EvaluationScenarioOutcome:
    cube, _ = set_table(context, "cube", "mug")
    target = cube.position + Position(0.35, 0.0, 0.0)
    after, metrics = _pursue(context, StructuredGoal.object_at(object_id=cube.id, position=target))
    moved = after.get_object_by_id(cube.id)
    metrics["moved_distance"] = moved and moved.position.x - cube.position.x
    metrics["target_error"] = distance(after, cube, target)
    return judge(context, context.world.objects(), after, {cube.id: target}, metrics)


def _neighbor_placement(context: EvaluationContext) -> EvaluationScenarioOutcome:
    cube, mug = set_table(context, "cube", "mug")
    offset = Position(0.15, 0.0, 0.0)
    goal = StructuredGoal.object_near(object_id=cube.id, reference_object_id=mug.id, offset=offset)
    after, metrics = _pursue(context, goal)
    metrics["target_error"] = distance(after, cube, mug.position + offset)
    metrics["reference_drift"] = distance(after, mug, mug.position)
    return judge(context, context.world.objects(), after, {cube.id: mug.position + offset}, metrics)


def _swap(context: EvaluationContext) -> EvaluationScenarioOutcome:
    cube, mug = set_table(context, "cube", "mug")
    goal = StructuredGoal.swap_objects(object_id=cube.id, reference_object_id=mug.id)
    after, metrics = _pursue(context, goal)
    metrics["primary_target_error"] = distance(after, cube, mug.position)
    metrics["reference_target_error"] = distance(after, mug, cube.position)
    goals = {cube.id: mug.position, mug.id: cube.position}
    return judge(context, context.world.objects(), after, goals, metrics)


def _spawn(context: EvaluationContext) -> EvaluationScenarioOutcome:
    world = context.world
    set_table(context, "cube", "mug")
    plan = world.plan("spawn cube", max_steps=3)
    after = world.execute_plan(plan).final_world()
    metrics = _of_plan(plan) | {
        "initial_object_count": world.object_count,
        "final_object_count": after.object_count,
    }
    asked_for = Position.from_dict(plan.actions[-1].parameters["position"])
    return judge(context, world.objects(), after, {}, metrics, spawned=("cube", asked_for))


def _pursue(context: EvaluationContext, goal: StructuredGoal) -> tuple[World, JSONDict]:
    plan = context.world.plan(goal_spec=goal, max_steps=4)
    after = context.world.execute_plan(plan).final_world()
    return after, _of_plan(plan) | {"final_step": after.step}


def _of_plan(plan: Plan) -> JSONDict:
    return {"action_count": plan.action_count, "success_probability": plan.success_probability}
