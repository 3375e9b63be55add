"""One stretch of simulation. MuJoCo's axes are used as the world's, so y is up here too."""

import math
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from worldforge_host import Position, ProviderError, Rotation, SceneObject, ScenePhysics

DEFAULT_MASS = 1.0
DEFAULT_FRICTION = 0.5

_ZERO = Position(0.0, 0.0, 0.0)
_THINNEST_HALF_SIZE = 1e-4
_LARGEST_VALUE = 1e9
# How far a box sinks into the ground under its own weight. With this as the ground's margin, a box
# set exactly on it is already at rest, and does not hop as it starts to slide.
_RESTING_DEPTH = 4e-6

# MuJoCo's own handler would write MUJOCO_LOG.TXT into the working directory.
if mujoco.get_mju_user_warning() is None:
    mujoco.set_mju_user_warning(lambda message: None)


def simulate(
    objects: Sequence[SceneObject],
    physics: ScenePhysics,
    seconds: float,
    timestep: float,
    scales: tuple[float, float],
) -> list[SceneObject]:
    """Return the objects as they are `seconds` later, with gravity and friction times `scales`."""
    if not objects:
        return []
    step_count = max(1, math.ceil(seconds / timestep - 1e-9))
    try:
        model = mujoco.MjModel.from_xml_string(_model_xml(objects, physics, seconds / step_count))
    except ValueError as error:
        raise ProviderError(f"MuJoCo cannot build this scene: {error}") from error
    model.opt.gravity *= scales[0]
    model.geom_friction[:, 0] *= scales[1]
    data = mujoco.MjData(model)
    poses, velocities = data.qpos.reshape(-1, 7), data.qvel.reshape(-1, 6)
    for index, each in enumerate(objects):
        poses[index], velocities[index] = _state_of(each)
    mujoco.mj_step(model, data, step_count)
    # On a numerical failure MuJoCo raises nothing: it resets the state and counts a warning.
    if warned := [mujoco.mjtWarning(kind).name for kind in np.flatnonzero(data.warning.number)]:
        raise ProviderError(f"the simulation became unstable ({', '.join(warned)})")
    return [_updated(*parts) for parts in zip(objects, poses, velocities, strict=True)]


def _model_xml(objects: Sequence[SceneObject], physics: ScenePhysics, timestep: float) -> str:
    """Describe the scene. Only numbers go in, so no name of a user's can break the XML."""
    ground = ""
    if physics.ground_height is not None:
        # In a contact the larger of two frictions applies, so by default the box's own does.
        ground = (
            f'<geom type="plane" size="0 0 1" pos="0 {physics.ground_height!r} 0" zaxis="0 1 0" '
            f'friction="{physics.ground_friction or 0.0!r}" margin="{_RESTING_DEPTH}"/>'
        )
    # Stiff contacts and an elliptic cone: the default cone stops a diagonal slide 41 % early.
    return f"""
        <mujoco>
          <option timestep="{timestep!r}" integrator="RK4" cone="elliptic"
                  gravity="{_spell(physics.gravity or _ZERO)}"/>
          <default><geom solref="0.004 1"/></default>
          <worldbody>{ground}{"".join(map(_body_xml, objects))}</worldbody>
        </mujoco>"""


def _body_xml(box: SceneObject) -> str:
    low, high, origin = (np.array(_xyz(p)) for p in (box.bbox.min, box.bbox.max, box.position))
    half_size = np.maximum((high - low) / 2, _THINNEST_HALF_SIZE)
    # Providers written for 0.5 move an object and leave its box behind. That box gives only a size.
    holds_origin = np.all(np.abs((low + high) / 2 - origin) <= half_size + 1e-9)
    offset = (low + high) / 2 - origin if holds_origin else np.zeros(3)
    friction = DEFAULT_FRICTION if box.friction is None else box.friction
    return (
        f'<body><freejoint align="false"/><geom type="box" size="{_spell(Position(*half_size))}" '
        f'pos="{_spell(Position(*offset.round(12)))}" mass="{box.mass or DEFAULT_MASS!r}" '
        f'friction="{friction!r}"/></body>'
    )


def _state_of(box: SceneObject) -> tuple[list[float], list[float]]:
    turn = np.array([box.rotation.w, box.rotation.x, box.rotation.y, box.rotation.z])
    moving = (box.position, box.velocity or _ZERO, box.angular_velocity or _ZERO)
    if (
        max(*np.abs(turn), *(abs(value) for each in moving for value in _xyz(each)))
        > _LARGEST_VALUE
    ):
        raise ProviderError(f"object {box.name!r} is too far out or too fast to simulate")
    if not (length := np.linalg.norm(turn)):
        raise ProviderError(f"the rotation of object {box.name!r} is all zeros")
    turn /= length
    # A free joint's angular velocity is in the body's frame, and a state's is in the world's.
    spin = _rotated(_xyz(moving[2]), turn * [1, -1, -1, -1])
    return [*_xyz(box.position), *turn], [*_xyz(moving[1]), *spin]


def _updated(box: SceneObject, pose: Any, velocity: Any) -> SceneObject:
    moved = box.moved_to(Position(*pose[:3]))
    moved.rotation = Rotation(*pose[3:])
    moved.velocity = Position(*velocity[:3])
    moved.angular_velocity = Position(*_rotated(velocity[3:], pose[3:]))
    return moved


def _rotated(vector: Any, quaternion: Any) -> Any:
    result = np.zeros(3)
    mujoco.mju_rotVecQuat(result, np.array(vector), quaternion)
    return result


def _xyz(vector: Position) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _spell(vector: Position) -> str:
    return " ".join(map(repr, _xyz(vector)))
