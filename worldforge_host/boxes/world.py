"""`World`: a scene that providers move forward, with its history."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from worldforge_host.boxes.goals import StructuredGoal
from worldforge_host.boxes.objects import SceneObject, ScenePhysics
from worldforge_host.boxes.planner import Forge, Planner
from worldforge_host.boxes.plans import Plan
from worldforge_host.boxes.state import checked_state, objects_of, world_id
from worldforge_host.core import checks
from worldforge_host.core.actions import Action, action_copy
from worldforge_host.core.errors import WorldForgeError, WorldStateError
from worldforge_host.core.files import write_atomically
from worldforge_host.core.json_files import prefix_errors, read_json_file
from worldforge_host.core.json_values import JSONDict, plain, plain_object

_MAX_MEGABYTES = 200


class World:
    """A scene and its history. Get one from `WorldForge.create_world` or `World.from_state`."""

    def __init__(self, forge: Forge, state: JSONDict, history: Sequence[JSONDict]) -> None:
        self._forge = forge
        self._state = _with_own_metadata(state)
        self._history = list(history)

    @classmethod
    def from_state(cls, forge: Forge, state: JSONDict) -> Self:
        """Build a world from a state such as `to_dict` gives, or raise `WorldStateError`."""
        world = cls(forge, _completed(checked_state(state, "state")), _checked_history(state))
        if not world._history:
            world._advance(world._state, "world created", None)
        return world

    @classmethod
    def load(cls, forge: Forge, folder: Path, identifier: str) -> Self:
        """Read a world that `save` wrote."""
        file = _world_file(folder, identifier)
        state = read_json_file(file, max_megabytes=_MAX_MEGABYTES).value
        with prefix_errors(file):
            return cls.from_state(forge, state)

    def save(self, folder: Path) -> None:
        """Write the world into a folder, as a JSON file that is named after its id."""
        write_atomically(_world_file(folder, self.id), f"{self.to_json()}\n")

    @property
    def forge(self) -> Forge:
        """The `WorldForge` whose providers move this world, and whose log gets their calls."""
        return self._forge

    @property
    def id(self) -> str:
        """The id that the world is saved and loaded by."""
        return str(self._state["id"])

    @property
    def name(self) -> str:
        """The name that the world was created with."""
        return str(self._state["name"])

    @property
    def description(self) -> str:
        """The free text that the world was created with."""
        return str(self._state["description"])

    @property
    def provider(self) -> str:
        """The provider that `predict` and `plan` use by default: the last one to predict."""
        return str(self._state["provider"])

    @property
    def step(self) -> int:
        """The number of steps that the world has been moved forward, as providers count them."""
        return int(self._state["step"])

    @property
    def metadata(self) -> JSONDict:
        """The world's mutable metadata, which is sent to providers with the state."""
        metadata: JSONDict = self._state["metadata"]
        return metadata

    @property
    def physics(self) -> ScenePhysics:
        """The gravity, ground and length of a step that providers are asked to simulate."""
        return ScenePhysics.from_dict(self._state["scene"])

    @property
    def object_count(self) -> int:
        """The number of objects in the scene."""
        return len(self._state["scene"]["objects"])

    def objects(self) -> list[SceneObject]:
        """Return copies of the objects, in the scene's order."""
        return list(objects_of(self._state).values())

    def get_object_by_id(self, object_id: str) -> SceneObject | None:
        """Return a copy of an object, or `None` if the scene has none with that id."""
        entry = self._state["scene"]["objects"].get(object_id)
        return None if entry is None else SceneObject.from_dict({"id": object_id, **entry})

    def add_object(self, obj: SceneObject) -> SceneObject:
        """Put an object into the scene, with no call to a provider, and return it."""
        entry = checks.instance(SceneObject)(obj, "the object").to_dict()
        scene = self._state["scene"]
        if obj.id in scene["objects"]:
            raise WorldForgeError(f"the world already has an object with the id {obj.id!r}")
        state = {**self._state, "scene": {**scene, "objects": {**scene["objects"], obj.id: entry}}}
        self._advance(state, f"added object {obj.id}", Action("add_object", {"object": entry}))
        return obj

    def to_dict(self) -> JSONDict:
        """Return a copy of the state, with its `history`."""
        history = [{**entry, "state": plain(entry["state"], "state")} for entry in self._history]
        return {**plain_object(self._state, "state"), "history": history}

    def to_json(self) -> str:
        """Format `to_dict()` with its keys unsorted: the order of a scene's objects matters."""
        return json.dumps(self.to_dict(), indent=2)

    def predict(self, action: Action, steps: int = 1, provider: str | None = None) -> Prediction:
        """Move this world forward. If the provider fails, the world stays as it was."""
        provider = provider or self.provider
        payload = self._forge.predict(self._state, action, steps, provider)
        state = _completed(plain_object(payload.state, "state"))
        self._advance({**state, "provider": provider}, f"predicted by {provider}", action)
        return Prediction(
            provider,
            payload.confidence,
            payload.physics_score,
            payload.frames,
            payload.state,
            payload.metadata,
            payload.latency_ms,
        )

    def plan(
        self,
        goal: str | None = None,
        *,
        goal_spec: StructuredGoal | None = None,
        provider: str | None = None,
        **settings: Any,
    ) -> Plan:
        """Find actions for a goal, leaving the world as it is.

        `settings` are `planner` (a label), `max_steps`, `execution_provider`, and those that
        select score or policy planning: `candidate_actions`, `score_provider`, `score_info`,
        `score_action_candidates`, `policy_provider`, `policy_info`.
        """
        checks.optional(checks.instance(StructuredGoal))(goal_spec, "goal_spec")
        if goal is None:
            if goal_spec is None:
                raise WorldForgeError("plan() needs a goal or a goal_spec")
            goal = goal_spec.summary()
        planner = Planner(self._forge, provider or self.provider, goal, goal_spec, **settings)
        return planner.plan(self._state)

    def execute_plan(self, plan: Plan, provider: str | None = None) -> PlanExecution:
        """Apply a plan to a copy of this world, with one prediction of one step for each action."""
        provider = provider or plan.metadata.get("execution_provider") or plan.provider
        if not self._forge.provider_profile(provider).capabilities.predict:
            raise WorldForgeError(
                f"provider {provider!r} cannot execute a plan, as it does not support predict; "
                "name an execution_provider that does"
            )
        world = World(self._forge, self._state, self._history)
        for action in plan.actions:
            world.predict(action, 1, provider)
        return PlanExecution(world, [action_copy(action, "action") for action in plan.actions])

    def _advance(self, state: JSONDict, summary: str, action: Action | None) -> None:
        self._state = _with_own_metadata(state)
        entry = {"step": state["step"], "state": state, "summary": summary}
        self._history.append({**entry, "action_json": action and action.to_json()})


@attrs.frozen
class Prediction:
    """A provider's prediction. The scores and the latency are self-reported."""

    provider: str
    confidence: float
    physics_score: float
    frames: list[bytes]
    world_state: JSONDict
    metadata: JSONDict
    latency_ms: float


@attrs.frozen
class PlanExecution:
    """The result of `World.execute_plan`."""

    _world: World
    actions_applied: list[Action]

    def final_world(self) -> World:
        """Return the copy of the world that the actions were applied to."""
        return self._world


def _world_file(folder: Path, identifier: str) -> Path:
    return folder / f"{world_id(identifier, 'a world id')}.json"


def _with_own_metadata(state: JSONDict) -> JSONDict:
    """Copy a state's metadata. The rest is never mutated, so history and copies can share it."""
    return {**state, "metadata": plain_object(state["metadata"], "metadata")}


def _completed(state: JSONDict) -> JSONDict:
    """Fill in what a state may leave out."""
    for key, default in (("description", ""), ("step", 0), ("scene", {}), ("metadata", {})):
        state.setdefault(key, default)
    state["scene"].setdefault("objects", {})
    state["metadata"].setdefault("name", state["name"])
    return state


def _checked_history(state: JSONDict) -> list[JSONDict]:
    try:
        history = checks.list_of(plain_object)(state.get("history", []), "state.history")
    except WorldForgeError as error:
        raise WorldStateError(str(error)) from None
    for index, entry in enumerate(history):
        entry["state"] = checked_state(entry.get("state"), f"state.history[{index}].state")
    return history
