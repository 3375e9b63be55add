"""A loaded LeWM: the costs of action sequences, and a search for cheap ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from worldforge_host import ProviderError
from worldforge_provider_leworldmodel.settings import Search

_ELITE_SHARE = 8


class Situation(NamedTuple):
    """Normalised images: `frames` as (frames, 3, size, size), and `goal` as (3, size, size)."""

    frames: torch.Tensor
    goal: torch.Tensor


class WorldModel:
    """Threads may share it: the network is in eval mode, and each call has its own dicts."""

    def __init__(self, network: Any, device: str) -> None:
        self.image_size = _side(network.encoder.config.image_size)
        self.action_width: int = network.action_encoder.input_dim
        self._network, self._device = network, device

    @torch.inference_mode()
    def costs(self, situation: Situation, candidates: torch.Tensor) -> list[float]:
        """Cost (candidates, steps, width): the last latent's squared distance to the goal's."""
        return list(self._cost_function(situation)(candidates).tolist())

    @torch.inference_mode()
    def plan(
        self,
        situation: Situation,
        past: torch.Tensor,
        bounded: Callable[[torch.Tensor], torch.Tensor],
        search: Search,
        seed: int,
    ) -> tuple[torch.Tensor, float]:
        """Return the cheapest steps to follow `past` that the cross-entropy method finds.

        Samples are `bounded` before they are costed, so that the cost is that of what is done.
        """
        cost_of, chance = self._cost_function(situation), torch.Generator().manual_seed(seed)
        mean = torch.zeros(search.horizon, self.action_width)
        spread, best = torch.ones_like(mean), mean
        for _ in range(search.rounds):
            drawn = mean + spread * torch.randn(search.samples, *mean.shape, generator=chance)
            drawn[0] = best
            drawn = bounded(drawn)
            costs = cost_of(torch.cat([past.expand(search.samples, -1, -1), drawn], dim=1))
            elite = drawn[costs.argsort(stable=True)[: max(2, search.samples // _ELITE_SHARE)]]
            mean, spread, best = elite.mean(dim=0), elite.std(dim=0), elite[0]
        return best, float(costs.min())

    def _cost_function(self, situation: Situation) -> Callable[[torch.Tensor], torch.Tensor]:
        # `rollout` and `encode` are what upstream has kept, now that it has removed `get_cost`.
        if len(situation.frames) > 1 and not hasattr(self._network, "get_cost"):
            raise ProviderError(
                "this stable-worldmodel takes past actions in a new way; give one frame"
            )
        goal = self._network.encode({"pixels": situation.goal[None, None].to(self._device)})["emb"]
        # The rollout keeps the frames' embedding in this dict, so it must serve no other frames.
        # The batch is always 1, since a larger one gives wrong costs.
        seen = {"pixels": situation.frames[None, None].to(self._device)}

        def cost_of(candidates: torch.Tensor) -> torch.Tensor:
            predicted = self._network.rollout(seen, candidates[None].to(self._device))[
                "predicted_emb"
            ]
            # Copying to the host waits for the device, so a call's time covers all of its work.
            return (predicted[0, :, -1] - goal[0]).square().sum(dim=-1).cpu()

        return cost_of


def _side(size: int | Sequence[int]) -> int:
    sides = {size} if isinstance(size, int) else set(size)
    if len(sides) != 1:  # LeWM has the ViT lay its positions out as a square.
        raise ProviderError(f"the checkpoint's image_size must be square, not {size}")
    return sides.pop()
