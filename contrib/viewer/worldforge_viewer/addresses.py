"""The address of each view."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from worldforge_host import reading


def address(path: str, query: Mapping[str, object]) -> str:
    """Leave out the parameters that are not set."""
    text = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{path}?{text}" if text else path


def words(parameter: str | None) -> list[str]:
    """Split what someone typed at its commas and spaces."""
    return (parameter or "").replace(",", " ").split()


def run_address(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


def episode_address(
    episode: reading.Episode, beside: reading.Episode | None = None, **query: object
) -> str:
    """`beside` is a second episode to play along."""
    if beside is not None:
        query |= {"beside": beside.key, "of": beside.run_id != episode.run_id and beside.run_id}
    return address(f"{run_address(episode.run_id)}/episodes/{episode.key}", query)


def pair_address(pair: reading.Pair) -> str:
    """The baseline plays first, as it stands first in a table."""
    return episode_address(pair.baseline, pair.candidate, provider=pair.baseline.provider)
