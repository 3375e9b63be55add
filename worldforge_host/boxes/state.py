"""World state, the JSON object that providers receive and return."""

import re
from functools import lru_cache
from typing import Any

import orjson

from worldforge_host.boxes.objects import SceneObject, ScenePhysics
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError, WorldStateError
from worldforge_host.core.geometry import BBox, Position, fields_of
from worldforge_host.core.json_values import JSONDict, plain_object

SCHEMA_VERSION = 1

_WORLD_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


def world_id(value: Any, name: str) -> str:
    """Check an id, which is also safe as a file name."""
    if not _WORLD_ID.fullmatch(checks.text(value, name)):
        checks.refuse(name, "letters, digits, '_', '.' and '-', not starting with a sign", value)
    return str(value)


def checked_state(value: Any, name: str) -> JSONDict:
    """Return a checked copy of a state, without its history. Keys unknown to the host are kept."""
    try:
        state = plain_object(value, name)
    except WorldForgeError as error:
        raise WorldStateError(str(error)) from None
    state.pop("history", None)
    check_state(state, name)
    return state


def check_state(state: JSONDict, name: str) -> None:
    """Check the shape of a state that is known to be JSON-native."""
    try:
        _check(state, name)
    except WorldForgeError as error:
        raise WorldStateError(str(error)) from None


def objects_of(state: JSONDict) -> dict[str, SceneObject]:
    """Parse a checked state's objects, by id and in order."""
    entries = state.get("scene", {}).get("objects", {})
    return {key: SceneObject.from_dict({"id": key, **entry}) for key, entry in entries.items()}


def _check(state: JSONDict, name: str) -> None:
    version, identifier, title, provider = fields_of(
        state, name, "schema_version", "id", "name", "provider"
    )
    if type(version) is not int or version != SCHEMA_VERSION:
        checks.refuse(f"{name}.schema_version", str(SCHEMA_VERSION), version)
    world_id(identifier, f"{name}.id")
    checks.text(title, f"{name}.name")
    checks.text(provider, f"{name}.provider")
    checks.any_text(state.get("description", ""), f"{name}.description")
    checks.count(state.get("step", 0), f"{name}.step")
    checks.mapping(state.get("metadata", {}), f"{name}.metadata")
    scene = checks.mapping(state.get("scene", {}), f"{name}.scene")
    ScenePhysics.from_dict(scene)
    for key, entry in checks.mapping(scene.get("objects", {}), f"{name}.scene.objects").items():
        place = f"{name}.scene.objects.{key}"
        if checks.mapping(entry, place).get("id", key) != key:
            checks.refuse(f"{place}.id", "equal to its key", entry["id"])
        try:
            _check_object(orjson.dumps({"id": key, **entry}))
        except WorldForgeError as error:
            raise WorldForgeError(f"{place}: {error}") from None


@lru_cache(maxsize=256)
def _check_object(entry: bytes) -> None:
    """Validate one object. This is cached, because a step leaves most of a scene unchanged."""
    SceneObject.from_dict(orjson.loads(entry))


def empty_state(identifier: str, name: str, provider: str) -> JSONDict:
    return {
        "schema_version": SCHEMA_VERSION,
        "id": identifier,
        "name": name,
        "provider": provider,
        "description": "",
        "step": 0,
        "scene": {"objects": {}},
        "metadata": {"name": name},
    }


def example_state(provider: str) -> JSONDict:
    """Return the world that benchmarks and conformance checks send."""
    places = {"cube": Position(0.0, 0.5, 0.0), "mug": Position(0.25, 0.8, 0.0)}
    objects = {
        name: SceneObject(name, place, BBox.around(place), name, is_graspable=True).to_dict()
        for name, place in places.items()
    }
    return empty_state("benchmark-world", "benchmark-world", provider) | {
        "scene": {"objects": objects}
    }
