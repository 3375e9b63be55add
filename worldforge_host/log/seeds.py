"""Derives each episode's seeds from the run's seed."""

from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.portable.generators import episode_seed


def seed_of(run: EvaluationHeader, scenario: str, episode: int) -> int:
    """Return an episode's seed: the user's, or else one derived from the run's seed."""
    if run.seeds:
        return run.seeds[episode]
    return episode_seed(run.seed, scenario, run.first_episode + episode)


def provider_seed(seed: int) -> int:
    """Derive the provider's seed. With the suite's seed, it could reproduce the hidden state."""
    return episode_seed(seed, "provider", 0)


def reset_seed(header: EvaluationHeader, provider: str, scenario: str, episode: int) -> int:
    """A simulator has a seed of its own, so that its noise is not the policy's."""
    seed = provider_seed(seed_of(header, scenario, episode))
    return provider_seed(seed) if provider == header.imagined_by else seed
