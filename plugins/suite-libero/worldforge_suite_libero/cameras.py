"""LIBERO's two cameras, drawn only on demand, with the pixels that robosuite would give."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from robosuite.utils import binding_utils
from robosuite.utils.observables import Observable, sensor

# MuJoCo's name of each camera, by its key in the observation.
CAMERAS = {"agentview": "agentview", "wrist": "robot0_eye_in_hand"}

_MOST_GEOMS = 1000
_COLLISION_GROUP = 0


class Renderer:
    """Holds a task's meshes and textures, which take seconds to load, for all of its episodes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._opengl: Any = None
        self._context: Any = None

    def draw(self, model: Any, scene: Any) -> NDArray[np.uint8]:
        """Return the frame turned by 180 degrees, as in the usual training data."""
        if self._context is None:
            self._open(model)
        self._opengl.make_current()
        viewport = mujoco.MjrRect(0, 0, self._size, self._size)
        frame = np.empty((self._size, self._size, 3), np.uint8)
        mujoco.mjr_render(viewport, scene, self._context)
        mujoco.mjr_readPixels(frame, None, viewport, self._context)
        return np.ascontiguousarray(frame[::-1, ::-1])

    def close(self) -> None:
        """Free the buffers, in their own OpenGL context and not in another renderer's."""
        if self._context is not None:
            self._opengl.make_current()
            self._context.free()
            self._opengl.free()
        self._opengl = self._context = None

    def _open(self, model: Any) -> None:
        buffer = model.vis.global_
        buffer.offwidth = max(buffer.offwidth, self._size)
        buffer.offheight = max(buffer.offheight, self._size)
        self._opengl = binding_utils.GLContext(buffer.offwidth, buffer.offheight, device_id=-1)
        self._opengl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)


class Cameras:
    """Keeps what each camera saw in the last step, as a scene that can be drawn later.

    robosuite reads its sensors inside a step, before the last substep of physics. So a frame that
    is drawn from the state after the step would differ from LIBERO's.
    """

    def __init__(self, simulator: Any, renderer: Renderer) -> None:
        self._simulator, self._renderer = simulator, renderer
        self._options = mujoco.MjvOption()
        self._options.geomgroup[_COLLISION_GROUP] = 0
        model = simulator.sim.model._model
        self._scenes = {key: mujoco.MjvScene(model, _MOST_GEOMS) for key in CAMERAS}
        self._frames: dict[str, NDArray[np.uint8]] = {}
        shutter = sensor(modality="image")(lambda _: self._capture())
        rate = simulator.control_freq
        simulator.add_observable(Observable("scenes", shutter, sampling_rate=rate, active=False))

    def frame(self, key: str) -> NDArray[np.uint8]:
        """Return one camera's frame. It is drawn at most once in a step."""
        if key not in self._frames:
            model = self._simulator.sim.model._model
            self._frames[key] = self._renderer.draw(model, self._scenes[key])
        return self._frames[key]

    def _capture(self) -> int:
        model, data = self._simulator.sim.model._model, self._simulator.sim.data._data
        camera, everything = mujoco.MjvCamera(), mujoco.mjtCatBit.mjCAT_ALL
        camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        for key, scene in self._scenes.items():
            camera.fixedcamid = model.camera(CAMERAS[key]).id
            mujoco.mjv_updateScene(model, data, self._options, None, camera, everything, scene)
        self._frames.clear()
        return 0  # A sensor must give a number.
