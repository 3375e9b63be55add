"""Derives each episode's seeds from the run's seed."""

from hashlib import sha256

from worldforge_host.log.headers import EvaluationHeader


def episode_seed(run_seed: int, scenario: str, episode: int) -> int:
    key = f"{run_seed}:{episode}:{scenario}".encode(errors="backslashreplace")
    return int.from_bytes(sha256(key).digest()[:4])


def seed_of(run: EvaluationHeader, scenario: str, episode: int) -> int:
    """Return an episode's seed: the user's, or else one derived from the run's seed."""
    if run.seeds:
        return run.seeds[episode]
    return episode_seed(run.seed, scenario, run.first_episode + episode)


def provider_seed(seed: int) -> int:
    """Derive the provider's seed. With the suite's seed, it could reproduce the hidden state."""
    return episode_seed(seed, "provider", 0)
