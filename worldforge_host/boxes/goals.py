"""Goals that the planner can measure."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, instance, optional
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.geometry import Position, fields_of
from worldforge_host.core.json_values import JSONDict, canonical_json

DEFAULT_TOLERANCE = 0.05

_DEFAULT_OFFSET = Position(0.1, 0.0, 0.0)
_PARTS_BY_KIND = {
    "object_at": {"object", "position"},
    "object_near": {"object", "reference_object", "offset"},
    "swap_objects": {"object", "reference_object"},
    "spawn_object": {"object"},
}


@attrs.frozen(field_transformer=checked)
class StructuredGoal:
    """A goal for one or two objects, each picked by id or by name."""

    kind: Annotated[str, checks.text]
    object_id: Annotated[str | None, optional(checks.text)] = None
    object_name: Annotated[str | None, optional(checks.text)] = None
    position: Annotated[Position | None, optional(instance(Position))] = None
    reference_object_id: Annotated[str | None, optional(checks.text)] = None
    reference_object_name: Annotated[str | None, optional(checks.text)] = None
    offset: Annotated[Position | None, optional(instance(Position))] = None
    tolerance: Annotated[float, checks.positive] = DEFAULT_TOLERANCE

    def __attrs_post_init__(self) -> None:
        if self.kind not in _PARTS_BY_KIND:
            checks.refuse("StructuredGoal.kind", f"one of {', '.join(_PARTS_BY_KIND)}", self.kind)
        if self.kind == "object_near" and self.offset is None:
            object.__setattr__(self, "offset", _DEFAULT_OFFSET)
        parts, needed = self._parts(), _PARTS_BY_KIND[self.kind]
        allowed = needed | {"position"} if self.kind == "spawn_object" else needed
        if missing := sorted(needed - parts.keys()):
            raise WorldForgeError(f"the goal {self.kind} needs: {', '.join(missing)}")
        if extra := sorted(parts.keys() - allowed):
            raise WorldForgeError(f"the goal {self.kind} does not take: {', '.join(extra)}")
        if self.kind == "spawn_object":
            checks.text(self.object_name, "the name of the object to spawn")
        if parts["object"] == parts.get("reference_object"):
            raise WorldForgeError(f"the goal {self.kind} needs two different objects")

    @classmethod
    def object_at(
        cls,
        *,
        position: Position,
        object_id: str | None = None,
        object_name: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> Self:
        """Build a goal: the object at a position, within `tolerance` metres."""
        return cls("object_at", object_id, object_name, position, tolerance=tolerance)

    @classmethod
    def object_near(
        cls,
        *,
        object_id: str | None = None,
        object_name: str | None = None,
        reference_object_id: str | None = None,
        reference_object_name: str | None = None,
        offset: Position | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> Self:
        """Build a goal: the object at `offset` from the reference, by default (0.1, 0, 0)."""
        reference = (reference_object_id, reference_object_name)
        return cls("object_near", object_id, object_name, None, *reference, offset, tolerance)

    @classmethod
    def swap_objects(
        cls,
        *,
        object_id: str | None = None,
        object_name: str | None = None,
        reference_object_id: str | None = None,
        reference_object_name: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> Self:
        """Build a goal: two objects exchange their positions."""
        reference = (reference_object_id, reference_object_name)
        return cls("swap_objects", object_id, object_name, None, *reference, None, tolerance)

    @classmethod
    def spawn_object(cls, object_name: str, *, position: Position | None = None) -> Self:
        """Build a goal: a new object with this name, and no other object moved."""
        return cls("spawn_object", object_name=object_name, position=position)

    def summary(self) -> str:
        """Return the goal in a few words."""
        subject = self.object_name or self.object_id
        reference = self.reference_object_name or self.reference_object_id
        if self.kind == "spawn_object":
            return f"spawn {subject}"
        if self.offset:
            return f"move {subject} near {reference} with offset {_point_text(self.offset)}"
        if self.position:
            return f"move {subject} to {_point_text(self.position)}"
        return f"swap {subject} with {reference}"

    def to_dict(self) -> JSONDict:
        """Return the goal as JSON values, with only the parts that its kind has."""
        tolerance = {} if self.kind == "spawn_object" else {"tolerance": self.tolerance}
        return {"kind": self.kind, **self._parts(), **tolerance}

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON."""
        return canonical_json(self.to_dict())

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read what `to_dict` gives."""
        (kind,) = fields_of(payload, "StructuredGoal", "kind")
        subject = checks.mapping(payload.get("object", {}), "object")
        reference = checks.mapping(payload.get("reference_object", {}), "reference_object")
        position, offset = (
            None if payload.get(key) is None else Position.from_dict(payload[key])
            for key in ("position", "offset")
        )
        return cls(
            kind,
            subject.get("id"),
            subject.get("name"),
            position,
            reference.get("id"),
            reference.get("name"),
            offset,
            payload.get("tolerance", DEFAULT_TOLERANCE),
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read what `to_json` gives."""
        try:
            payload = json.loads(checks.text(text, "a goal's JSON"))
        except (json.JSONDecodeError, RecursionError) as error:
            raise WorldForgeError(f"the goal is not valid JSON: {error}") from None
        return cls.from_dict(payload)

    def _parts(self) -> JSONDict:
        parts = {
            "object": _selector(self.object_id, self.object_name),
            "position": self.position and self.position.to_dict(),
            "reference_object": _selector(self.reference_object_id, self.reference_object_name),
            "offset": self.offset and self.offset.to_dict(),
        }
        return {name: part for name, part in parts.items() if part}


def _selector(object_id: str | None, name: str | None) -> JSONDict:
    return {key: value for key, value in (("id", object_id), ("name", name)) if value}


def _point_text(position: Position) -> str:
    return f"({position.x:.2f}, {position.y:.2f}, {position.z:.2f})"
