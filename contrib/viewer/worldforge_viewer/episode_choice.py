"""Which of a run's episodes an address asks for. The table and the player's "next" share it."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

from worldforge_host import reading
from worldforge_viewer.listing import sorted_rows

OUTCOMES: dict[str, Callable[[reading.Episode], bool]] = {
    "failures": lambda episode: episode.is_failure,
    "errors": lambda episode: episode.state == "error",
    "no failure": lambda episode: not episode.is_failure and episode.state != "unfinished",
    "unfinished": lambda episode: episode.state == "unfinished",
}


def choice_in(query: Mapping[str, str]) -> dict[str, str]:
    return {key: query[key] for key in ("show", "provider", "scenario", "sort") if query.get(key)}


def chosen_episodes(run: reading.Run, choice: Mapping[str, str]) -> list[reading.Episode]:
    has_outcome = OUTCOMES.get(choice.get("show", ""), lambda _: True)
    episodes = [
        episode
        for episode in run.episodes
        if has_outcome(episode)
        and choice.get("provider") in (None, episode.provider)
        and choice.get("scenario") in (None, episode.scenario)
    ]
    columns: dict[str, Callable[[reading.Episode], Any]] = {
        **{name: attrgetter(name) for name in ("provider", "scenario", "number", "seed")},
        **{f"metric:{name}": partial(number_in, name=name) for name in metric_names(run)},
        "outcome": outcome_of,
    }
    return sorted_rows(episodes, choice.get("sort"), columns)


def metric_names(run: reading.Run) -> list[str]:
    """The headline comes first, or else the score."""
    names = dict.fromkeys(name for episode in run.episodes for name in episode.metrics)
    return list(dict.fromkeys([*run.metrics, *names]))


def number_in(episode: reading.Episode, name: str) -> float | None:
    value = episode.metrics.get(name)
    return value if isinstance(value, int | float) else None


def outcome_of(episode: reading.Episode) -> str:
    """An episode that was only measured may still say that it diverged, or had success."""
    if episode.state == "measured" and episode.metrics.get("diverged") == 1:
        return "diverged"
    if episode.state != "measured" or "success" not in episode.metrics:
        return episode.state
    return {0: "failed", 1: "succeeded"}.get(episode.metrics["success"], "measured")
