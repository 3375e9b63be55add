"""Points, rotations and boxes. Lengths are in metres, and y is up."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import attrs

from worldforge_host.core.checks import checked, instance, mapping, number
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict


@attrs.frozen(field_transformer=checked)
class Position:
    """A point, or any other vector: an offset, a velocity, gravity."""

    x: Annotated[float, number]
    y: Annotated[float, number]
    z: Annotated[float, number]

    def __add__(self, other: "Position") -> "Position":
        return Position(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Position") -> "Position":
        return Position(self.x - other.x, self.y - other.y, self.z - other.z)

    def distance_to(self, other: "Position") -> float:
        """Return the straight-line distance to another point."""
        return math.dist((self.x, self.y, self.z), (other.x, other.y, other.z))

    def to_dict(self) -> JSONDict:
        """Return `x`, `y` and `z` as a world state holds them."""
        return {"x": self.x, "y": self.y, "z": self.z}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read an object with `x`, `y` and `z`."""
        return cls(*fields_of(payload, "Position", "x", "y", "z"))


@attrs.frozen(field_transformer=checked)
class Rotation:
    """A rotation as a quaternion. The default is the identity."""

    w: Annotated[float, number] = 1.0
    x: Annotated[float, number] = 0.0
    y: Annotated[float, number] = 0.0
    z: Annotated[float, number] = 0.0

    def to_dict(self) -> JSONDict:
        """Return `w`, `x`, `y` and `z` as a world state holds them."""
        return {"w": self.w, "x": self.x, "y": self.y, "z": self.z}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any] | None) -> Self:
        """Read a quaternion. Missing components are those of the identity."""
        given = {} if payload is None else mapping(payload, "Rotation")
        return cls(given.get("w", 1.0), *(given.get(axis, 0.0) for axis in "xyz"))


@attrs.frozen(field_transformer=checked)
class Pose:
    """An object's position and rotation."""

    position: Annotated[Position, instance(Position)]
    rotation: Annotated[Rotation, instance(Rotation)] = attrs.field(default=Rotation())

    def to_dict(self) -> JSONDict:
        """Return the pose as a world state holds it."""
        return {"position": self.position.to_dict(), "rotation": self.rotation.to_dict()}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read an object with a `position` and, optionally, a `rotation`."""
        (position,) = fields_of(payload, "Pose", "position")
        return cls(Position.from_dict(position), Rotation.from_dict(payload.get("rotation")))


@attrs.frozen(field_transformer=checked)
class BBox:
    """An axis-aligned bounding box. It moves with its object and ignores the rotation."""

    min: Annotated[Position, instance(Position)]
    max: Annotated[Position, instance(Position)]

    def __attrs_post_init__(self) -> None:
        if self.min.x > self.max.x or self.min.y > self.max.y or self.min.z > self.max.z:
            raise WorldForgeError("BBox.min must not exceed BBox.max on any axis")

    @classmethod
    def around(cls, centre: Position, half_size: float = 0.05) -> Self:
        """Return the cube that reaches `half_size` from `centre` along each axis."""
        reach = Position(half_size, half_size, half_size)
        return cls(centre - reach, centre + reach)

    def moved_by(self, offset: Position) -> "BBox":
        """Return the same box, shifted by `offset`."""
        return BBox(self.min + offset, self.max + offset)

    def to_dict(self) -> JSONDict:
        """Return the two corners as a world state holds them."""
        return {"min": self.min.to_dict(), "max": self.max.to_dict()}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read an object with the corners `min` and `max`."""
        return cls(*map(Position.from_dict, fields_of(payload, "BBox", "min", "max")))


def fields_of(payload: Mapping[str, Any], name: str, *keys: str) -> list[Any]:
    """Return the values of keys that `payload` must have."""
    if type(payload) is not dict:
        mapping(payload, name)
    try:
        return [payload[key] for key in keys]
    except KeyError as missing:
        raise WorldForgeError(f"{name} needs the key {missing}") from None
