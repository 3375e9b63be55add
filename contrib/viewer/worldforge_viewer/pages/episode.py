"""The player's page, and the tracks, frames and calls that it fetches as it plays."""

import shlex
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import JSONDict, LogError, reading
from worldforge_viewer import episode_choice, values
from worldforge_viewer.listing import whole_number
from worldforge_viewer.playback import Playback, observation_in
from worldforge_viewer.responses import json_response, log_of, page

_MOST_VALUES_SHOWN = 300


class Side(NamedTuple):
    """One column of the player. Without a `playback`, the `problem` says why."""

    run: reading.Run
    episode: reading.Episode
    render_command: str
    playback: Playback | None = None
    clip: JSONDict | None = None
    traceback: str | None = None
    problem: str | None = None


def show(request: Request) -> Response:
    log, query = log_of(request), request.query_params
    sides = [_side(log, request.path_params["run"], request.path_params["episode"])]
    run, episode = sides[0].run, sides[0].episode
    if "beside" in query:
        sides.append(_side(log, query.get("of", episode.run_id), query["beside"]))
    choice = episode_choice.choice_in(query)
    chosen = episode_choice.chosen_episodes(run, choice)
    place = chosen.index(episode) if episode in chosen else None

    def neighbour(step: int) -> list[reading.Episode] | None:
        """The next episode keeps the provider that plays beside this one."""
        if place is None or not 0 <= place + step < len(chosen):
            return None
        found = chosen[place + step]
        rivals = [(side, rival) for side in sides[1:] for rival in _rivals(found, side.run)]
        return [found, *(one for side, one in rivals if one.provider == side.episode.provider)]

    return page(
        request,
        "episode.html",
        sides=sides,
        rivals=_rivals(episode, run),
        choice=choice,
        place=place,
        total=len(chosen),
        previous=neighbour(-1),
        next=neighbour(1),
        outcome_of=episode_choice.outcome_of,
    )


def tracks(request: Request) -> Response:
    start = whole_number(request.query_params.get("start"))
    return json_response(_playback_in(request).tracks(start))


def clip(request: Request) -> Response:
    if "mp4" not in (video := _playback_in(request).recording.attachment("video") or {}):
        raise HTTPException(404, "this episode has no video")
    return Response(video["mp4"], media_type="video/mp4")


def frame(request: Request) -> Response:
    observed = dict(values.leaves(observation_in(_call_in(request)), "observation"))
    picture = observed.get(request.query_params.get("camera", ""))
    if not values.is_picture(picture):
        raise HTTPException(404, "this call has no such frame")
    # Or a long episode would fill the browser's cache on disk.
    headers = {"Cache-Control": "no-store"}
    return Response(values.as_png(picture), media_type="image/png", headers=headers)


def call(request: Request) -> Response:
    found = _call_in(request)
    documents = {
        title: [
            (name, values.as_text(value))
            for name, value in islice(values.leaves(document), _MOST_VALUES_SHOWN)
        ]
        for title, document in (("Request", found.request), ("Response", found.response))
        if document is not None
    }
    command = _command(log_of(request), "events", found.run_id, "--seq", found.seq, "--blobs")
    shown = {"documents": documents, "most": _MOST_VALUES_SHOWN, "command": command}
    return page(request, "call.html", status=200, call=found, **shown)


def _side(log: reading.Log, name: str, key: str) -> Side:
    run = log.run(name)
    episode = _episode(run, key)
    flags = "--provider", episode.provider, "--scenario", episode.scenario
    output = "--episode", episode.number, "--output", "episode.mp4"
    side = Side(run, episode, _command(log, "render", episode.run_id, *flags, *output))
    try:
        playback = _playback(log, episode.run_id, key, run.entry.head)
        video, traceback = map(playback.recording.attachment, ("video", "traceback"))
    except LogError as error:
        return side._replace(problem=str(error))
    return side._replace(playback=playback, clip=video, traceback=traceback)


def _rivals(episode: reading.Episode, run: reading.Run) -> list[reading.Episode]:
    """Return a run's other episodes from the same start."""
    return [
        other
        for other in run.episodes
        if other != episode
        and (other.scenario, other.seed) == (episode.scenario, episode.seed)
        and (other.seed is not None or other.number == episode.number)
    ]


def _episode(run: reading.Run, key: str) -> reading.Episode:
    for episode in run.episodes:
        if episode.key == key:
            return episode
    raise HTTPException(404, f"run {run.entry.run_id} has no episode {key}")


@lru_cache(maxsize=8)
def _playback(log: reading.Log, run_id: str, key: str, _head: str) -> Playback:
    """A page names the head that it showed, so its frames never wait for a run that grows."""
    run = log.run(run_id)
    return Playback(run, _episode(run, key))


def _playback_in(request: Request) -> Playback:
    log, run_id = log_of(request), request.path_params["run"]
    head = request.query_params.get("head") or log.run(run_id).entry.head
    return _playback(log, run_id, request.path_params["episode"], head)


def _call_in(request: Request) -> reading.Call:
    index = request.path_params["call"]
    for found in _playback_in(request).recording.calls(index, index + 1):
        return found
    raise HTTPException(404, f"this episode has no call {index}")


def _command(log: reading.Log, *words: object) -> str:
    folder = str(log.path.parent)
    workspace = () if folder == ".worldforge" else ("--workspace", folder)
    return shlex.join(["wf", *map(str, words), *workspace])
