"""Puts an agent together with the statistics and the frame stack that it was trained with."""

import hashlib
import inspect
import os
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

import torch
from worldforge_host import JSONDict, WorldForgeError
from worldforge_provider_sb3.actors import Actor
from worldforge_provider_sb3.agents import Agent, copy_of, load
from worldforge_provider_sb3.inputs import Inputs
from worldforge_provider_sb3.neighbours import Neighbours
from worldforge_provider_sb3.statistics import Statistics


class Setup:
    """An agent that is ready to act. An option overrides what the model or its files say."""

    def __init__(
        self,
        checkpoint: Any,
        vecnormalize: str | None,
        frame_stack: int | None,
        device: str | None,
        ignore_wrappers: bool,
    ) -> None:
        agent, neighbours = _agent_of(checkpoint)
        _refuse_unsupported(
            agent, [] if ignore_wrappers else (neighbours or agent).unknown_wrappers
        )
        self._policy = agent.policy.to(device) if device else agent.policy
        if vecnormalize is None:
            statistics = agent.statistics or self._found_statistics(agent, neighbours)
        else:
            is_off = vecnormalize == "none"
            statistics = None if is_off else Statistics.read(Path(vecnormalize).expanduser())
        if statistics and statistics.count < 1 <= agent.timesteps:
            raise WorldForgeError(
                f"{agent.name} is trained, but its VecNormalize has seen no observation. "
                "Use `VecNormalize.load`, or set the option vecnormalize to the saved statistics"
            )
        self._scales = statistics.scales if statistics else {}
        self._frames = frame_stack or (neighbours or agent).frame_stack or 1
        self.has_memory = self._frames > 1 or hasattr(self._policy, "lstm_actor")
        self.inputs = Inputs(self._policy.observation_space, self._scales, self._frames)
        self.actor = Actor(agent, self.inputs)

    def _found_statistics(self, agent: Agent, neighbours: Neighbours | None) -> Statistics | None:
        is_needed = neighbours.is_normalised() if neighbours else None
        if is_needed is None:
            is_needed = agent.trace.had_vecnormalize()
        if is_needed is False:
            return None
        if neighbours and (file := neighbours.statistics_file(agent.trace)):
            return Statistics.read(file)
        others = neighbours.other_statistics() if neighbours else []
        if not (is_needed or others):
            return None
        beside = f" Nothing shows that {others[0]} belongs to it." if others else ""
        raise WorldForgeError(
            f"{agent.name} {'was' if is_needed else 'may have been'} trained with VecNormalize, "
            f"and its statistics were not found.{beside} Set the option vecnormalize to their "
            "file, or to `none` if observations were not normalised"
        )

    def manifest(self) -> JSONDict:
        """Say what decides the actions. Only the digest tells two live models apart."""
        digest = hashlib.sha256()
        for tensor in self._policy.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
        for scale in self._scales.values():
            digest.update(scale.mean.tobytes() + scale.deviation.tobytes())
        return {
            "policy_class": type(self._policy).__name__,
            "parameters_digest": f"sha256:{digest.hexdigest()}",
            "normalises_observations": bool(self._scales),
            "frame_stack": self._frames,
            "device": str(self._policy.device),
            "threads": torch.get_num_threads(),
        }


def _agent_of(checkpoint: Any) -> tuple[Agent, Neighbours | None]:
    if isinstance(checkpoint, Agent):
        return checkpoint, None
    if isinstance(checkpoint, BaseAlgorithm):
        return copy_of(checkpoint), None
    if not isinstance(checkpoint, str | os.PathLike):
        raise WorldForgeError(f"checkpoint must be a path or a model, not {type(checkpoint)}")
    file = Path(checkpoint).expanduser()
    if not file.is_file() and (zipped := Path(f"{file}.zip")).is_file():  # As in `PPO.load`.
        file = zipped
    return load(file), Neighbours(file)


def _refuse_unsupported(agent: Agent, wrappers: list[str]) -> None:
    if "action_masks" in inspect.signature(agent.policy.predict).parameters:
        raise WorldForgeError(f"{agent.name} needs action masks, which a provider does not get")
    if agent.has_own_predict:
        raise WorldForgeError(
            f"{agent.name} has a predict of its own, and only its network would be run. "
            "Give a function that calls that method as the policy"
        )
    if wrappers:
        raise WorldForgeError(
            f"{agent.name} trains in {', '.join(wrappers)}, which cannot be applied here. "
            "If that changes no observations or actions, or your environment does the same, "
            "set the option ignore_wrappers=true"
        )
