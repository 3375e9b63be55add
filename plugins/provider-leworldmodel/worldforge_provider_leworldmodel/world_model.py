"""A loaded LeWM: its latents, the costs of action sequences, and a search for cheap ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from worldforge_host import ProviderError
from worldforge_provider_leworldmodel.settings import Search

_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
_FRAMES_AT_ONCE = 32

# From (sequences, steps, width) to a value for each sequence.
_OfSteps = Callable[[torch.Tensor], torch.Tensor]


class Situation(NamedTuple):
    """Normalised images: `frames` as (frames, 3, size, size), and `goal` as (3, size, size)."""

    frames: torch.Tensor
    goal: torch.Tensor


class WorldModel:
    """Threads may share it: the network is in eval mode, and each call has its own dicts."""

    def __init__(self, network: Any, device: str) -> None:
        self.image_size = _side(network.encoder.config.image_size)
        embedder = network.action_encoder  # That of the paper's repository keeps no `input_dim`.
        self.action_width: int = (
            getattr(embedder, "input_dim", 0) or embedder.patch_embed.in_channels
        )
        self._network, self._device = network, device

    def normalised(self, frames: torch.Tensor) -> torch.Tensor:
        """Turn uint8 (frames, height, width, 3) into the model's (frames, 3, size, size)."""
        images, size = frames.permute(0, 3, 1, 2) / 255, self.image_size
        resized = torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)
        return (resized - _IMAGENET_MEAN) / _IMAGENET_STD

    @torch.inference_mode()
    def encode(self, frames: torch.Tensor) -> torch.Tensor:
        """Return a latent for each of any number of uint8 frames."""
        batches = map(self.normalised, frames.split(_FRAMES_AT_ONCE))
        return torch.cat([self._latents(batch).cpu() for batch in batches])

    @torch.inference_mode()
    def rollout(self, frames: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
        """Return the latents that follow the uint8 `frames`. The first steps pair with those."""
        return self._predictor(self.normalised(frames))(steps)[:, len(frames) :].cpu()

    @torch.inference_mode()
    def costs(self, situation: Situation, candidates: torch.Tensor) -> list[float]:
        """Cost (candidates, steps, width): the last latent's squared distance to the goal's."""
        return list(self._cost_function(situation)(candidates).tolist())

    @torch.inference_mode()
    def plan(
        self,
        situation: Situation,
        past: torch.Tensor,
        bounded: _OfSteps,
        search: Search,
        seed: int,
    ) -> tuple[torch.Tensor, float]:
        """Return the steps to follow `past` that the cross-entropy method finds, and their cost.

        It draws what stable-worldmodel's `CEMSolver` draws from the same seed, and likewise answers
        with the last elites' mean. Samples are `bounded` first, so a cost is that of what is done.
        """
        cost_of, chance = self._cost_function(situation), torch.Generator().manual_seed(seed)

        def costs(plans: torch.Tensor) -> torch.Tensor:
            return cost_of(torch.cat([past.expand(len(plans), -1, -1), plans], dim=1))

        mean = torch.zeros(search.horizon, self.action_width)
        spread = torch.ones_like(mean)
        for _ in range(search.rounds):
            drawn = mean + spread * torch.randn(search.samples, *mean.shape, generator=chance)
            drawn[0] = mean
            drawn = bounded(drawn)
            elites = drawn[costs(drawn).topk(search.elites, largest=False).indices]
            mean, spread = elites.mean(dim=0), elites.std(dim=0)
        return mean, float(costs(mean[None]))

    def _cost_function(self, situation: Situation) -> _OfSteps:
        # `rollout` and `encode` are what upstream has kept, now that it has removed `get_cost`.
        predict, goal = self._predictor(situation.frames), self._latents(situation.goal[None])
        # Copying to the host waits for the device, so a call's time covers all of its work.
        return lambda steps: (predict(steps)[:, -1] - goal).square().sum(dim=-1).cpu()

    def _latents(self, images: torch.Tensor) -> torch.Tensor:
        return self._network.encode({"pixels": images[None].to(self._device)})["emb"][0]

    def _predictor(self, images: torch.Tensor) -> _OfSteps:
        if len(images) > 1 and not hasattr(self._network, "get_cost"):
            raise ProviderError(
                "this stable-worldmodel takes past actions in a new way; give one frame"
            )
        # The rollout keeps the images' embedding in this dict, so it must serve no other images.
        # The batch is always 1, since a larger one gives wrong costs.
        seen = {"pixels": images[None, None].to(self._device)}

        def predict(steps: torch.Tensor) -> torch.Tensor:
            # The library spreads the kept embedding over as many sequences as it first had.
            if "emb" in seen:
                seen["emb"] = seen["emb"][:, :1].expand(-1, len(steps), -1, -1)
            return self._network.rollout(seen, steps[None].to(self._device))["predicted_emb"][0]

        return predict


def _side(size: int | Sequence[int]) -> int:
    sides = {size} if isinstance(size, int) else set(size)
    if len(sides) != 1:  # LeWM has the ViT lay its positions out as a square.
        raise ProviderError(f"the checkpoint's image_size must be square, not {size}")
    return sides.pop()
