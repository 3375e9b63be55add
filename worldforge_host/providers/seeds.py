"""The seeds of an episode, which follow from the run's seed alone."""

from hashlib import sha256


def episode_seed(run_seed: int, scenario: str, episode: int) -> int:
    key = f"{run_seed}:{episode}:{scenario}".encode(errors="backslashreplace")
    return int.from_bytes(sha256(key).digest()[:4])


def provider_seed(seed: int) -> int:
    """With the suite's own seed, a provider would draw the numbers that made the hidden truth."""
    return episode_seed(seed, "provider", 0)
