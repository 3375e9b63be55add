"""stable-worldmodel's environments as LeWM sees them, for `--env` and `mpc.goal`.

They observe a state. The library's `World` adds the rendered frame, and so does this.
"""

import warnings
from typing import Any

import gymnasium
import numpy as np

from worldforge_host import WorldForgeError


def from_pixels(id: str = "swm/PushT-v1", max_episode_steps: int = 100, **options: Any) -> Any:
    """Make an environment whose observation is its frame, `pixels`, and any `goal` frame."""
    warnings.filterwarnings("ignore", "ale-py not found")  # It is about games, on import.
    options["render_mode"] = "rgb_array"
    made = gymnasium.make(
        f"stable_worldmodel:{id}", max_episode_steps, disable_env_checker=True, **options
    )
    try:
        return _Frames(made)
    except AttributeError as error:
        if error.name != "on_collision":
            raise
        raise WorldForgeError(
            f"{id} needs pymunk 7, and gym-pusht needs pymunk 6, so give each an installation of "
            "its own"
        ) from error


def goal(observation: dict[str, Any]) -> dict[str, Any]:
    """Return the observation that an episode of `from_pixels` should come to."""
    return observation | {"pixels": observation["goal"]}


class _Frames(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, environment: gymnasium.Env[Any, Any]) -> None:
        super().__init__(environment)
        first, _ = self.reset(seed=0)
        self.observation_space = gymnasium.spaces.Dict(
            {key: gymnasium.spaces.Box(0, 255, part.shape, np.uint8) for key, part in first.items()}
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        _, info = self.env.reset(seed=seed, options=options)
        self._goal = {"goal": np.array(info["goal"])} if "goal" in info else {}
        return self._observation(), info

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, info = self.env.step(action)
        # The library counts an episode that terminates as a success.
        return self._observation(), reward, terminated, truncated, info | {"success": terminated}

    def _observation(self) -> dict[str, Any]:
        return {"pixels": np.array(self.env.render()), **self._goal}
