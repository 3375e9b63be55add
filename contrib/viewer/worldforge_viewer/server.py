"""Serving the app on loopback until Ctrl-C."""

import errno
import html
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from worldforge_host import WorldForgeError, reading
from worldforge_viewer.addresses import run_address
from worldforge_viewer.app import build_app

_LOOPBACK = "127.0.0.1"


def serve(workspace: str | None, run: str | None, port: int, *, opens_browser: bool) -> None:
    log = reading.Log(workspace)
    page = "/" if run is None else run_address(log.find(run))
    token = secrets.token_hex(24)
    config = uvicorn.Config(build_app(log, token), log_level="warning", ws="none", lifespan="off")
    with _listening(port) as listener, ExitStack() as cleanup:
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}{page}?token={token}"
        print(f"Viewing {log.path}. Ctrl-C stops it.", file=sys.stderr)
        print(address, flush=True)
        if opens_browser:
            _open_browser(address, Path(cleanup.enter_context(TemporaryDirectory())))
        uvicorn.Server(config).run([listener])


def _open_browser(address: str, private_folder: Path) -> None:
    """Go by way of a file, because every user of the machine can read a browser's arguments."""
    file = private_folder / "wf-view.html"
    file.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(address)}">')
    # A browser in the terminal would not return until it is closed.
    threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise WorldForgeError(
            f"port {port} {cause}. Give another with --port, or --port 0 for any that is free"
        ) from None
    # asyncio does this only for its own sockets. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
