"""A loaded LeRobot policy, driven as LeRobot's `rollout` drives it. It keeps its own queues."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
from lerobot.processor import (
    bind_relative_anchor,
    policy_output_to_transition,
    transition_to_policy_action,
)
from numpy.typing import NDArray

import torch
from worldforge_host import Checkpoint, JSONDict
from worldforge_provider_lerobot import files
from worldforge_provider_lerobot.features import Features
from worldforge_provider_lerobot.loading import load_config, load_network
from worldforge_provider_lerobot.processors import load_processors, normaliser_in, saved_renames
from worldforge_provider_lerobot.random_stream import RandomStream

# The types whose `predict_action_chunk` is known to give what `select_action` would queue.
_PREDICT_CHUNKS = ("act", "diffusion")


class LoadedPolicy:
    """A policy with its two processors. An observation is a batch, with a `task` for each row."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        device: str,
        chunk_steps: int | None,
        cache_dir: Path | str | None,
    ) -> None:
        self.config = config = load_config(checkpoint, device, chunk_steps)
        is_adapter = config.use_peft and (checkpoint.folder / files.ADAPTER_CONFIG).is_file()
        self._base = files.find_base(checkpoint, cache_dir) if is_adapter else None
        self._checkpoint, self._chunk_steps = checkpoint, chunk_steps
        self._before, self._after = load_processors(checkpoint, config)
        self.features = Features(config, normaliser_in(self._before), saved_renames(checkpoint))
        self._network = load_network(checkpoint, self._base, config)
        bind_relative_anchor(self._network, self._before)
        self._random = RandomStream(device)
        self._steps_of_chunk = 0

    def manifest(self) -> JSONDict:
        """Say which files and settings decide the actions."""
        about = {
            "policy_type": self.config.type,
            "device": self.config.device,
            "threads": torch.get_num_threads(),
        }
        return files.manifest(self._checkpoint, self._base) | about

    def versions(self) -> dict[str, str]:
        """Return the versions of the policy's plugin, backbones and samplers, where installed."""
        names = ["diffusers", "torchvision", type(self.config).__module__.partition(".")[0]]
        names += ["transformers"] if hasattr(self.config, "tokenizer_max_length") else []
        names += ["peft"] if self._base else []
        versions = {}
        for name in names:
            with suppress(PackageNotFoundError):
                versions[name] = version(name)
        return versions

    def reset(self, seed: int) -> None:
        """Begin an episode."""
        with self._random.in_use():
            self._begin(seed)

    def step(self, observation: JSONDict, chunk_steps: int | None) -> NDArray[np.float32]:
        """Return each row's next action. The network runs only if no action is queued."""
        with self._running():
            is_queued = self._network.count_queued_actions() > 0
            self._steps_of_chunk = self._steps_of_chunk + 1 if is_queued else 1
            action = self._in_real_units(self._select(self._before(observation)))
            # Ours counts here too, as not every policy has an `n_action_steps`.
            if self._steps_of_chunk in (chunk_steps, self._chunk_steps):
                self._network.drop_queued_actions()
            return action

    def chunk(self, observations: list[JSONDict], seed: int) -> list[NDArray[np.float32]]:
        """Return the whole chunk that follows the observations, and forget all others."""
        with self._running():
            self._begin(seed)
            try:
                batches = list(map(self._before, observations))
                if self.config.type in _PREDICT_CHUNKS:
                    return list(self._in_real_units(self._predicted(batches))[0])
                return [self._in_real_units(step)[0] for step in self._drained(batches, seed)]
            finally:
                self._forget()

    def _predicted(self, batches: list[JSONDict]) -> torch.Tensor:
        """One pass and no queue, whose pops would add more time than a small network takes."""
        batch = batches[-1]
        if self.config.type == "diffusion":
            history = batches * (self.config.n_obs_steps // len(batches))
            names = self.config.input_features
            batch = {name: torch.stack([one[name] for one in history], 1) for name in names}
        return self._network.predict_action_chunk(batch)[:, : self.config.n_action_steps]

    def _drained(self, batches: list[JSONDict], seed: int) -> list[torch.Tensor]:
        """Step through the history, as only `select_action` can fill the policy's own."""
        *older, latest = batches
        for batch in older:
            self._select(batch)
        if older:
            self._network.drop_queued_actions()
            self._random.seed(seed)
        first = self._select(latest)
        # A plugin's policy may keep its queue where LeRobot does not count it.
        left = self._network.count_queued_actions() or getattr(self.config, "n_action_steps", 1) - 1
        return [first, *(self._select(latest) for _ in range(left))]

    def _begin(self, seed: int) -> None:
        self._random.seed(seed)
        self._forget()

    def _forget(self) -> None:
        for part in (self._network, self._before, self._after):
            part.reset()

    @contextmanager
    def _running(self) -> Iterator[None]:
        amp = torch.autocast(torch.device(self.config.device).type, enabled=self.config.use_amp)
        with self._random.in_use(), torch.inference_mode(), amp:
            yield

    def _select(self, batch: JSONDict) -> torch.Tensor:
        answer = self._network.select_action(dict(batch))
        return transition_to_policy_action(policy_output_to_transition(answer))

    def _in_real_units(self, action: torch.Tensor) -> NDArray[np.float32]:
        # Copying to the host waits for the device, so the call's time covers all of its work.
        return np.array(self._after(action).float().cpu().numpy())
