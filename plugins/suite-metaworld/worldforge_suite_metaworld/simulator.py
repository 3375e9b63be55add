"""One Meta-World task, with Gymnasium's interface and the makers' rules of evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class TaskEnvironment:
    """Starts at the goal that `options` numbers, and ends at the first success."""

    def __init__(self, kind: Any, goals: Sequence[Any], camera: str, frame_size: int) -> None:
        self._simulator = kind(
            render_mode="rgb_array", camera_name=camera, width=frame_size, height=frame_size
        )
        self._goals = goals
        self._is_upside_down = camera.startswith("corner")
        self._frame: NDArray[np.uint8] | None = None
        self.action_space, self.metadata = self._simulator.action_space, self._simulator.metadata

    def reset(self, *, seed: int, options: Mapping[str, int]) -> Any:
        """Start an episode. Meta-World ignores seeds: a goal fixes the whole start."""
        self._frame = None
        self._simulator.set_task(self._goals[options["goal"]])
        return self._simulator.reset()

    def step(self, action: Any) -> Any:
        """Take one action."""
        self._frame = None
        state, reward, _, truncated, info = self._simulator.step(action)
        return state, reward, bool(info["success"]), truncated, info

    def render(self) -> NDArray[np.uint8]:
        """Return what the camera sees, upright. A step is drawn once, as that is slow."""
        if self._frame is None:
            frame = self._simulator.render()
            self._frame = np.ascontiguousarray(frame[::-1, ::-1] if self._is_upside_down else frame)
        return self._frame

    def close(self) -> None:
        """Free the renderer."""
        # Left to the garbage collector, this would delete the buffers of the next task's renderer.
        if (viewer := self._simulator.mujoco_renderer.viewer) is not None:
            viewer.make_context_current()
            viewer.con.free()
        self._simulator.close()
