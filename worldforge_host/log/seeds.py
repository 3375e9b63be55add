"""The seeds of an episode, which follow from the run's seed alone."""

from hashlib import sha256

from worldforge_host.log.headers import EvaluationHeader


def episode_seed(run_seed: int, scenario: str, episode: int) -> int:
    key = f"{run_seed}:{episode}:{scenario}".encode(errors="backslashreplace")
    return int.from_bytes(sha256(key).digest()[:4])


def seed_of(run: EvaluationHeader, scenario: str, episode: int) -> int:
    """Return the seed that the user gave an episode, or else the one that it derives."""
    return run.seeds[episode] if run.seeds else episode_seed(run.seed, scenario, episode)


def provider_seed(seed: int) -> int:
    """With the suite's own seed, a provider would draw the numbers that made the hidden truth."""
    return episode_seed(seed, "provider", 0)
