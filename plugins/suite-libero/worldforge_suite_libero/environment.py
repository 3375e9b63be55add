"""One episode of a LIBERO task, with Gymnasium's interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.spaces import Box
from libero.libero.envs.env_wrapper import ControlEnv
from robosuite.utils.transform_utils import quat2axisangle
from scipy.spatial.transform import Rotation

from worldforge_suite_libero.cameras import CAMERAS, Cameras, Renderer
from worldforge_suite_libero.layouts import Layouts
from worldforge_suite_libero.library import Task
from worldforge_suite_libero.protocol import Protocol

_IDLE_ACTION = [0.0] * 6 + [-1.0]


class TaskEnvironment(Env[Any, Any]):
    """Starts from the published state that `options` numbers, and ends at the first success.

    `simulator` is the robosuite environment, for a perturbation that changes the scene.
    """

    def __init__(self, task: Task, protocol: Protocol, renderer: Renderer) -> None:
        self._task, self._protocol = task, protocol
        policys_random_state = np.random.get_state()
        self._libero = ControlEnv(
            task.definition,
            use_camera_obs=False,
            has_offscreen_renderer=False,
            hard_reset=False,
            ignore_done=True,
        )
        np.random.set_state(policys_random_state)
        self.simulator = self._libero.env
        self._layouts = Layouts(self.simulator)
        self._cameras = Cameras(self.simulator, renderer)
        bounds = np.array([1 if protocol.control == "delta" else np.inf] * 6 + [1], np.float32)
        self.action_space = Box(-bounds, bounds)
        self.metadata = {"render_fps": self.simulator.control_freq}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """Start the episode, and wait for the objects to come to rest."""
        self._layouts.place(self._protocol.layout_seed, options["start"])
        sensors = self._libero.set_init_state(self._task.start_states()[options["start"]])
        for _ in range(self._protocol.idle_steps):
            sensors, *_ = self._libero.step(_IDLE_ACTION)
        self._controller.use_delta = self._protocol.control == "delta"
        return self._states(sensors), {}

    def step(self, action: Any) -> Any:
        """Take one action."""
        sensors, reward, success, _ = self._libero.step(np.asarray(action, float))
        return self._states(sensors), reward, bool(success), False, {"success": bool(success)}

    def with_frames(self, states: Mapping[str, Any]) -> dict[str, Any]:
        """Return the observation with the cameras' frames in place of the objects' poses."""
        frames = {key: self._cameras.frame(key) for key in CAMERAS}
        return frames | {key: value for key, value in states.items() if key != "objects"}

    def render(self) -> Any:
        """Return the main camera's frame, for a video."""
        return self._cameras.frame("agentview")

    def close(self) -> None:
        """Free the simulator."""
        self._libero.close()

    @property
    def _controller(self) -> Any:
        return self.simulator.robots[0].controller

    def _states(self, sensors: Mapping[str, Any]) -> dict[str, Any]:
        hand = sensors["robot0_eef_pos"], quat2axisangle(sensors["robot0_eef_quat"])
        rotation = Rotation.from_matrix(self._controller.ee_ori_mat).as_rotvec()
        return {
            "state": np.concatenate([*hand, sensors["robot0_gripper_qpos"]]),
            "objects": sensors["object-state"],
            # The prefix makes `--perturb blank=state` hide this copy of the hand's pose too.
            "state.libero_controller_pose": np.concatenate([self._controller.ee_pos, rotation]),
        }
