"""A LeRobot checkpoint, loaded. It keeps nothing from one call to the next."""

import threading
from typing import Any

from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import get_policy_class
from lerobot.utils.constants import ACTION, OBS_STATE

import torch
from worldforge_host import Checkpoint, JSONDict, ProviderError
from worldforge_provider_lerobot.inputs import Inputs
from worldforge_provider_lerobot.processors import load_processors

# Policies other than ACT keep queues, and draw from the process's one random generator.
_one_at_a_time = threading.Lock()


class LoadedPolicy:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        folder = str(checkpoint.file("config.json").parent)
        try:
            torch.empty(0, device=device)  # LeRobot would move to another device instead.
        except (RuntimeError, AssertionError) as error:
            raise ProviderError(f"the device {device!r} cannot be used: {error}") from error
        config = PreTrainedConfig.from_pretrained(folder)
        config.device = device
        if hasattr(config, "pretrained_backbone_weights"):
            # They would be downloaded, only to be overwritten by the checkpoint's.
            config.pretrained_backbone_weights = None
        self.kind: str = config.type
        self.inputs = Inputs(config)
        self._checkpoint, self._config = checkpoint, config
        self._before, self._after = load_processors(checkpoint, config)
        self._policy = get_policy_class(config.type).from_pretrained(
            folder, config=config, strict=True
        )

    def manifest(self) -> JSONDict:
        folder = self._checkpoint.folder
        files = [folder / "config.json", *folder.glob("policy_*"), *folder.glob("model*")]
        about = {
            "policy_type": self.kind,
            "device": self._config.device,
            "threads": torch.get_num_threads(),
        }
        if getattr(self._config, "temporal_ensemble_coeff", None) is not None:
            about["temporal_ensembling"] = "configured, and not applied"
        return self._checkpoint.manifest(*filter(lambda each: each.is_file(), files)) | about

    @torch.inference_mode()
    def chunk(self, observations: list[JSONDict], seed: int) -> list[list[float]]:
        """Run the network, and return the actions that it means to be executed, in real units."""
        if self.kind == "act":
            predicted = self._policy.predict_action_chunk(self._before(observations[-1]))
            return self._in_real_units(predicted[:, : self._config.n_action_steps])
        with _one_at_a_time, torch.random.fork_rng():
            torch.manual_seed(seed)
            self._policy.reset()
            if self.kind == "diffusion":
                return self._in_real_units(
                    self._policy.predict_action_chunk(self._stacked(observations))
                )
            self._remember(observations[:-1])
            return self._drained(self._before(observations[-1]))

    def _stacked(self, observations: list[JSONDict]) -> JSONDict:
        batches = [self._before(each) for each in observations]
        features = self._config.input_features
        return {name: torch.stack([each[name] for each in batches], dim=1) for name in features}

    def _remember(self, older: list[JSONDict]) -> None:
        """Fill the policy's history. While an action is queued, the network does not run."""
        queues = getattr(self._policy, "_queues", None) or {}
        if ACTION in queues and OBS_STATE in queues:
            for observation in older:
                queues[ACTION].append(None)
                self._policy.select_action(self._before(observation))

    def _drained(self, batch: JSONDict) -> list[list[float]]:
        """After a reset, one `select_action` runs the network and the rest empty its queue."""
        count = getattr(self._config, "n_action_steps", None)
        count = count or getattr(self._config, "action_chunk_size", 1)  # VQ-BeT's name for it.
        steps = (self._policy.select_action(dict(batch)) for _ in range(count))
        return [self._in_real_units(step[None])[0] for step in steps]

    def _in_real_units(self, actions: Any) -> list[list[float]]:
        # Copying to the host waits for the device, so the call's time covers all of its work.
        return list(self._after(actions)[0].float().cpu().tolist())
