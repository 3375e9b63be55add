"""The inputs of openpi's published checkpoints, which its servers do not describe."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from worldforge_host import ModelInput

Robot = Literal["aloha", "droid", "libero"]

# openpi's LIBERO example asks again after so many actions.
LIBERO_CHUNK_STEPS = 5

_FRAME = (224, 224)
# A server may have a default prompt.
_PROMPT = ModelInput("prompt", "text", required=False)

INPUTS: dict[Robot, list[ModelInput]] = {
    "aloha": [
        ModelInput("images.cam_high", "image", _FRAME),
        ModelInput("images.cam_left_wrist", "image", _FRAME, required=False),
        ModelInput("images.cam_right_wrist", "image", _FRAME, required=False),
        ModelInput("state", "state", (14,)),
        _PROMPT,
    ],
    "droid": [
        ModelInput("observation/exterior_image_1_left", "image", _FRAME),
        ModelInput("observation/wrist_image_left", "image", _FRAME),
        ModelInput("observation/joint_position", "state", (7,)),
        ModelInput("observation/gripper_position", "state", (1,)),
        _PROMPT,
    ],
    "libero": [
        ModelInput("observation/image", "image", _FRAME, aliases=("agentview",)),
        ModelInput("observation/wrist_image", "image", _FRAME, aliases=("wrist",)),
        ModelInput("observation/state", "state", (8,)),
        _PROMPT,
    ],
}


def likely_inputs(names: Collection[str]) -> list[ModelInput] | None:
    """For a benchmark: those of a robot that has all these inputs. For no names, LIBERO's."""
    if not names:
        return INPUTS["libero"]
    for inputs in INPUTS.values():
        if len(known := [one for one in inputs if one.name in names]) == len(names):
            return known
    return None


def as_request(inputs: Mapping[str, Any], robot: Robot | None) -> dict[str, Any]:
    """Lay inputs out as the server takes them. ALOHA's frames have their channels first."""
    request: dict[str, Any] = {}
    for name, value in inputs.items():
        if name.startswith("images."):
            frame = value.transpose(2, 0, 1) if robot == "aloha" else value
            request.setdefault("images", {})[name.removeprefix("images.")] = frame
        else:
            request[name] = value
    return request
