"""The provider: its options, and what a run records about the agent. It imports torch on use."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from worldforge_host import (
    BaseProvider,
    BenchmarkInputs,
    JSONDict,
    ProviderCapabilities,
    ProviderProfileSpec,
    WorldForgeError,
)


class SB3Provider(BaseProvider):
    """Runs a Stable-Baselines3 agent. `checkpoint` is the path of its zip, or a live model.

    `vecnormalize` is the path of the statistics, or "none". By default they are found.
    """

    required_packages: ClassVar = {"stable_baselines3": "stable-baselines3", "torch": "torch"}
    configuration_hint = "--policy FILE.zip, or --option sb3.checkpoint=FILE.zip"
    owns_its_modules = True  # The network is a copy, and is in eval mode.

    def __init__(
        self,
        *,
        checkpoint: Any = None,
        vecnormalize: str | None = None,
        frame_stack: int | None = None,
        deterministic: bool = True,
        device: str | None = None,
        ignore_wrappers: bool = False,
    ) -> None:
        is_file = isinstance(checkpoint, str | os.PathLike)
        profile = ProviderProfileSpec(
            description="A Stable-Baselines3 agent, with its statistics and its frame stack.",
            package="worldforge-provider-sb3",
            deterministic=True,
            is_local=True,
            supported_modalities=("state", "image"),
            default_model=Path(checkpoint).name if is_file else None,
        )
        super().__init__("sb3", capabilities=ProviderCapabilities(policy=True), profile=profile)
        self._is_configured = checkpoint is not None
        if not self._is_configured:
            return
        if frame_stack is not None and frame_stack < 1:
            raise WorldForgeError(f"frame_stack must be 1 or more, not {frame_stack}")
        # Only the loaded agent shows whether it has memory, and the host looks for `reset` at once.
        from worldforge_provider_sb3.setup import Setup

        self._setup: Setup = Setup(checkpoint, vecnormalize, frame_stack, device, ignore_wrappers)
        self._actor = self._setup.actor
        if self._setup.has_memory:
            self.reset = self._actor.reset
        if not deterministic:  # The host sends and logs seeds only for methods that name them.
            vars(self).update(act=self._sample, act_batch=self._sample_batch)

    def configured(self) -> bool:
        """Tell whether a checkpoint is given."""
        return self._is_configured

    def runtime_manifest(self) -> JSONDict:
        """Return what decides the actions, the device, and the versions of the libraries."""
        return super().runtime_manifest() | self._setup.manifest()

    def benchmark_inputs(self) -> BenchmarkInputs:
        """Return an observation of the agent's shapes."""
        return BenchmarkInputs(policy_info={"observation": self._setup.inputs.example()})

    def act(self, observation: Any, *, action_space: JSONDict | None = None) -> Any:
        """Return the action for one observation."""
        return self._actor.best(_as_batch(observation), action_space)[0]

    def act_batch(self, observations: Any, *, action_space: JSONDict | None = None) -> Any:
        """Return an action for each row."""
        return self._actor.best(observations, action_space)

    def _sample(
        self, observation: Any, *, action_space: JSONDict | None = None, seed: int | None = None
    ) -> Any:
        seeds = None if seed is None else [seed]
        return self._actor.sampled(_as_batch(observation), action_space, seeds)[0]

    def _sample_batch(
        self,
        observations: Any,
        *,
        action_space: JSONDict | None = None,
        seed: Sequence[int] | None = None,
    ) -> Any:
        return self._actor.sampled(observations, action_space, seed)


def _as_batch(observation: Any) -> Any:
    if isinstance(observation, Mapping):
        return {key: [part] for key, part in observation.items()}
    return [observation]
