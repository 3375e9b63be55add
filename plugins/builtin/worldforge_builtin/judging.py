"""How both suites judge a provider: by where the objects ended up, and by nothing else."""

import math
from collections.abc import Mapping, Sequence

from worldforge_host import (
    BBox,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    Position,
    SceneObject,
    World,
)

TARGET_TOLERANCE = 0.05
REST_TOLERANCE = 0.01
ZERO_SCORE_ERROR = 0.25

_STARTS = {"cube": Position(0.0, 0.5, 0.0), "mug": Position(0.3, 0.8, 0.0)}
_CLAIM_BOUNDARY = (
    "This suite checks that a provider keeps the adapter contract on a few synthetic scenes. It "
    "says nothing of physical fidelity, media quality, safety or performance on a real robot."
)
_METRIC_SEMANTICS = (
    "A score is 1 - e/0.25, and at least 0, where e is the greatest distance in metres between an "
    "object and where it should be. A scenario passes if each moved object is within 0.05 m of its "
    "goal and every other within 0.01 m of its start. A lost or surplus object, or an error, "
    "scores 0. physics_score, confidence and success_probability are the provider's own claims, "
    "and count for nothing."
)


def builtin_suite(suite_id: str, scenarios: Sequence[EvaluationScenario]) -> EvaluationSuite:
    return EvaluationSuite.custom(
        suite_id=suite_id,
        name=f"{suite_id.capitalize()} Evaluation Suite",
        scenarios=scenarios,
        suite_version="evaluation:2",
        claim_boundary=_CLAIM_BOUNDARY,
        metric_semantics=_METRIC_SEMANTICS,
    )


def set_table(context: EvaluationContext, *names: str) -> list[SceneObject]:
    """Return the objects of these names, and mark the world that holds them as the start."""
    placed = [_place(context.world, name) for name in names]
    context.mark_start([each.to_dict() for each in context.world.objects()])
    return placed


def _place(world: World, name: str) -> SceneObject:
    """Return the world's object of that name, adding the usual one if there is none."""
    present = next((each for each in world.objects() if each.name == name), None)
    start = _STARTS[name]
    return present or world.add_object(
        SceneObject(name, start, BBox.around(start), is_graspable=True)
    )


def distance(world: World, subject: SceneObject, point: Position) -> float | None:
    """Return how far `subject` is from `point` in `world`, or `None` if it is lost."""
    found = world.get_object_by_id(subject.id)
    length = found.position.distance_to(point) if found else math.inf
    return length if math.isfinite(length) else None


def judge(
    context: EvaluationContext,
    before: Sequence[SceneObject],
    after: World,
    goals: Mapping[str, Position],
    metrics: JSONDict,
    spawned: tuple[str, Position] | None = None,
) -> EvaluationScenarioOutcome:
    """Score a scene. Objects without a goal must stay put; only `spawned` may be added."""
    unclaimed = {each.id: each for each in after.objects()}
    errors: list[tuple[float, float]] = []

    def measure(
        label: str, start: Position | None, goal: Position, end: SceneObject | None
    ) -> None:
        tolerance = REST_TOLERANCE if goal == start else TARGET_TOLERANCE
        predicted = end.position if end else None
        errors.append((predicted.distance_to(goal) if predicted else math.inf, tolerance))
        context.mark_positions(label, start=start, goal=goal, predicted=predicted)

    for each in sorted(before, key=lambda each: each.id not in goals):
        goal = goals.get(each.id, each.position)
        measure(each.name, each.position, goal, unclaimed.pop(each.id, None))
    if spawned:
        name, goal = spawned
        new_id = next((each.id for each in unclaimed.values() if each.name == name), "")
        measure(f"new {name}", None, goal, unclaimed.pop(new_id, None))
    for surplus in unclaimed.values():
        errors.append((math.inf, 0.0))
        context.mark_positions(f"surplus {surplus.name}", predicted=surplus.position)

    worst = max(error for error, _ in errors)
    return context.outcome(
        # Rounding keeps the noise of floating point from ranking one exact provider over another.
        score=round(max(0.0, 1 - worst / ZERO_SCORE_ERROR), 9),
        passed=all(error <= tolerance for error, tolerance in errors),
        metrics=metrics,
    )
