"""What vla-eval's own LIBERO benchmark does between the simulator and a server."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host import JSONDict, ModelInput, WorldForgeError

# Only an observation of the LIBERO suites has this key.
_CONTROLLER_POSE = "state.libero_controller_pose"
_SHORT_STATE, _CONTROLLER_STATE = "state_with_shortest_rotation", "controller_states"
_ROTATION, _FINGERS = slice(3, 6), slice(6, 8)


def is_libero(observation: object) -> bool:
    """Tell whether an observation comes from one of the LIBERO suites."""
    return isinstance(observation, Mapping) and _CONTROLLER_POSE in observation


def check_control(wishes: JSONDict, action_space: JSONDict | None) -> None:
    """Refuse poses where the simulator takes moves, and the reverse. Only moves have bounds."""
    mode = "absolute" if wishes.get("absolute_action") else "delta"
    if action_space and (None in action_space["high"]) != (mode == "absolute"):
        raise WorldForgeError(
            f"the server's model gives {mode} actions. Set the suite's option control={mode}"
        )


def observation_for(observation: Mapping[str, Any]) -> JSONDict:
    """Add the states that the benchmark computes, each under a key of its own for the report."""
    state = np.array(observation["state"], float)
    # The benchmark negates a quaternion whose w is negative. LIBERO's hand is always near there.
    if (angle := np.linalg.norm(state[_ROTATION])) > np.pi:
        state[_ROTATION] *= 1 - 2 * np.pi / angle
    controller = np.array([*observation[_CONTROLLER_POSE], *state[_FINGERS]], np.float32)
    return {**observation, _SHORT_STATE: state, _CONTROLLER_STATE: controller}


def usual_inputs(observation: Mapping[str, Any]) -> list[ModelInput]:
    """Return the inputs of a server that describes none."""
    cameras = [ModelInput(key, "image") for key in ("agentview", "wrist") if key in observation]
    return [*cameras, ModelInput("state", "state"), ModelInput("task_description", "text")]


def with_states(
    inputs: list[ModelInput], wishes: JSONDict, named: Collection[str]
) -> list[ModelInput]:
    """Replace a spec's state with those that the benchmark sends, unless the user has named it."""
    kept = [one for one in inputs if one.kind != "state" or one.name in named]
    # The benchmark goes by the wishes. starVLA's spec has a state that its models must not get.
    if kept == inputs or "states" in named or (wishes and not wishes.get("send_state")):
        return kept
    key = "state" if wishes.get("quat_no_antipodal") else _SHORT_STATE
    return [
        *kept,
        ModelInput("states", "state", aliases=(key,)),
        ModelInput(_CONTROLLER_STATE, "state", required=False),
    ]


def with_binary_gripper(chunk: NDArray[Any]) -> NDArray[Any]:
    """Open the gripper below zero, and close it otherwise. LIBERO alone would hold it at zero."""
    chunk[..., -1] = np.sign(chunk[..., -1]) + (chunk[..., -1] == 0)
    return chunk
