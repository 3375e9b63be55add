"""The provider: its settings, and its operations."""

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
from worldforge_provider_leworldmodel.settings import (
    Controller,
    Conventions,
    Search,
    Source,
    Statistics,
)

if TYPE_CHECKING:
    from worldforge_provider_leworldmodel.loading import Loaded
    from worldforge_provider_leworldmodel.views import View
    from worldforge_provider_leworldmodel.world_model import WorldModel

_SAMPLES_FOR_AN_ELITE = 8


class LeWorldModelProvider(BaseProvider):
    """LeWorldModel as a cost, as a planner over that cost, and as a world model of latents."""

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
        elites: int | None = None,
        controller: Controller = "auto",
        stride: int = 5,
        context: int = 1,
        image_key: str | None = None,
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
        capabilities = ProviderCapabilities(score=True, policy=True, rollout=True)
        super().__init__("leworldmodel", capabilities=capabilities, profile=profile)
        cache = cache_dir or _variable("LEWORLDMODEL_CACHE_DIR", "STABLEWM_HOME")
        self._source = Source(
            name, revision, Path(cache).expanduser() if cache else None, trust_checkpoint
        )
        self._device = device or _variable("LEWORLDMODEL_DEVICE") or "cpu"
        if elites is None:
            elites = max(2, samples // _SAMPLES_FOR_AN_ELITE)
        self._search, self._seed = Search(samples, elites, rounds, horizon), seed
        if bool(move_mean) != bool(move_std):
            raise WorldForgeError("give both move_mean and move_std, or neither")
        statistics = Statistics(move_mean, move_std) if move_mean and move_std else None
        self._conventions = Conventions(statistics, move_unit, controller, stride, image_key)
        self.stride, self.context = stride, context
        if min(rounds, horizon, stride, context, move_unit, *move_std or ()) <= 0:
            raise WorldForgeError(
                "rounds, horizon, stride, context, move_unit and move_std must be above 0"
            )
        if not 2 <= elites <= samples:
            raise WorldForgeError("samples must be 2 or more, and elites from 2 to samples")
        if samples > 100_000 or max(rounds, horizon, stride, context) > 1000:
            raise WorldForgeError(
                "samples must be 100,000 at most, and rounds, horizon, stride and context 1,000"
            )

    def configured(self) -> bool:
        """Tell whether a checkpoint is named."""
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
        """Load the model, and run it once."""
        inputs = self.benchmark_inputs()
        self.score_actions(info=inputs.score_info, action_candidates=inputs.score_action_candidates)

    def runtime_manifest(self) -> JSONDict:
        """Return the libraries' versions, the checkpoint's digests and the device."""
        return super().runtime_manifest() | self._loaded.manifest

    def benchmark_inputs(self) -> BenchmarkInputs:
        """Return random inputs of the model's own sizes."""
        from worldforge_provider_leworldmodel.views import example_inputs

        return example_inputs(self._model)

    def score_actions(
        self, *, info: Mapping[str, Any], action_candidates: Any
    ) -> ActionScoreResult:
        """Cost each candidate by its last latent's squared distance from the goal's."""
        view = self._view(info)
        costs = self._model.costs(view.situation, view.candidates(action_candidates))
        return ActionScoreResult(self.name, costs, costs.index(min(costs)), lower_is_better=True)

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        """Search for a plan, and return all of it. No action is kept for a later call."""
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

    def rollout(self, observations: Any, actions: Any, past_actions: Any = None) -> JSONDict:
        """Predict the `latent` after each `stride` of the environment's own actions."""
        from worldforge_provider_leworldmodel.rollouts import frames_in, model_steps

        frames = frames_in(observations, self._conventions.image_key)
        width = self._model.action_width
        steps = model_steps(actions, past_actions, len(frames), self._conventions, width)
        return {"latent": self._model.rollout(frames, steps).numpy()}

    def encode(self, observations: Any) -> Any:
        """Return the latent of each of the stacked observations."""
        from worldforge_provider_leworldmodel.rollouts import frames_in

        return self._model.encode(frames_in(observations, self._conventions.image_key)).numpy()

    def _view(self, info: Mapping[str, Any]) -> "View":
        from worldforge_provider_leworldmodel.views import view_of

        return view_of(info, self._model, self._conventions)


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
