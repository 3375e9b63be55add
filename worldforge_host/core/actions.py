"""`Action`: a command for a world or a robot."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.geometry import BBox, Position
from worldforge_host.core.json_values import JSONDict, canonical_json, plain_object

DEFAULT_SPAWN_POSITION = Position(0.0, 0.5, 0.0)


@attrs.define(field_transformer=checked)
class Action:
    """A command for a world: a `kind`, and JSON `parameters` that the provider interprets."""

    kind: Annotated[str, checks.text]
    parameters: Annotated[JSONDict, plain_object] = attrs.Factory(dict)

    @classmethod
    def move_to(
        cls, x: float, y: float, z: float, speed: float = 1.0, *, object_id: str | None = None
    ) -> Self:
        """Put an object at a point: the one with `object_id`, else the scene's first."""
        parameters: JSONDict = {
            "target": Position(x, y, z).to_dict(),
            "speed": checks.positive(speed, "speed"),
        }
        if object_id is not None:
            parameters["object_id"] = checks.text(object_id, "object_id")
        return cls("move_to", parameters)

    @classmethod
    def spawn_object(
        cls, name: str, position: Position | None = None, bbox: BBox | None = None
    ) -> Self:
        """Add an object: by default a 10 cm cube at (0, 0.5, 0)."""
        position = checks.instance(Position)(position or DEFAULT_SPAWN_POSITION, "position")
        parameters = {
            "name": checks.text(name, "name"),
            "position": position.to_dict(),
            "bbox": checks.instance(BBox)(bbox or BBox.around(position), "bbox").to_dict(),
        }
        return cls("spawn_object", parameters)

    @classmethod
    def control(cls, values: Iterable[float]) -> Self:
        """Build one step of a robot's control values, from a sequence or an array."""
        return cls("control", {"values": checks.numbers(values, "values")})

    def to_dict(self) -> JSONDict:
        """Return `{"type": kind, "parameters": {...}}`, as it is logged."""
        return {"type": self.kind, "parameters": plain_object(self.parameters, "Action.parameters")}

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read `{"type": kind, "parameters": {...}}`, or the short form `{kind: {...}}`."""
        if "type" in checks.mapping(payload, "Action"):
            return cls(payload["type"], payload.get("parameters", {}))
        if len(payload) != 1:
            raise WorldForgeError("an action is {type, parameters} or {<kind>: parameters}")
        ((kind, parameters),) = payload.items()
        return cls(kind, parameters)


def action_copy(value: Any, name: str) -> Action:
    """Check that `value` is an `Action`, and return a deep copy."""
    action = checks.instance(Action)(value, name)
    return Action(action.kind, action.parameters)
