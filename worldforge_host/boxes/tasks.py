"""A goal made concrete for one scene: action sequences worth trying, and how to judge them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from worldforge_host.boxes.goals import StructuredGoal
from worldforge_host.boxes.objects import SceneObject
from worldforge_host.core.actions import DEFAULT_SPAWN_POSITION, Action
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.geometry import BBox, Position

Objects = Mapping[str, SceneObject]

_UNDISTURBED = 0.01
_CLEARANCE = 0.1
_SPAWNABLE = ("cube", "ball", "block", "mug")
_TEXT_OFFSETS = {"right": Position(1.0, 0.0, 0.0), "dishwasher": Position(0.8, 0.0, -0.4)}
_DEFAULT_TEXT_OFFSET = Position(0.3, 0.0, 0.0)


class PlanningTask(NamedTuple):
    """A goal for one scene, with `candidates` in order of preference, shortest first."""

    goal: StructuredGoal
    start: Objects
    targets: dict[str, Position]
    candidates: list[list[Action]]

    def miss(self, end: Objects) -> float:
        """Return the worst error divided by its tolerance. The goal is met if this is <= 1."""
        if self.goal.kind != "spawn_object":
            return _worst_error(self.targets, end) / self.goal.tolerance
        name, position = self.goal.object_name, self.goal.position
        new = [box for key, box in end.items() if key not in self.start and box.name == name]
        errors = [box.position.distance_to(position or box.position) for box in new]
        placing = min(errors, default=math.inf) / self.goal.tolerance
        return max(placing, _worst_error(self.targets, end) / _UNDISTURBED)


def goal_of_text(text: str, objects: Objects) -> StructuredGoal:
    """Read a text goal by its keywords, as 0.5 does."""
    text = text.lower()
    if "spawn" in text:
        return StructuredGoal.spawn_object(next((n for n in _SPAWNABLE if n in text), "cube"))
    if not objects:
        return StructuredGoal.spawn_object("cube")
    first = next(iter(objects.values()))
    offset = next((to for word, to in _TEXT_OFFSETS.items() if word in text), _DEFAULT_TEXT_OFFSET)
    return StructuredGoal.object_at(object_id=first.id, position=first.position + offset)


def task_for(goal: StructuredGoal, objects: Objects) -> PlanningTask:
    if goal.kind == "spawn_object":
        return _spawning(goal, objects)
    subject = _select(objects, goal.object_id, goal.object_name)
    if goal.position is not None:
        return PlanningTask(
            goal, objects, {subject.id: goal.position}, [[_move(subject, goal.position)]]
        )
    other = _select(objects, goal.reference_object_id, goal.reference_object_name)
    if other.id == subject.id:
        raise WorldForgeError(f"the goal {goal.kind} needs two different objects")
    if goal.offset is not None:
        targets = {subject.id: other.position + goal.offset, other.id: other.position}
        return PlanningTask(goal, objects, targets, [[_move(subject, targets[subject.id])]])
    there, back = _move(subject, other.position), _move(other, subject.position)
    park = _move(subject, _free_place(objects, subject.position, subject.bbox))
    targets = {subject.id: other.position, other.id: subject.position}
    return PlanningTask(goal, objects, targets, [[there, back], [park, back, there]])


def _spawning(goal: StructuredGoal, objects: Objects) -> PlanningTask:
    assert goal.object_name is not None
    places = [goal.position or DEFAULT_SPAWN_POSITION]
    if goal.position is None and objects:
        places.append(_free_place(objects, places[0], BBox.around(places[0])))
    unmoved = {key: box.position for key, box in objects.items()}
    return PlanningTask(
        goal, objects, unmoved, [[Action.spawn_object(goal.object_name, p)] for p in places]
    )


def _select(objects: Objects, object_id: str | None, name: str | None) -> SceneObject:
    matches = [
        box for box in objects.values() if object_id in (None, box.id) and name in (None, box.name)
    ]
    wanted = " and ".join(f"{k} {v!r}" for k, v in (("id", object_id), ("name", name)) if v)
    if not matches:
        raise WorldForgeError(f"the world has no object with {wanted}")
    if len(matches) > 1:
        raise WorldForgeError(f"the world has several objects with {wanted}; pick one by its id")
    return matches[0]


def _move(subject: SceneObject, to: Position) -> Action:
    return Action.move_to(to.x, to.y, to.z, object_id=subject.id)


def _free_place(objects: Objects, position: Position, box: BBox) -> Position:
    """Return a place level with `position`, far enough along x for `box` to touch nothing."""
    edge = max(box.position.x + box.bbox.max.distance_to(box.bbox.min) for box in objects.values())
    return Position(edge + _CLEARANCE + box.max.distance_to(box.min), position.y, position.z)


def _worst_error(targets: Mapping[str, Position], end: Objects) -> float:
    errors = (
        end[key].position.distance_to(to) if key in end else math.inf for key, to in targets.items()
    )
    return max(errors, default=0.0)
