"""The inputs that a server describes, and their places in the payload of an observation."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from worldforge_host import JSONDict, ModelInput, WorldForgeError

_CAMERA = "images."
_STATE_KEYS = ("states", "state")  # Some servers read only the one, and some only the other.
_TEXT_KEY = "task_description"
# A spec's names are placeholders. Servers that pick cameras by name know those of the benchmarks.
BENCHMARK_CAMERAS = {"image": "agentview", "wrist_image": "wrist"}
_PICKS_CAMERAS_BY_NAME = "LeRobotModelServer"
# X-VLA describes the state that it computes, not the one that it takes.
_FORMAT_OF_ANOTHER_WIDTH = "rot6d_interleaved_proprio_20d"


def inputs_of(hello: JSONDict, named: Mapping[str, list[str]]) -> list[ModelInput] | None:
    """Return the inputs that a server describes, as the option `inputs` amends them."""
    if not (specs := hello.get("observation_spec")):
        return None
    inputs = [_described(name, spec) for name, spec in specs.items()]
    # Servers such as pi0's leave these out of their spec, and put zeros in their place.
    wishes, kinds = hello.get("observation_params") or {}, [one.kind for one in inputs]
    if wishes.get("send_wrist_image") and kinds.count("image") < 2:
        inputs.append(ModelInput("wrist", "image"))
    if wishes.get("send_state") and "state" not in kinds:
        inputs.append(ModelInput("state", "state"))
    if cameras := [ModelInput(name, "image") for name in named if name.startswith(_CAMERA)]:
        inputs = cameras + [one for one in inputs if one.kind != "image"]
    # A spec is advice, so the user may withhold any input.
    return [ModelInput(one.name, one.kind, one.shape, named.get(one.name) != []) for one in inputs]


def with_camera_names(
    inputs: list[ModelInput], observation: object, named: Collection[str]
) -> list[ModelInput]:
    """Let cameras keep the names that they have both here and in vla-eval's own benchmarks."""
    keys = observation if isinstance(observation, Mapping) else {}
    return [
        ModelInput(BENCHMARK_CAMERAS[one.name], "image")
        if BENCHMARK_CAMERAS.get(one.name) in keys and one.name not in {*keys, *named}
        else one
        for one in inputs
    ]


def check_camera_names(hello: JSONDict, names: list[str], *, are_chosen: bool) -> None:
    """Refuse cameras that the LeRobot server would drop or swap, as it does so without an error."""
    if hello.get("model_server") != _PICKS_CAMERAS_BY_NAME or len(names) < 2:
        return
    if names != (sorted(names) if are_chosen else list(BENCHMARK_CAMERAS.values())):
        raise WorldForgeError(
            f"the server would not take the cameras {json.dumps(names)} in this order: it picks "
            "them by the names in its image_keys, or else by sorted name. Give such names in the "
            'option inputs, as in {"images.agentview": "KEY", "images.wrist": "KEY"}, and list '
            "them in sorted order in the option cameras"
        )


def extras_of(described: list[ModelInput], named: Mapping[str, list[str]]) -> list[ModelInput]:
    """Return what the user names beyond the spec, as some servers read more than it says."""
    known = {one.name for one in described}
    return [
        ModelInput(name, "text" if keys == ["instruction"] else "state")
        for name, keys in named.items()
        if name not in known
    ]


def in_order(images: JSONDict, cameras: Sequence[str] | None) -> JSONDict:
    """Order cameras that no spec orders. An option's keys cannot: reports and logs sort them."""
    if cameras is None and len(images) < 2:
        return images
    if cameras is None or sorted(cameras) != sorted(images):
        raise WorldForgeError(
            "most servers tell cameras apart by their order. Set the provider's option cameras to "
            f"{json.dumps(list(images))}, in the order that the model was trained with"
        )
    return {name: images[name] for name in cameras}


def has_order(wanted: list[ModelInput] | None) -> bool:
    """Tell whether the cameras are those of a server's spec, and so in its order."""
    return wanted is not None and not any(one.name.startswith(_CAMERA) for one in wanted)


def as_payload(inputs: Mapping[str, Any], named: Collection[str], *, is_guess: bool) -> JSONDict:
    """Lay inputs out as servers read them. Most take the cameras by their order.

    `named` are the inputs whose names the user chose. With `is_guess`, neither the user nor the
    server has named any, and the inputs are the observation's own keys.
    """
    images, texts, states = {}, {}, {}
    for name, value in inputs.items():
        if isinstance(value, str):
            texts[name] = value
        elif value.ndim == 3 and value.dtype == "uint8":
            images[name.removeprefix(_CAMERA)] = value
        else:
            states[name] = value
    payload: JSONDict = {"images": images}
    if (text := _meant(texts, (_TEXT_KEY, "instruction", "language"), named)) is not None:
        payload[_TEXT_KEY] = texts.pop(text)
    if (state := _meant(states, _STATE_KEYS, named)) is not None:
        payload |= dict.fromkeys(_STATE_KEYS, states[state])
    elif states and is_guess:
        found = " or ".join(f"{name} {value.shape}" for name, value in states.items())
        raise WorldForgeError(
            f"the server describes no inputs, and its state could be {found}. Set the provider's "
            f'option inputs, as in {{"states": "KEY", "images.CAMERA": "KEY", '
            f'"{_TEXT_KEY}": "instruction"}}'
        )
    return payload | texts | states


def _described(name: str, spec: JSONDict) -> ModelInput:
    if spec["format"] == "language":
        return ModelInput(name, "text")
    if spec["format"].startswith("rgb"):
        return ModelInput(name, "image")
    has_width = spec["dims"] and spec["format"] != _FORMAT_OF_ANOTHER_WIDTH
    return ModelInput(name, "state", (spec["dims"],) if has_width else None)


def _meant(names: Collection[str], usual: Collection[str], named: Collection[str]) -> str | None:
    """Find the input that has a usual name, or else is the only one and not named otherwise."""
    for word in usual:
        found = [name for name in names if name.rpartition(".")[2] == word]
        if word in names or len(found) == 1:
            return word if word in names else found[0]
    return next((name for name in names if len(names) == 1 and name not in named), None)
