"""gym-pusht, and what it takes to put it into a state that was observed."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ARENA = 512.0
BOUNDS = [[0.0, 0.0], [ARENA, ARENA]]
GOAL_POSE = np.array([256.0, 256.0, math.pi / 4])
SUCCESS_COVERAGE = 0.95

_CENTRE_OF_GRAVITY = np.array([0.0, 45.0])


def make_environment(obs_type: str, frame_size: int = 96) -> Any:
    # Importing these takes most of a second, which listing plugins should not pay.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from gym_pusht.envs import PushTEnv

    return PushTEnv(obs_type=obs_type, observation_width=frame_size, observation_height=frame_size)


def camera_frame(environment: Any) -> NDArray[np.uint8]:
    """Draw the present state as a pixel observation. `render` would mark the last target in it."""
    obs_type, environment.obs_type = environment.obs_type, "pixels"
    try:
        return np.asarray(environment.get_obs())
    finally:
        environment.obs_type = obs_type


def rotation(angle: float) -> Floats:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def centre_of(pose: Floats) -> Floats:
    return np.asarray(pose[:2] + rotation(pose[2]) @ _CENTRE_OF_GRAVITY)


class Simulator:
    """A block's pose is its x, y and angle, as the environment observes them."""

    def __init__(self, frame_size: int = 96) -> None:
        self.environment = make_environment("environment_state_agent_pos", frame_size)
        # The block's corners in its own frame.
        self.corners = (
            self.restore(np.array([400.0, 400.0]), np.array([100.0, 100.0, 0.0]))[1] - 100
        )

    def restore(self, pusher: Floats, pose: Floats) -> tuple[Floats, Floats]:
        """Start anew, at rest, and return the pusher's position and the block's keypoints."""
        # A reset turns the block about its centre of gravity, which moves its position.
        start = [*pusher, *(centre_of(pose) - _CENTRE_OF_GRAVITY), pose[2]]
        return _parts(self.environment.reset(options={"reset_to_state": start})[0])

    def outcome(self, pusher: Floats, pose: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return the pusher's position and the block's keypoints after a sequence of targets."""
        end = self.restore(pusher, pose)
        for target in targets:
            end = _parts(self.environment.step(target)[0])
        return end

    def frame(self, pusher: Floats, pose: Floats) -> NDArray[np.uint8]:
        self.restore(pusher, pose)
        return camera_frame(self.environment)

    def keypoints(self, pose: Floats) -> Floats:
        return np.asarray(pose[:2] + self.corners @ rotation(pose[2]).T)

    def pose(self, keypoints: Floats) -> Floats:
        seen, own = keypoints[1] - keypoints[0], self.corners[1] - self.corners[0]
        angle = math.atan2(seen[1], seen[0]) - math.atan2(own[1], own[0])
        return np.array([*(keypoints[0] - rotation(angle) @ self.corners[0]), angle])


def distance(keypoints: Floats, goal: Floats) -> float:
    """The mean distance in pixels between corresponding points."""
    return float(np.linalg.norm(keypoints - goal, axis=-1).mean())


def _parts(observation: Any) -> tuple[Floats, Floats]:
    return observation["agent_pos"], observation["environment_state"].reshape(8, 2)
