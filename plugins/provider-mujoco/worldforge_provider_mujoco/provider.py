"""The provider: applies the action to the scene, then lets MuJoCo run."""

import json
import time
from hashlib import sha256
from importlib.metadata import version

from worldforge_host import (
    Action,
    BaseProvider,
    BBox,
    JSONDict,
    Position,
    PredictionPayload,
    ProviderCapabilities,
    ProviderError,
    ProviderProfileSpec,
    SceneObject,
    ScenePhysics,
    WorldForgeError,
)

DEFAULT_STEP_SECONDS = 0.1
LONGEST_CALL_SECONDS = 600.0

_PROFILE = ProviderProfileSpec(
    description="Rigid boxes with real contacts, simulated by MuJoCo.",
    package="worldforge-provider-mujoco",
    implementation_status="stable",
    deterministic=True,
    is_local=True,
    supported_modalities=("world_state",),
    artifact_types=("prediction",),
    default_model="mujoco-boxes-v1",
)


class MujocoProvider(BaseProvider):
    """Keeps nothing between calls: a state carries the velocities and orientations."""

    def __init__(
        self, *, timestep: float = 0.002, gravity_scale: float = 1.0, friction_scale: float = 1.0
    ) -> None:
        if min(gravity_scale, friction_scale) < 0:
            raise WorldForgeError("gravity_scale and friction_scale must be 0 or more")
        if not 1e-5 <= timestep <= 0.002:
            # Contacts are tuned to 4 ms, and MuJoCo needs two steps within that.
            raise WorldForgeError("timestep must be from 0.00001 to 0.002 seconds")
        super().__init__(
            "mujoco", capabilities=ProviderCapabilities(predict=True), profile=_PROFILE
        )
        self._timestep, self._scales = timestep, (gravity_scale, friction_scale)

    def runtime_manifest(self) -> JSONDict:
        return {"mujoco": version("mujoco"), "integrator": "RK4", "timestep": self._timestep}

    def warmup(self) -> None:
        import worldforge_provider_mujoco.simulation  # noqa: F401

    def predict(self, world_state: JSONDict, action: Action, steps: int) -> PredictionPayload:
        # Importing MuJoCo takes half a second, which listing plugins should not pay.
        from worldforge_provider_mujoco.simulation import simulate

        started = time.perf_counter()
        scene = world_state.get("scene", {})
        entries = scene.get("objects", {})
        objects = {key: SceneObject.from_dict({"id": key, **entries[key]}) for key in entries}
        physics = ScenePhysics.from_dict(scene)
        seconds = steps * (physics.step_seconds or DEFAULT_STEP_SECONDS)
        if seconds > LONGEST_CALL_SECONDS:
            raise ProviderError(
                f"one call simulates at most {LONGEST_CALL_SECONDS:g} s, not {seconds:g}"
            )
        _apply(action, objects, world_state)
        moved = simulate(list(objects.values()), physics, seconds, self._timestep, self._scales)
        state = {
            **world_state,
            "step": world_state.get("step", 0) + steps,
            "scene": {**scene, "objects": {each.id: _entry(entries, each) for each in moved}},
        }
        return PredictionPayload(
            state=state,
            # A simulator has no estimate of its own error, but the payload requires these two.
            confidence=1.0,
            physics_score=1.0,
            frames=[],
            metadata={"steps": steps, "simulated_seconds": seconds},
            latency_ms=(time.perf_counter() - started) * 1000,
        )


def _apply(action: Action, objects: dict[str, SceneObject], state: JSONDict) -> None:
    parameters = action.parameters
    if action.kind == "move_to":
        object_id = parameters.get("object_id") or next(iter(objects), None)
        if object_id is None:
            return
        if object_id not in objects:
            raise ProviderError(f"the scene has no object {object_id!r} to move")
        # Picked up and put down: it meets nothing on the way, and is let go at rest.
        placed = objects[object_id].moved_to(Position.from_dict(parameters.get("target", {})))
        placed.velocity = placed.angular_velocity = None
        objects[object_id] = placed
    elif action.kind == "spawn_object":
        request = json.dumps([state.get("id"), state.get("step"), list(objects), parameters])
        object_id = f"obj_{sha256(request.encode()).hexdigest()[:12]}"
        position = Position.from_dict(parameters.get("position", {}))
        box = BBox.from_dict(parameters["bbox"]) if "bbox" in parameters else BBox.around(position)
        objects[object_id] = SceneObject(parameters.get("name", ""), position, box, object_id)
    elif action.kind != "noop":
        raise ProviderError(f"unknown action {action.kind!r}: use move_to, spawn_object or noop")


def _entry(entries: JSONDict, simulated: SceneObject) -> JSONDict:
    """Write an object back, keeping any keys of its entry that the host does not know."""
    kept = {key: item for key, item in entries.get(simulated.id, {}).items() if key != "position"}
    return kept | simulated.to_dict()
