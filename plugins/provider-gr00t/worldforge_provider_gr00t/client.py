"""Requests to a policy server over ZeroMQ, with a timeout, retries and recovery."""

import math
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import zmq

from worldforge_host import ProviderError, seconds_left
from worldforge_provider_gr00t.wire import pack, unpack

_LARGEST_REPLY_BYTES = 256_000_000
_DEFAULT_WAIT_MS = 15_000
_LONGEST_WAIT_MS = 2**31 - 1


class RefusedError(ProviderError):
    """The server took the request, and answered it with an error."""


class Connection(NamedTuple):
    host: str
    port: int
    timeout_ms: int | None
    retries: int
    token: str | None


class Client:
    """Threads may share it: each request in flight has a socket to itself."""

    def __init__(self, connection: Connection, on_retry: Callable[[str, int, str], None]) -> None:
        self._connection, self._on_retry = connection, on_retry
        self._idle: deque[zmq.Socket[bytes]] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def request(self, endpoint: str, data: object = None, dialect: int | None = None) -> Any:
        host, port, timeout_ms, retries, token = self._connection
        # The server finishes an abandoned request, so a policy with a state would skip a chunk.
        retries = 0 if endpoint == "get_action" else retries
        message = {"endpoint": endpoint, "data": data or {}} | (
            {"api_token": token} if token else {}
        )
        frame = pack(message, dialect)
        allowed = seconds_left()
        deadline = time.monotonic() + (math.inf if allowed is None else allowed)
        longest_ms = timeout_ms or (_DEFAULT_WAIT_MS if allowed is None else _LONGEST_WAIT_MS)
        for attempt in range(1, retries + 2):
            wait_ms = math.ceil(min(longest_ms, max(deadline - time.monotonic(), 0) * 1000))
            if (reply := self._exchange(frame, wait_ms)) is not None:
                return self._accepted(unpack(reply))
            silence = f"no answer from the GR00T server at {host}:{port} within"
            if wait_ms < longest_ms:  # The host's limit ended the wait, and none is left.
                raise ProviderError(f"{silence} the time limit")
            silence += f" {wait_ms} ms"
            if attempt <= retries:
                self._on_retry(endpoint, attempt, silence)
        raise ProviderError(f"{silence}, in {retries + 1} attempts" if retries else silence)

    def _exchange(self, frame: bytes, wait_ms: int) -> bytes | None:
        try:
            socket = self._idle.pop()
        except IndexError:
            socket = self._connect()
        try:
            socket.rcvtimeo = socket.sndtimeo = wait_ms
            socket.send(frame)
            reply = socket.recv()
        except BaseException as error:
            # A socket that awaits a reply can never send again, and a late reply must not be read.
            socket.close()
            if isinstance(error, zmq.Again):
                return None
            raise
        self._idle.append(socket)
        return reply

    def _connect(self) -> zmq.Socket[bytes]:
        host, port, *_ = self._connection
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        socket.linger = 0
        socket.maxmsgsize, socket.ipv6 = _LARGEST_REPLY_BYTES, host.startswith("[")
        try:
            socket.connect(f"tcp://{host}:{port}")
        except zmq.ZMQError as error:
            socket.close()
            raise ProviderError(f"{host!r} is no host name or address: {error}") from error
        return socket

    def _accepted(self, reply: Any) -> Any:
        if not isinstance(reply, dict) or "error" not in reply:
            return reply
        token, text = self._connection.token, str(reply["error"])
        if text.startswith("Unauthorized"):
            fault = "refuses the token" if token else "wants a token"
            raise ProviderError(f"the GR00T server {fault}: set GROOT_POLICY_API_TOKEN")
        raise RefusedError(
            f"the GR00T server failed: {text.replace(token, '[redacted]') if token else text}"
        )


def _close_all(sockets: deque[zmq.Socket[bytes]]) -> None:
    for socket in sockets:
        socket.close()
