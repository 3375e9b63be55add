"""A server of openpi's protocol on loopback. Its coding of arrays shares nothing with ours."""

import threading
import traceback
from contextlib import suppress

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve


def encode(message):
    def one(value):
        if isinstance(value, np.generic):
            return {b"__npgeneric__": True, b"data": value.item(), b"dtype": value.dtype.str}
        about = {b"dtype": value.dtype.str, b"shape": value.shape}
        return {b"__ndarray__": True, b"data": value.tobytes("C"), **about}

    return msgpack.packb(message, default=one)


def decode(frame):
    """As in openpi, an array whose keys are text stays a dict."""

    def one(value):
        if b"__ndarray__" not in value:
            return value
        return np.ndarray(value[b"shape"], value[b"dtype"], value[b"data"])

    return msgpack.unpackb(frame, object_hook=one)


class Server:
    """Serves `policy`, a function of the request. Bytes that it returns are sent as they are."""

    def __init__(self, policy, *, metadata=None, key=None, port=0, **options):
        self.policy, self.metadata, self.key = policy, metadata or {}, key
        self.requests, self.frames, self.handshakes, self._connections = [], [], [], []
        options = {"process_request": self._admit, "max_size": None, "close_timeout": 1} | options
        self._server = serve(self._converse, "127.0.0.1", port, **options)
        self.port = self._server.socket.getsockname()[1]
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for connection in self._connections:
            connection.close()
        self._server.shutdown()
        self._thread.join()

    def _admit(self, connection, request):
        self.handshakes.append(request.headers)
        given = request.headers.get("Authorization")
        if self.key and given != f"Api-Key {self.key}":
            return connection.respond(401, f"{given} is wrong")
        return None

    def _converse(self, connection):
        self._connections.append(connection)
        with suppress(ConnectionClosed):
            is_raw = isinstance(self.metadata, bytes)
            connection.send(self.metadata if is_raw else encode(self.metadata))
            for frame in connection:
                self.frames.append(frame)
                self.requests.append(decode(frame))
                try:
                    answer = self.policy(self.requests[-1])
                except Exception:
                    connection.send(traceback.format_exc())
                    connection.close(1011, "Internal server error")
                    return
                if isinstance(answer, bytes):
                    connection.send(answer)
                elif answer is not None:
                    connection.send(encode({"actions": answer, "server_timing": {"infer_ms": 1.0}}))
