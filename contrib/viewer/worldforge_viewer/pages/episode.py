"""The player's page, and the tracks, frames and calls that it fetches as it plays."""

from functools import lru_cache
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from worldforge_host import LogError, reading
from worldforge_viewer import commands, episode_choice, pictures, values
from worldforge_viewer.addresses import episode_address
from worldforge_viewer.listing import ROWS_PER_PAGE, whole_number
from worldforge_viewer.responses import json_response, log_of, page
from worldforge_viewer.timeline import Timeline
from worldforge_viewer.tracks import Track, tracks_of

_TRACKS_AT_A_TIME = 12
_MOST_PARTS_SHOWN = 300


class Side(NamedTuple):
    """One column of the player. Without a `timeline`, the `problem` says why."""

    run: reading.Run
    episode: reading.Episode
    timeline: Timeline | None = None
    filming: tuple[str, str] | None = None
    problem: str | None = None


def show(request: Request) -> Response:
    query = request.query_params
    sides = [_side(request, request.path_params["run"], request.path_params["episode"])]
    run, episode = sides[0].run, sides[0].episode
    if "beside" in query:
        sides.append(_side(request, query.get("of", episode.run_id), query["beside"]))
    choice = episode_choice.choice_in(query)
    chosen = episode_choice.chosen_episodes(run, choice)
    place = chosen.index(episode) if episode in chosen else None

    def neighbour(step: int) -> list[reading.Episode] | None:
        if place is None or not 0 <= place + step < len(chosen):
            return None
        found = chosen[place + step]
        return [found, *(one for side in sides[1:] for one in _partner(found, episode, side))]

    return page(
        request,
        "episode.html",
        sides=sides,
        rivals=_rivals(episode, run),
        choice=choice,
        place=place,
        total=len(chosen),
        list_page=(place or 0) // ROWS_PER_PAGE + 1,
        previous=neighbour(-1),
        next=neighbour(1),
        outcome_of=episode_choice.outcome_of,
        overall_first=lambda metrics: sorted(metrics.items(), key=lambda one: "/" in one[0]),
    )


def beside_reality(request: Request) -> Response:
    """Go to the newest real episode of the same policy and start, with the imagined one beside."""
    log = log_of(request)
    run = log.run(request.path_params["run"])
    imagined = _episode(run, request.path_params["episode"])
    for entry in log.entries():
        is_alike = imagined.provider in entry.providers and imagined.scenario in entry.scenarios
        is_real = not entry.imagined_by and entry.perturbed_by == run.entry.perturbed_by
        if not (is_alike and is_real) or log.check(entry.run_id).status == "broken":
            continue
        other = log.run(entry.run_id)
        # The checkpoints of a sweep all have one name.
        for real in (
            _rivals(imagined, other) if run.shares_provider(other, imagined.provider) else ()
        ):
            if real.provider == imagined.provider and real.start == imagined.start:
                return RedirectResponse(episode_address(real, imagined, provider=real.provider))
    raise HTTPException(
        404,
        f"No real run has an episode of {imagined.provider} from this start. Evaluate it in "
        f"{imagined.scenario} with the same --seed, code and options.",
    )


def tracks(request: Request) -> Response:
    start, found = whole_number(request.query_params.get("start")), _tracks(_timeline_in(request))
    part = [track.to_dict() for track in found[start : start + _TRACKS_AT_A_TIME]]
    return json_response({"tracks": part, "total": len(found)})


def clip(request: Request) -> Response:
    if "mp4" not in (video := _timeline_in(request).video or {}):
        raise HTTPException(404, "this episode has no video")
    return Response(video["mp4"], media_type="video/mp4")


def frame(request: Request) -> Response:
    observed, query = (
        _timeline_in(request).observed_at(request.path_params["step"]),
        request.query_params,
    )
    if not pictures.is_picture(picture := observed.get(query.get("camera", ""))):
        raise HTTPException(404, "this step has no such frame")
    png, remark = pictures.as_png(picture, is_apart=query.get("apart") == "true")
    # Or a long episode would fill the browser's cache on disk.
    headers = {"Cache-Control": "no-store", "X-Remark": remark}
    return Response(png, media_type="image/png", headers=headers)


def step(request: Request) -> Response:
    """The inside of the panel: one of the calls that a step follows from."""
    timeline, position = _timeline_in(request), request.path_params["step"]
    if (asked_at := timeline.asked_at(position)) is None:
        return page(request, "call.html", call=None, step=position, unit=timeline.unit)
    numbers, wanted = timeline.calls[asked_at], whole_number(request.query_params.get("call"))
    number = (
        numbers[wanted - 1] if 0 < wanted <= len(numbers) else timeline.deciding_call(asked_at)[0]
    )
    call = timeline.call(number)
    documents = {
        title: list(values.leaves(document))
        for title, document in (("Response", call.response), ("Request", call.request))
        if document is not None
    }
    return page(
        request,
        "call.html",
        call=call,
        step=position,
        unit=timeline.unit,
        asked_at=asked_at,
        place=numbers.index(number) + 1,
        count=len(numbers),
        returned=timeline.returned_for(position),
        documents=documents,
        most=_MOST_PARTS_SHOWN,
    )


def _side(request: Request, name: str, key: str) -> Side:
    log = log_of(request)
    run = log.run(name)
    episode = _episode(run, key)
    try:
        timeline = _timeline(log, episode.run_id, key, request.state.version)
        return Side(run, episode, timeline, commands.filming(log, run, timeline))
    except LogError as error:
        return Side(run, episode, problem=str(error))


def _rivals(episode: reading.Episode, run: reading.Run) -> list[reading.Episode]:
    """Return a run's other episodes with the same seed."""
    has_one_scenario = len(run.entry.scenarios) == 1  # Two runs may have two names for it.
    return [
        other
        for other in run.episodes
        if other != episode
        and (has_one_scenario or other.scenario == episode.scenario)
        and other.seed == episode.seed
        and (other.seed is not None or other.number == episode.number)
    ]


def _partner(found: reading.Episode, now: reading.Episode, beside: Side) -> list[reading.Episode]:
    """Return what plays beside the next episode: the same rival, or the same policy again."""
    theirs = beside.episode.provider
    wanted = found.provider if theirs == now.provider else theirs
    rivals = sorted(_rivals(found, beside.run), key=lambda one: one.provider != now.provider)
    return sorted(rivals, key=lambda one: one.provider != wanted)[:1]


def _episode(run: reading.Run, key: str) -> reading.Episode:
    for episode in run.episodes:
        if episode.key == key:
            return episode
    raise HTTPException(404, f"run {run.entry.run_id} has no episode {key}")


@lru_cache(maxsize=8)
def _timeline(log: reading.Log, run_id: str, key: str, _version: str) -> Timeline:
    """A page names the version that it showed, so its frames never wait for a log that grows."""
    run = log.run(run_id)
    return Timeline(run, _episode(run, key))


@lru_cache(maxsize=2)
def _tracks(timeline: Timeline) -> list[Track]:
    return tracks_of(timeline)


def _timeline_in(request: Request) -> Timeline:
    version = request.query_params.get("version") or request.state.version
    run_id, key = request.path_params["run"], request.path_params["episode"]
    return _timeline(log_of(request), run_id, key, version)
