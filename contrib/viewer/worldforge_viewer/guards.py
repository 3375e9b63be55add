"""What every request passes before it reaches a page: the token, and the check for news."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worldforge_host import reading

# A page that refreshes itself sends the version of the log that it shows.
SHOWN_VERSION = "X-Shown-Version"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
        "frame-ancestors 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_REFUSAL = "The viewer needs its token. Open the address that `wf view` printed."


def guarded(app: ASGIApp, log: reading.Log, token: str) -> ASGIApp:
    """The token comes in the address once, and from then on in a cookie."""

    def is_token(given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), token.encode())

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        request, headers = Request(scope), dict(_HEADERS)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        # All ports of a host share their cookies, and each viewer needs its own.
        cookie = re.sub(r"\W", "-", f"wf-view-{request.headers['host']}", flags=re.ASCII)
        if is_token(request.query_params.get("token", "")):
            headers["Set-Cookie"] = f"{cookie}={token}; HttpOnly; SameSite=Lax; Path=/"
        elif not is_token(request.cookies.get(cookie, "")):
            await PlainTextResponse(_REFUSAL, 403)(scope, receive, send_with_headers)
            return
        request.state.version = log.version
        is_known = request.headers.get(SHOWN_VERSION) == request.state.version
        await (Response(status_code=204) if is_known else app)(scope, receive, send_with_headers)

    return call
