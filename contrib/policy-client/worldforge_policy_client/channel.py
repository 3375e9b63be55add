"""One WebSocket connection to a server. Nothing is ever sent again, and every wait has an end."""

import logging
import re
import socket
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.sync.client import ClientConnection, connect

from worldforge_host import ProviderError
from worldforge_policy_client import wire
from worldforge_policy_client.address import Address

_LARGEST_REPLY_MIB = 64
_LONGEST_QUOTE = 2000
_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 0.02
_FRAME = re.compile(r'^(  File ".*\n(?:    .*\n)*)', re.MULTILINE)
# At the level DEBUG, websockets would print the header that holds the key.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class RefusedError(ProviderError):
    """The server took a request, and answered it with an error."""


class NoAnswerError(ProviderError):
    """The time ran out. The connection is still open, and the answer may yet arrive on it."""


class Channel:
    """Sends and receives msgpack maps. Deadlines are times of `time.monotonic()`.

    Each error names the server and its address, and never holds `api_key`.
    """

    def __init__(
        self, protocol: str, address: Address, *, bytes_keys: bool, api_key: str | None = None
    ) -> None:
        self._name = f"the {protocol} server at {address}"
        self._address, self._bytes_keys, self._api_key = address, bytes_keys, api_key
        self._connection: ClientConnection | None = None
        self._opened = ExitStack()
        weakref.finalize(self, self._opened.close)

    @property
    def is_open(self) -> bool:
        """Whether there is a connection that neither side has closed."""
        return self._connection is not None and self._connection.state is State.OPEN

    @property
    def was_opened(self) -> bool:
        """Whether there is a connection, be it one whose loss has not been reported yet."""
        return self._connection is not None

    def open(self, deadline: float) -> None:
        """Make a new connection, in place of any that there is."""
        self.close()
        address, key = self._address, self._api_key
        with self._reporting("cannot be reached"):
            # With a socket of our own, neither a proxy nor a redirect takes the key elsewhere.
            wait = min(_until(deadline), _CONNECT_SECONDS)
            plain = self._opened.enter_context(socket.create_connection(address[:2], wait))
            plain.settimeout(None)
            connecting = connect(
                str(address),
                sock=plain,
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                open_timeout=_until(deadline),
                ping_interval=None,  # A server that is busy with inference answers no ping.
                close_timeout=_CLOSE_SECONDS,
                max_size=_LARGEST_REPLY_MIB * 2**20,
                logger=_QUIET,
            )
            self._connection = self._opened.enter_context(connecting)

    def close(self) -> None:
        """Drop the connection, and with it any answer that is still to come."""
        self._connection = None
        self._opened.close()

    def send(self, message: object, deadline: float) -> None:
        """Send one message."""
        frame = wire.pack(message, bytes_keys=self._bytes_keys)
        assert self._connection is not None
        with self._reporting("did not take the request"):
            # A server that stops reading would block a large request for ever.
            _set_timeout(self._connection, _until(deadline))
            self._connection.send(frame)
            _set_timeout(self._connection, None)

    def receive(self, deadline: float) -> dict[Any, Any]:
        """Wait for the next message. A text frame is the server's report of an error."""
        assert self._connection is not None
        wait = _until(deadline)
        with self._reporting("gave no answer"):
            try:
                frame = self._connection.recv(wait)
            except TimeoutError:
                frame = None
        if frame is None:
            raise NoAnswerError(f"{self._name} gave no answer in {wait:.3g} s")
        if isinstance(frame, str):
            self.close()
            raise self.refusal(frame)
        try:
            return wire.unpack(frame)
        except ValueError as error:
            raise self.fault(f"sent a reply that cannot be read: {error}") from None

    def fault(self, problem: str) -> ProviderError:
        """Drop the connection, which can no longer be trusted, and return an error to raise."""
        self.close()
        return ProviderError(f"{self._name} {self.without_key(problem)[:_LONGEST_QUOTE]}")

    def refusal(self, report: str) -> RefusedError:
        """Return an error that quotes the server's own. Of a traceback, it keeps the end."""
        cause, where = self.without_key(report).strip(), ""
        if cause.startswith("Traceback"):
            # The exception follows the last frame, and its text may have several lines.
            *frames, last = _FRAME.split(cause)
            if frames:
                cause, where = last, f"\nOn the server:\n{frames[-1].rstrip()}"
        return RefusedError(
            f"{self._name} failed: {cause[:_LONGEST_QUOTE]}{where[:_LONGEST_QUOTE]}"
        )

    def without_key(self, text: str) -> str:
        """Remove the key from a text of the server's."""
        return text.replace(self._api_key, "[redacted]") if self._api_key else text

    @contextmanager
    def _reporting(self, problem: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, WebSocketException) as error:
            raise self.fault(_explained(error, problem)) from None
        except BaseException:  # After Ctrl-C, the next request would get this one's answer.
            self.close()
            raise


def _set_timeout(connection: ClientConnection, seconds: float | None) -> None:
    # The reading thread may close the socket at any time. The next send or receive tells why.
    with suppress(OSError):
        connection.socket.settimeout(seconds)


def _until(deadline: float) -> float:
    """To a socket, a timeout of 0 means that it should not wait at all, which fails differently."""
    return max(deadline - time.monotonic(), 0.001)


def _explained(error: Exception, problem: str) -> str:
    if isinstance(error, TimeoutError) or isinstance(error.__cause__, TimeoutError):
        return f"{problem} in time"
    if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
        return f"wants a valid key (HTTP {error.response.status_code})"
    if not isinstance(error, ConnectionClosed):
        return f"{problem}: {error}"
    if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG and not error.rcvd_then_sent:
        return f"sent a reply of more than {_LARGEST_REPLY_MIB} MiB, which is refused"
    return f"closed the connection: {error}"
