"""`mock`: a deterministic provider with no physics. It does exactly what an action says."""

import struct
import time
from collections.abc import Callable
from hashlib import sha256

import orjson

from worldforge_host import (
    Action,
    BaseProvider,
    BBox,
    EmbeddingResult,
    JSONDict,
    Position,
    PredictionPayload,
    ProviderCapabilities,
    ProviderError,
    ProviderEvent,
    ProviderProfileSpec,
    SceneObject,
)

_PROFILE = ProviderProfileSpec(
    description="Deterministic reference provider with no physics, for examples and tests.",
    package="worldforge-host",
    implementation_status="stable",
    deterministic=True,
    is_local=True,
    supported_modalities=("world_state", "text"),
    artifact_types=("prediction", "embedding"),
    default_model="mock-deterministic-v1",
    supported_models=("mock-deterministic-v1",),
)
_BLOCK_NUMBERS = [number.to_bytes(4) for number in range(4)]
_read_words = struct.Struct(">32I").unpack


class MockProvider(BaseProvider):
    def __init__(
        self, name: str = "mock", *, event_handler: Callable[[ProviderEvent], None] | None = None
    ) -> None:
        capabilities = ProviderCapabilities(predict=True, embed=True)
        super().__init__(
            name, capabilities=capabilities, profile=_PROFILE, event_handler=event_handler
        )
        # A forge logs each call anyway. Only a handler given here is told of calls by the mock.
        self._reports_calls = event_handler is not None

    def predict(self, world_state: JSONDict, action: Action, steps: int) -> PredictionPayload:
        started = time.perf_counter()
        state = orjson.loads(orjson.dumps(world_state))
        objects = state.setdefault("scene", {}).setdefault("objects", {})
        metadata = state.setdefault("metadata", {})
        if action.kind == "move_to":
            self._move(objects, action)
        elif action.kind == "spawn_object":
            spawned = _spawned(state, action)
            objects[spawned.id] = spawned.to_dict()
        elif action.kind == "noop":
            metadata["noop"] = True
        state["step"] = state.get("step", 0) + steps
        metadata |= {"provider": self.name, "last_action": action.to_dict()}
        physics_score = min(0.99, 0.72 + 0.03 * len(objects))
        return PredictionPayload(
            state=state,
            confidence=physics_score - 0.02,
            physics_score=physics_score,
            frames=[b"mock:frame:%d" % index for index in range(steps)],
            metadata={
                "provider": self.name,
                "steps": steps,
                "frame_count": steps,
                "mode": "deterministic-mock",
            },
            latency_ms=self._finish("predict", started),
        )

    def embed(self, *, text: str) -> EmbeddingResult:
        started = time.perf_counter()
        seed = sha256(f"mock:{text}".encode(errors="backslashreplace")).digest()
        words = _read_words(b"".join([sha256(seed + number).digest() for number in _BLOCK_NUMBERS]))
        vector = [word % 10_000 / 10_000 for word in words]
        self._finish("embed", started)
        return EmbeddingResult(self.name, "mock-embedding-v1", vector)

    def _move(self, objects: JSONDict, action: Action) -> None:
        object_id = action.parameters.get("object_id") or next(iter(objects), None)
        if object_id is None:
            return
        if object_id not in objects:
            raise ProviderError(f"the scene has no object {object_id!r} to move")
        entry = objects[object_id]
        pose = entry.setdefault("pose", {})
        origin = pose.get("position") or entry.pop("position")
        pose["position"] = target = Position.from_dict(
            action.parameters.get("target", {})
        ).to_dict()
        for corner in (entry["bbox"]["min"], entry["bbox"]["max"]):
            for axis in "xyz":
                corner[axis] += target[axis] - origin[axis]
        moved = {"last_action": action.to_dict(), "moved_by_provider": self.name}
        entry["metadata"] = entry.get("metadata", {}) | moved

    def _finish(self, operation: str, started: float) -> float:
        duration_ms = (time.perf_counter() - started) * 1000
        if self._reports_calls:
            self._emit_operation_event(operation, phase="success", duration_ms=duration_ms)
        return duration_ms


def mock_provider() -> MockProvider:
    return MockProvider()


def _spawned(state: JSONDict, action: Action) -> SceneObject:
    """Build the new object. Its id derives from the request, so equal calls give equal answers."""
    parameters = action.parameters
    request = orjson.dumps(
        [state.get("id"), state.get("step"), list(state["scene"]["objects"]), parameters]
    )
    position = Position.from_dict(parameters.get("position", {"x": 0.0, "y": 0.5, "z": 0.0}))
    box = BBox.from_dict(parameters["bbox"]) if "bbox" in parameters else BBox.around(position)
    object_id = f"obj_{sha256(request).hexdigest()[:12]}"
    return SceneObject(parameters.get("name", "object"), position, box, object_id)
