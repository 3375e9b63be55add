"""Providers that know nothing, to mark the bottom of a suite's scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from worldforge_host import ProviderError


class RandomPolicy:
    """Draws each action from the action space. Equal seeds give equal actions."""

    def act(
        self, observation: object, *, action_space: Mapping[str, Any] | None, seed: int | None
    ) -> Any:
        """Return a random action, whatever the observation."""
        if action_space is None:
            raise ProviderError("random needs an action space: give it an environment, with --env")
        return random_action(action_space, np.random.default_rng(seed or 0))

    def act_batch(
        self,
        observations: object,
        *,
        action_space: Mapping[str, Any] | None,
        seed: list[int | None],
    ) -> list[Any]:
        """Return for each row what `act` returns for its seed."""
        return [self.act(None, action_space=action_space, seed=one) for one in seed]


class CopyModel:
    """Predicts that nothing changes, whatever the actions."""

    def rollout(self, observations: Any, actions: Any) -> Any:
        """Repeat the last observation, for each step of each action sequence."""
        if isinstance(observations, Mapping):
            return {key: self.rollout(part, actions) for key, part in observations.items()}
        return np.broadcast_to(observations[-1], (*actions.shape[:2], *observations.shape[1:]))


def random_action(space: Mapping[str, Any], generator: np.random.Generator) -> Any:
    """Draw from a space as `describe_space` gives it: evenly, wherever it is bounded."""
    match space:
        case {"type": "Dict", "spaces": parts}:
            return {key: random_action(part, generator) for key, part in parts.items()}
        case {"type": "Tuple", "spaces": parts}:
            return tuple(random_action(part, generator) for part in parts)
        case {"type": "Text", "min_length": shortest, "max_length": longest}:
            length = generator.integers(shortest, longest, endpoint=True)
            return "".join(generator.choice(list(space["characters"]), length))
        case {"type": "Discrete", "low": low, "high": high}:
            return int(generator.integers(low, high, endpoint=True))
        case {"dtype": dtype, "low": low, "high": high} if np.dtype(dtype).kind == "f":
            # An open side is null, which becomes NaN.
            return _floats(np.array(low, float), np.array(high, float), generator).astype(dtype)
        case {"dtype": dtype, "low": low, "high": high}:
            return generator.integers(low, high, space["shape"], dtype, endpoint=True)
    raise ProviderError(f"random cannot draw from a space of the type {space['type']}")


def _floats(low: Any, high: Any, generator: np.random.Generator) -> Any:
    share = generator.random(low.shape)
    drawn = low * (1 - share) + high * share
    if np.isnan(drawn).any():
        distance = generator.standard_exponential(low.shape)
        for fallback in (low + distance, high - distance, generator.standard_normal(low.shape)):
            drawn = np.where(np.isnan(drawn), fallback, drawn)
    return np.asarray(drawn)
