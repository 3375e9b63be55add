"""Serving the app on loopback until Ctrl-C."""

import errno
import socket
import sys
import threading
import webbrowser

import uvicorn

from worldforge_host import WorldForgeError, reading
from worldforge_viewer.addresses import run_address
from worldforge_viewer.app import build_app

_LOOPBACK = "127.0.0.1"


def serve(workspace: str | None, run: str | None, port: int, *, opens_browser: bool) -> None:
    log = reading.Log(workspace)
    page = "/" if run is None else run_address(log.find(run))
    server = uvicorn.Server(uvicorn.Config(build_app(log), log_level="warning", ws="none"))
    with _listening(port) as listener:
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}{page}"
        print(f"Viewing {log.path}. Ctrl-C stops it.", file=sys.stderr)
        print(address, flush=True)
        if opens_browser:  # A browser in the terminal would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run([listener])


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
