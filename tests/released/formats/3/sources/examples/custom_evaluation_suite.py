"""A custom suite, with one scenario that the mock passes and one that it fails on purpose.

python examples/custom_evaluation_suite.py
wf eval --suite examples/custom_evaluation_suite.py:tabletop --provider mock
"""

from worldforge_host import (
    Action,
    BBox,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    Position,
    SceneObject,
)

START = Position(0.0, 0.5, 0.0)
OBSTACLE = Position(0.3, 0.5, 0.0)


def tabletop(tolerance: float = 0.01) -> EvaluationSuite:
    """Build the suite. `--option tabletop.tolerance=0.02` sets the parameter."""

    def reaches_target(context: EvaluationContext) -> EvaluationScenarioOutcome:
        cube = context.world.add_object(SceneObject("cube", START, BBox.around(START)))
        target = Position(0.2, 0.5, 0.1)
        context.world.predict(Action.move_to(target.x, target.y, target.z, object_id=cube.id))
        end = context.world.objects()[0].position
        context.mark_positions("cube", start=START, goal=target, predicted=end)
        error = end.distance_to(target)
        return context.outcome(
            score=max(0.0, 1 - error / 0.25), passed=error <= tolerance, metrics={"error": error}
        )

    def boxes_are_solid(context: EvaluationContext) -> EvaluationScenarioOutcome:
        # The mock has no contacts, so it fails this one. The mujoco provider passes it.
        world = context.world
        cube = world.add_object(SceneObject("cube", START, BBox.around(START)))
        world.add_object(SceneObject("obstacle", OBSTACLE, BBox.around(OBSTACLE)))
        world.predict(Action.move_to(0.28, 0.5, 0.0, object_id=cube.id))
        cube_end, obstacle_end = (each.position for each in world.objects())
        context.mark_positions("cube", start=START, predicted=cube_end)
        context.mark_positions("obstacle", start=OBSTACLE, predicted=obstacle_end)
        overlap = max(0.0, 0.1 - cube_end.distance_to(obstacle_end))
        return context.outcome(
            score=1 - overlap / 0.1, passed=overlap <= tolerance, metrics={"overlap": overlap}
        )

    return EvaluationSuite.custom(
        suite_id="tabletop",
        name="Tabletop Example Suite",
        suite_version="tabletop:1",
        claim_boundary=(
            "An example of the API. It says nothing of physical fidelity, media quality, safety "
            "or performance on a real robot."
        ),
        scenarios=[
            EvaluationScenario.from_callable(
                name="reaches-target",
                description="A moved cube ends at its target.",
                evaluator=reaches_target,
                required_capabilities=["predict"],
            ),
            EvaluationScenario.from_callable(
                name="boxes-are-solid",
                description="A cube put into an obstacle does not stay inside it.",
                evaluator=boxes_are_solid,
                required_capabilities=["predict"],
            ),
        ],
    )


if __name__ == "__main__":
    print(tabletop().run_report("mock").to_markdown())
