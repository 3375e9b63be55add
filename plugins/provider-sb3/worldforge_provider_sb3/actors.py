"""Runs an agent's network on batches, and keeps its memory from one step to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.distributions import DiagGaussianDistribution
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.utils import obs_as_tensor

import torch
from worldforge_host import JSONDict, WorldForgeError, describe_space
from worldforge_provider_sb3.agents import Agent
from worldforge_provider_sb3.inputs import Inputs

# A subclass may compute its action in another way.
_PLAIN = (ActorCriticPolicy, ActorCriticCnnPolicy, MultiInputActorCriticPolicy)


class Actor:
    """Gives what the policy's own `predict` gives. Each row keeps its place until `reset`."""

    def __init__(self, agent: Agent, inputs: Inputs) -> None:
        self._policy, self._exploration_rate = agent.policy, agent.exploration_rate
        self._inputs = inputs
        self._action_space = describe_space(self._policy.action_space)
        self._policy.set_training_mode(False)
        # `predict` would walk through all layers to set the mode again on every call.
        self._policy.set_training_mode = bool
        self._device, kind = self._policy.device, type(getattr(self._policy, "action_dist", None))
        self._is_gaussian = type(self._policy) in _PLAIN and kind is DiagGaussianDistribution
        self.reset()

    def reset(self) -> None:
        """Begin new episodes."""
        self._inputs.reset()
        self._state: Any = None
        self._states_of_rows: dict[int, Any] = {}

    def best(self, observations: Any, action_space: JSONDict | None) -> NDArray[Any]:
        """Return the deterministic action of each row."""
        self._check(action_space)
        inputs = self._inputs(observations)
        if self._is_gaussian:
            return self._means(inputs)
        actions, self._state = self._policy.predict(inputs, self._state, deterministic=True)
        return np.asarray(actions)

    def sampled(
        self, observations: Any, action_space: JSONDict | None, seeds: Sequence[int] | None
    ) -> NDArray[Any]:
        """Sample row by row, so that an action depends on its own seed and not on the batch."""
        self._check(action_space)
        inputs, device = self._inputs(observations), self._policy.device
        if isinstance(inputs, dict):
            rows = [
                dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)
            ]
        else:
            rows = list(inputs)
        seeds = seeds or torch.randint(2**32, (len(rows),)).tolist()
        on_cpu = device.type == "cpu"  # There, `torch.manual_seed` would seed every GPU, slowly.
        reseed = torch.default_generator.manual_seed if on_cpu else torch.manual_seed
        actions = []
        with torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
            for index, (row, seed) in enumerate(zip(rows, seeds, strict=True)):
                reseed(seed)
                actions.append(self._sample(index, row))
        return np.stack(actions)

    def _means(self, inputs: Any) -> NDArray[Any]:
        """`predict` would build and validate a distribution, which takes as long as the network."""
        policy, space = self._policy, self._policy.action_space
        with torch.no_grad():
            tensors = obs_as_tensor(inputs, self._device)
            features = BasePolicy.extract_features(policy, tensors, policy.pi_features_extractor)
            means = policy.action_net(policy.mlp_extractor.forward_actor(features)).cpu().numpy()
        clipped: NDArray[Any] = means.reshape(-1, *space.shape).clip(space.low, space.high)
        return clipped

    def _sample(self, index: int, row: Any) -> Any:
        policy = self._policy
        # DQN's sampling is in the algorithm, and not in its policy.
        if self._exploration_rate and torch.rand(()) < self._exploration_rate:
            return np.int64(torch.randint(int(policy.action_space.n), ()))
        if getattr(actor := getattr(policy, "actor", policy), "use_sde", False):
            actor.reset_noise()
        action, self._states_of_rows[index] = policy.predict(
            row, self._states_of_rows.get(index), deterministic=False
        )
        return action

    def _check(self, action_space: JSONDict | None) -> None:
        """Actions for other bounds would be played without an error, and give a wrong return."""
        if action_space is None or action_space == self._action_space:
            return
        if not _is_compatible(action_space, self._action_space):
            raise WorldForgeError(
                f"the policy was trained on the actions {self._policy.action_space}, and the "
                f"environment's are {action_space}. Give it the wrappers that it had in training"
            )


def _is_compatible(given: JSONDict, trained: JSONDict) -> bool:
    if given["type"] != "Box":
        return given | {"dtype": None} == trained | {"dtype": None}
    bounds = np.array([given["low"], given["high"]], float)
    # A data set's actions have no bounds, or those of a whole integer type.
    if not (np.abs(bounds) < 2**31 - 1).any():
        return True
    is_alike = trained["type"] == "Box" and trained["shape"] == given["shape"]
    return is_alike and np.allclose(bounds, np.array([trained["low"], trained["high"]], float))
