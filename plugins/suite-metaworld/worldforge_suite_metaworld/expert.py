"""`metaworld-expert`: the makers' scripted policy for each task."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from worldforge_host import ProviderError, WorldForgeError, checked_array


class Expert:
    """Solves the task that the instruction names, from the state.

    `noise` is the standard deviation of Gaussian noise on each action, for a worse policy.
    """

    def __init__(self, noise: float = 0.0) -> None:
        if noise < 0:
            raise WorldForgeError("noise must be 0 or more")
        self._noise = noise
        # The experts overshoot by design, and warn of it.
        warnings.filterwarnings("ignore", r"Constant\(s\) may be too high", module="metaworld")

    def act(self, observation: Any, *, instruction: str | None, seed: int | None) -> Any:
        """Return the next action, within the bounds."""
        from metaworld.policies import ENV_POLICY_MAP

        if instruction not in ENV_POLICY_MAP:
            raise ProviderError(
                f"the instruction must name a Meta-World task, like reach-v3, not {instruction!r}"
            )
        if isinstance(observation, Mapping):
            if "state" not in observation:
                raise ProviderError("the expert needs the option observation=state or both")
            observation = observation["state"]
        # A copy, as the experts for doors change their input.
        state = checked_array(observation, "the state", (39,), dtype="float64")
        action = ENV_POLICY_MAP[instruction]().get_action(state)
        if self._noise:
            action = action + np.random.default_rng(seed or 0).normal(0, self._noise, 4)
        return np.clip(action, -1, 1).astype(np.float32)

    def act_batch(
        self, observations: Any, *, instruction: list[str | None], seed: list[int | None]
    ) -> list[Any]:
        """Return for each row what `act` returns for it."""
        states = observations
        if isinstance(observations, Mapping):
            states = observations.get("state", [{}] * len(seed))
        rows = zip(states, instruction, seed, strict=True)
        return [self.act(state, instruction=task, seed=own) for state, task, own in rows]
