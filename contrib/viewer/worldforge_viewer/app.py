"""The routes, and what an error looks like."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from worldforge_host import BrokenChainError, LogError, WorldForgeError, reading
from worldforge_viewer.guards import guarded
from worldforge_viewer.pages import agreement, compare, episode, run, runs, sweep
from worldforge_viewer.responses import page

_ERRORS: dict[type[Exception], tuple[int, str]] = {
    BrokenChainError: (409, "Broken"),
    reading.UnknownRunError: (404, "No such run"),
    LogError: (409, "The log cannot give this"),
    WorldForgeError: (400, "This cannot be shown"),
}
_EPISODE = "/runs/{run}/episodes/{episode}"


def build_app(log: reading.Log, token: str) -> Starlette:
    app = Starlette(
        routes=[
            Route("/", runs.show),
            Route("/runs/{run}", run.show),
            Route("/runs/{run}/report/{format}", run.report),
            Route("/runs/{run}/verify", run.verify),
            Route(_EPISODE, episode.show),
            Route(f"{_EPISODE}/real", episode.beside_reality),
            Route(f"{_EPISODE}/tracks", episode.tracks),
            Route(f"{_EPISODE}/clip", episode.clip),
            Route(f"{_EPISODE}/steps/{{step:int}}", episode.step),
            Route(f"{_EPISODE}/steps/{{step:int}}/frame", episode.frame),
            Route("/compare", compare.show),
            Route("/compare/report", compare.report),
            Route("/agreement", agreement.show),
            Route("/sweep", sweep.show),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            # Any site can point a name of its own at loopback, and then read what answers to it.
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(guarded, log, token),
        ],
        exception_handlers=dict.fromkeys([*_ERRORS, HTTPException], _explain),
    )
    app.state.log, app.state.has_listed = log, False
    return app


def _explain(request: Request, error: Exception) -> Response:
    """A person gets a page. A script gets the message alone, to show in place."""
    if isinstance(error, HTTPException):
        status, title, message = error.status_code, "No such page", error.detail
    else:
        status, title = next(found for kind, found in _ERRORS.items() if isinstance(error, kind))
        message = str(error)
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(message, status)
    broken_run = error.run_id if isinstance(error, BrokenChainError) else None
    verdict = reading.Verdict("failed", title, message)
    return page(request, "error.html", status=status, verdict=verdict, broken_run=broken_run)
