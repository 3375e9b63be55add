"""The provider: its settings, and its two operations."""

import os
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from worldforge_host import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    BaseProvider,
    BenchmarkInputs,
    JSONDict,
    ProviderCapabilities,
    ProviderProfileSpec,
    WorldForgeError,
)
from worldforge_provider_leworldmodel.settings import MoveScale, Search, Source

if TYPE_CHECKING:
    from worldforge_provider_leworldmodel.loading import Loaded
    from worldforge_provider_leworldmodel.views import ModelView, TaskView
    from worldforge_provider_leworldmodel.world_model import WorldModel


class LeWorldModelProvider(BaseProvider):
    # stable-worldmodel imports all of these, and declares only some.
    required_packages: ClassVar = {
        "stable_worldmodel": "stable-worldmodel",
        "torch": "torch",
        "transformers": "transformers",
        "hydra": "hydra-core",
        "imageio": "imageio",
        "cv2": "opencv-python-headless",
    }
    configuration_hint = "LEWORLDMODEL_POLICY, or --option leworldmodel.checkpoint=FOLDER_OR_HUB_ID"

    def __init__(
        self,
        *,
        checkpoint: str | None = None,
        revision: str | None = None,
        cache_dir: Path | None = None,
        trust_checkpoint: bool = False,
        device: str | None = None,
        samples: int = 128,
        rounds: int = 5,
        horizon: int = 5,
        seed: int = 0,
        move_unit: float = 100.0,
        move_mean: list[float] | None = None,
        move_std: list[float] | None = None,
    ) -> None:
        name = checkpoint or _variable("LEWORLDMODEL_POLICY", "LEWM_POLICY")
        profile = ProviderProfileSpec(
            description="Latent costs of action sequences from LeWorldModel, and plans over them.",
            package="worldforge-provider-leworldmodel",
            deterministic=True,
            is_local=True,
            supported_modalities=("image", "actions"),
            default_model=Path(name).name or None,
        )
        capabilities = ProviderCapabilities(score=True, policy=True)
        super().__init__("leworldmodel", capabilities=capabilities, profile=profile)
        cache = cache_dir or _variable("LEWORLDMODEL_CACHE_DIR", "STABLEWM_HOME")
        self._source = Source(
            name, revision, Path(cache).expanduser() if cache else None, trust_checkpoint
        )
        self._device = device or _variable("LEWORLDMODEL_DEVICE") or "cpu"
        self._search, self._seed = Search(samples, rounds, horizon), seed
        self._scale = MoveScale(move_unit, move_mean or [0.0], move_std or [1.0])
        if samples < 2 or min(rounds, horizon, move_unit, *self._scale.std) <= 0:
            raise WorldForgeError(
                "samples must be 2 or more, and rounds, horizon, move_unit and move_std above 0"
            )

    def configured(self) -> bool:
        return bool(self._source.name)

    @cached_property
    def _loaded(self) -> "Loaded":
        if not self.configured():
            raise WorldForgeError(f"leworldmodel needs {self.configuration_hint}")
        from worldforge_provider_leworldmodel.loading import load

        return load(self._source, self._device)

    @cached_property
    def _model(self) -> "WorldModel":
        network = self._loaded.network
        from worldforge_provider_leworldmodel.world_model import WorldModel

        return WorldModel(network, self._device)

    def warmup(self) -> None:
        inputs = self.benchmark_inputs()
        self.score_actions(info=inputs.score_info, action_candidates=inputs.score_action_candidates)

    def runtime_manifest(self) -> JSONDict:
        return super().runtime_manifest() | self._loaded.manifest

    def benchmark_inputs(self) -> BenchmarkInputs:
        from worldforge_provider_leworldmodel.views import example_inputs

        return example_inputs(self._model)

    def score_actions(
        self, *, info: Mapping[str, Any], action_candidates: Any
    ) -> ActionScoreResult:
        view = self._view(info)
        costs = self._model.costs(view.situation, view.candidates(action_candidates))
        return ActionScoreResult(self.name, costs, costs.index(min(costs)), lower_is_better=True)

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        view, seed = self._view(info), info.get("seed", self._seed)
        if not isinstance(seed, Integral) or isinstance(seed, bool):
            raise WorldForgeError("seed must be an integer")
        plan, cost = self._model.plan(
            view.situation, view.past_actions(), view.bounded, self._search, int(seed)
        )
        actions = [Action.control(step) for step in view.controls(plan)]
        return ActionPolicyResult(
            self.name, actions, action_horizon=len(actions), metadata={"cost": cost}
        )

    def _view(self, info: Mapping[str, Any]) -> "ModelView | TaskView":
        from worldforge_provider_leworldmodel.views import view_of

        return view_of(info, self._model, self._scale)


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
