"""One run: the answer, its episodes, where it came from, and its reports."""

from collections import defaultdict
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import reading
from worldforge_viewer import episode_choice
from worldforge_viewer.listing import page_of
from worldforge_viewer.responses import log_of, page, report_page

_SUFFIXES = {"markdown": "md", "junit": "xml"}
_MOST_TILES = 1000


class Tile(NamedTuple):
    """An episode in the overview. Its `shade` goes from 0 at the lowest headline to 1."""

    episode: reading.Episode
    outcome: str
    shade: float | None


def show(request: Request) -> Response:
    run, query = _run_in(request), request.query_params
    if not run.episodes:
        return page(request, "run_report.html", run=run)
    choice = episode_choice.choice_in(query)
    return page(
        request,
        "run_evaluation.html",
        run=run,
        summaries={summary.provider: summary for summary in run.report.provider_summaries},
        tiles=_tiles(run),
        most_tiles=_MOST_TILES,
        failures=[episode for episode in run.episodes if episode.is_failure],
        episodes=page_of(episode_choice.chosen_episodes(run, choice), query.get("page")),
        choice=choice,
        metrics=episode_choice.metric_names(run),
        outcomes=episode_choice.OUTCOMES,
        outcome_of=episode_choice.outcome_of,
    )


def report(request: Request) -> Response:
    run, report_format = _run_in(request), request.path_params["format"]
    text = f"{run.printed(report_format)}\n"
    if report_format == "html":
        return report_page(text)
    disposition = f'attachment; filename="report.{_SUFFIXES.get(report_format, report_format)}"'
    return Response(text, media_type="text/plain", headers={"Content-Disposition": disposition})


def verify(request: Request) -> Response:
    run = _run_in(request)
    sound, omitted = run.verify()
    detail = f"All {run.entry.event_count:,} events and {sound:,} blobs match their hashes."
    detail += f" {omitted:,} blobs were deleted, or left out of its bundle." if omitted else ""
    verdict = reading.Verdict("passed", "Nothing is damaged", detail)
    return page(request, "verified.html", run=run, verdict=verdict)


def _run_in(request: Request) -> reading.Run:
    return log_of(request).run(request.path_params["run"])


def _tiles(run: reading.Run) -> dict[str, list[Tile]]:
    if len(run.episodes) > _MOST_TILES:
        return {}
    values = [episode_choice.number_in(one, run.entry.metric or "") for one in run.episodes]
    known, tiles = [value for value in values if value is not None], defaultdict(list)
    low, high = min(known, default=0), max(known, default=0)
    for episode, value in zip(run.episodes, values, strict=True):
        shade = None if value is None else (value - low) / (high - low) if high > low else 1
        tiles[episode.provider].append(Tile(episode, episode_choice.outcome_of(episode), shade))
    return tiles
