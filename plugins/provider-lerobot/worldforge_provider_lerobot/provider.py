"""The provider: its settings, one action for each `act`, and a chunk for each `select_actions`."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

from worldforge_host import (
    Action,
    ActionPolicyResult,
    BaseProvider,
    BenchmarkInputs,
    InputMapping,
    JSONDict,
    MappingOptions,
    ProviderCapabilities,
    ProviderError,
    ProviderProfileSpec,
    WorldForgeError,
)
from worldforge_provider_lerobot import files

if TYPE_CHECKING:
    from worldforge_provider_lerobot.inputs import Inputs
    from worldforge_provider_lerobot.policy import LoadedPolicy


class LeRobotProvider(BaseProvider):
    """Runs a LeRobot checkpoint, so that an episode's actions are those of LeRobot's `rollout`."""

    required_packages: ClassVar = {"lerobot": "lerobot", "torch": "torch"}
    configuration_hint = "LEROBOT_POLICY_PATH, or --option lerobot.checkpoint=FOLDER_OR_HUB_ID"
    queues_actions = True

    def __init__(
        self,
        *,
        checkpoint: str | None = None,
        revision: str | None = None,
        policy_type: str | None = None,
        device: str | None = None,
        cache_dir: Path | None = None,
        embodiment_tag: str | None = None,
        seed: int = 0,
        **mapping: Unpack[MappingOptions],
    ) -> None:
        self._source = checkpoint or _variable("LEROBOT_POLICY_PATH") or _variable("LEROBOT_POLICY")
        profile = ProviderProfileSpec(
            description="A LeRobot policy with its pre- and post-processors.",
            package="worldforge-provider-lerobot",
            deterministic=True,
            is_local=True,
            supported_modalities=("state", "image", "language"),
            default_model=self._source and Path(self._source).name,
        )
        super().__init__("lerobot", capabilities=ProviderCapabilities(policy=True), profile=profile)
        self._revision, self._seed = revision, seed
        self._policy_type = policy_type or _variable("LEROBOT_POLICY_TYPE")
        self._device = device or _variable("LEROBOT_DEVICE") or "cpu"
        self._cache_dir = cache_dir or _variable("LEROBOT_CACHE_DIR")
        self._tag = embodiment_tag or _variable("LEROBOT_EMBODIMENT_TAG")
        self._mapping_options, self._chunk_steps = mapping, InputMapping(**mapping).chunk_steps

    def configured(self) -> bool:
        """Tell whether a checkpoint is named."""
        return bool(self._source)

    @cached_property
    def _policy(self) -> "LoadedPolicy":
        if not self._source:
            raise WorldForgeError(f"lerobot needs {self.configuration_hint}")
        found = files.find(self._source, self._revision, self._cache_dir)
        from worldforge_provider_lerobot.policy import LoadedPolicy

        policy = LoadedPolicy(
            found, device=self._device, chunk_steps=self._chunk_steps, cache_dir=self._cache_dir
        )
        if self._policy_type not in (None, kind := policy.config.type):
            raise ProviderError(f"{found.name} is of the type {kind}, not {self._policy_type}")
        policy.reset(self._seed)
        return policy

    @cached_property
    def _inputs(self) -> "Inputs":
        features = self._policy.features
        from worldforge_provider_lerobot.inputs import Inputs

        return Inputs(features, self._mapping_options)

    def warmup(self) -> None:
        """Load the checkpoint, and run its network once."""
        self.select_actions(info=self._inputs.example())

    def runtime_manifest(self) -> JSONDict:
        """Return the digests of the files, the device, and the versions of the libraries."""
        manifest = super().runtime_manifest() | self._policy.manifest()
        return manifest | {"versions": manifest.get("versions", {}) | self._policy.versions()}

    def benchmark_inputs(self) -> BenchmarkInputs:
        """Return an observation of the checkpoint's shapes."""
        return BenchmarkInputs(policy_info=self._inputs.example())

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode: empty the policy's queues, and seed it as LeRobot's `set_seed` does."""
        self._policy.reset(self._seed if seed is None else int(seed))

    def act(
        self, observation: Any, *, instruction: str | None = None, chunk_steps: int | None = None
    ) -> Any:
        """Return the episode's next action, in real units: one step of `select_action`."""
        return self._policy.step(self._inputs.of_step(observation, instruction), chunk_steps)[0]

    def act_batch(
        self,
        observations: Any,
        *,
        instruction: Sequence[str | None] | None = None,
        chunk_steps: int | None = None,
    ) -> Any:
        """Return the next action of each row, as a step of LeRobot's batched `rollout` does."""
        return self._policy.step(self._inputs.of_rows(observations, instruction), chunk_steps)

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        """Run the network on `info` alone, and return its whole chunk. This ends any episode."""
        horizon, seed = info.get("action_horizon"), info.get("seed", self._seed)
        if not _is_whole(seed) or (horizon is not None and (not _is_whole(horizon) or horizon < 1)):
            raise WorldForgeError("seed must be an integer, and action_horizon one of 1 or more")
        chunk = self._policy.chunk(self._inputs.of_info(info), int(seed))
        steps = chunk[: self._chunk_steps][:horizon]
        return ActionPolicyResult(
            self.name,
            [Action.control(step.tolist()) for step in steps],
            action_horizon=len(steps),
            embodiment_tag=self._tag or info.get("embodiment_tag"),
        )


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
