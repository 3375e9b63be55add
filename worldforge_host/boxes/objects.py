"""What a scene holds: its objects, and the physics that they are subject to."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, instance, optional
from worldforge_host.core.geometry import BBox, Pose, Position, Rotation, fields_of
from worldforge_host.core.ids import new_id
from worldforge_host.core.json_values import JSONDict, plain_object

_optional_vector = optional(instance(Position))


@attrs.define(field_transformer=checked)
class SceneObject:
    """A box in a scene. The provider chooses any physical property that is `None`.

    `velocity` is in m/s and `angular_velocity` in rad/s, both along the world's axes; `mass` is in
    kg; `friction` is a Coulomb coefficient.
    """

    name: Annotated[str, checks.text]
    position: Annotated[Position, instance(Position)]
    bbox: Annotated[BBox, instance(BBox)]
    id: Annotated[str, checks.text] = attrs.Factory(lambda: new_id("obj"))
    is_graspable: Annotated[bool, checks.flag] = False
    metadata: Annotated[JSONDict, plain_object] = attrs.Factory(dict)
    rotation: Annotated[Rotation, instance(Rotation)] = attrs.field(
        default=Rotation(), kw_only=True
    )
    velocity: Annotated[Position | None, _optional_vector] = attrs.field(default=None, kw_only=True)
    angular_velocity: Annotated[Position | None, _optional_vector] = attrs.field(
        default=None, kw_only=True
    )
    mass: Annotated[float | None, optional(checks.positive)] = attrs.field(
        default=None, kw_only=True
    )
    friction: Annotated[float | None, optional(checks.non_negative)] = attrs.field(
        default=None, kw_only=True
    )

    @property
    def pose(self) -> Pose:
        """The position and the rotation together."""
        return Pose(self.position, self.rotation)

    def moved_to(self, position: Position) -> Self:
        """Return a copy at `position`, with its box."""
        box = self.bbox.moved_by(position - self.position)
        return attrs.evolve(self, position=position, bbox=box)

    def to_dict(self) -> JSONDict:
        """Return the object as a world state holds it."""
        return {
            "id": self.id,
            "name": self.name,
            "pose": self.pose.to_dict(),
            "bbox": self.bbox.to_dict(),
            "is_graspable": self.is_graspable,
            "metadata": plain_object(self.metadata, "SceneObject.metadata"),
            **_if_set(
                velocity=self.velocity and self.velocity.to_dict(),
                angular_velocity=self.angular_velocity and self.angular_velocity.to_dict(),
                mass=self.mass,
                friction=self.friction,
            ),
        }

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """Read an object of a world state. One without an id gets a new one."""
        name, bbox = fields_of(payload, "SceneObject", "name", "bbox")
        pose = Pose.from_dict(payload.get("pose", payload))
        return cls(
            name,
            pose.position,
            BBox.from_dict(bbox),
            payload["id"] if "id" in payload else new_id("obj"),
            payload.get("is_graspable", False),
            payload.get("metadata", {}),
            rotation=pose.rotation,
            velocity=_vector(payload.get("velocity")),
            angular_velocity=_vector(payload.get("angular_velocity")),
            mass=payload.get("mass"),
            friction=payload.get("friction"),
        )


@attrs.frozen(kw_only=True, field_transformer=checked)
class ScenePhysics:
    """A scene's gravity (m/s²), ground plane and step duration in seconds.

    By default there is no gravity and no ground, and the provider chooses the step duration.
    """

    gravity: Annotated[Position | None, _optional_vector] = None
    ground_height: Annotated[float | None, optional(checks.number)] = None
    ground_friction: Annotated[float | None, optional(checks.non_negative)] = None
    step_seconds: Annotated[float | None, optional(checks.positive)] = None

    def __attrs_post_init__(self) -> None:
        if self.ground_friction is not None:
            checks.number(self.ground_height, "With a ground_friction, ScenePhysics.ground_height")

    def to_dict(self) -> JSONDict:
        """Return the keys that stand beside `objects` in a state's `scene`."""
        return _if_set(
            gravity=self.gravity and self.gravity.to_dict(),
            ground=_if_set(height=self.ground_height, friction=self.ground_friction) or None,
            step_seconds=self.step_seconds,
        )

    @classmethod
    def from_dict(cls, scene: Mapping[str, Any]) -> Self:
        """Read the physics of a state's `scene`."""
        ground = optional(checks.mapping)(scene.get("ground"), "scene.ground")
        return cls(
            gravity=_vector(scene.get("gravity")),
            ground_height=None if ground is None else ground.get("height", 0.0),
            ground_friction=None if ground is None else ground.get("friction"),
            step_seconds=scene.get("step_seconds"),
        )


def _vector(payload: Mapping[str, Any] | None) -> Position | None:
    return None if payload is None else Position.from_dict(payload)


def _if_set(**values: object) -> JSONDict:
    return {name: value for name, value in values.items() if value is not None}
