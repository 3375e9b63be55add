"""The routes, who may ask for them, and what an error looks like."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worldforge_host import BrokenChainError, LogError, WorldForgeError, reading
from worldforge_viewer.pages import compare, episode, run, runs, sweep
from worldforge_viewer.responses import page

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src blob:; frame-ancestors 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_ERRORS: dict[type[Exception], tuple[int, str]] = {
    BrokenChainError: (409, "Broken"),
    reading.UnknownRunError: (404, "No such run"),
    LogError: (409, "The log cannot give this"),
    WorldForgeError: (400, "This cannot be shown"),
}
_EPISODE = "/runs/{run}/episodes/{episode}"


def build_app(log: reading.Log) -> Starlette:
    app = Starlette(
        routes=[
            Route("/", runs.show),
            Route("/checks", runs.check),
            Route("/runs/{run}", run.show),
            Route("/runs/{run}/report/{format}", run.report),
            Route("/runs/{run}/verify", run.verify),
            Route(_EPISODE, episode.show),
            Route(f"{_EPISODE}/tracks", episode.tracks),
            Route(f"{_EPISODE}/clip", episode.clip),
            Route(f"{_EPISODE}/calls/{{call:int}}", episode.call),
            Route(f"{_EPISODE}/calls/{{call:int}}/frame", episode.frame),
            Route("/compare", compare.show),
            Route("/compare/report", compare.report),
            Route("/sweep", sweep.show),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            # Any site can point a name of its own at loopback, and then read what answers to it.
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
            Middleware(_with_headers),
        ],
        exception_handlers=dict.fromkeys([*_ERRORS, HTTPException], _explain),
    )
    app.state.log, app.state.has_listed = log, False
    return app


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return call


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
