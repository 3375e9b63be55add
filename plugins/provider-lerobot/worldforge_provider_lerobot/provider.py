"""The provider: its settings, and one whole chunk of actions for each call."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from worldforge_host import (
    Action,
    ActionPolicyResult,
    BaseProvider,
    BenchmarkInputs,
    JSONDict,
    ProviderCapabilities,
    ProviderError,
    ProviderProfileSpec,
    WorldForgeError,
)
from worldforge_provider_lerobot import files

if TYPE_CHECKING:
    from worldforge_provider_lerobot.policy import LoadedPolicy


class LeRobotProvider(BaseProvider):
    required_packages: ClassVar = {"lerobot": "lerobot", "torch": "torch"}
    configuration_hint = "LEROBOT_POLICY_PATH, or --option lerobot.checkpoint=FOLDER_OR_HUB_ID"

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

    def configured(self) -> bool:
        return bool(self._source)

    @cached_property
    def _policy(self) -> "LoadedPolicy":
        if not self._source:
            raise WorldForgeError(f"lerobot needs {self.configuration_hint}")
        found = files.find(self._source, self._revision, self._cache_dir)
        from worldforge_provider_lerobot.policy import LoadedPolicy

        policy = LoadedPolicy(found, self._device)
        if self._policy_type not in (None, policy.kind):
            raise ProviderError(
                f"{found.name} is of the type {policy.kind}, not {self._policy_type}"
            )
        return policy

    def warmup(self) -> None:
        self.select_actions(info=self._policy.inputs.example())

    def runtime_manifest(self) -> JSONDict:
        manifest = super().runtime_manifest() | self._policy.manifest()
        for name in ("diffusers", "torchvision"):  # Some policies' samplers and backbones.
            with suppress(PackageNotFoundError):
                manifest.setdefault("versions", {})[name] = version(name)
        return manifest

    def benchmark_inputs(self) -> BenchmarkInputs:
        return BenchmarkInputs(policy_info=self._policy.inputs.example())

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        horizon, seed = info.get("action_horizon"), info.get("seed", self._seed)
        if not _is_whole(seed) or (horizon is not None and (not _is_whole(horizon) or horizon < 1)):
            raise WorldForgeError("seed must be an integer, and action_horizon one of 1 or more")
        steps = self._policy.chunk(self._policy.inputs.read(info), int(seed))[:horizon]
        return ActionPolicyResult(
            self.name,
            [Action.control(step) for step in steps],
            action_horizon=len(steps),
            embodiment_tag=self._tag or info.get("embodiment_tag"),
        )


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
