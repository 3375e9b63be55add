"""A GR00T policy server on loopback, in any dialect. It shares no code with the client."""

import io
import json
import threading
import time

import msgpack
import msgpack_numpy
import numpy as np
import zmq

KEYS = {"video": ["front"], "state": ["arm"], "language": ["task"], "action": ["arm", "grip"]}
DELTAS = {"video": [-1, 0], "state": [0], "language": [0], "action": [0, 1, 2, 3]}


def npy(value):
    buffer = io.BytesIO()
    np.save(buffer, value)
    return {"__ndarray_class__": True, "as_npy": buffer.getvalue()}


def from_npy(value):
    return np.load(io.BytesIO(value["as_npy"])) if "__ndarray_class__" in value else value


class Server:
    """Its policy answers with the state plus the step's number, and the frames' mean as the grip.

    `delays` are the seconds that the next action requests take, and `reply` replaces their answer.
    `seen` has the frames, state and task of each. A `policy` of these gives a chunk of its own.
    """

    def __init__(self, dialect, *, token=None, flat=False, policy=None, **deltas):
        self.dialect, self.token, self.flat = dialect, token, flat or dialect == 1
        self.policy, self.deltas, self.seen = policy, DELTAS | deltas, []
        self.delays, self.reply, self.endpoints = [], None, []
        self.encode = msgpack_numpy.encode if dialect == 3 else npy
        self.decode = msgpack_numpy.decode if dialect == 3 else from_npy
        self._socket = zmq.Context.instance().socket(zmq.REP)
        self.port = self._socket.bind_to_random_port("tcp://127.0.0.1")
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._socket.close(linger=0)

    def _serve(self):
        while not self._stop.is_set():
            if self._socket.poll(20):
                try:
                    reply = self._answer(
                        msgpack.unpackb(self._socket.recv(), object_hook=self.decode)
                    )
                except Exception as error:
                    reply = {"error": repr(error)}
                is_raw = isinstance(reply, bytes)
                self._socket.send(reply if is_raw else msgpack.packb(reply, default=self.encode))

    def _answer(self, request):
        if request.get("api_token") != self.token:
            return {"error": "Unauthorized: Invalid API token"}
        self.endpoints.append(endpoint := request["endpoint"])
        if endpoint == "get_modality_config":
            return {name: self._modality(name) for name in KEYS}
        if endpoint == "get_action":
            time.sleep(self.delays.pop(0) if self.delays else 0)
            return self.reply or self._actions(request["data"])
        return {"ping": {"status": "ok"}, **({"reset": {}} if self.dialect > 1 else {})}[endpoint]

    def _modality(self, name):
        prefix = f"{name}." if self.dialect == 1 and name != "language" else ""
        config = {
            "modality_keys": [prefix + key for key in KEYS[name]],
            "delta_indices": self.deltas[name],
        }
        marker = "__ModalityConfig__" if self.dialect == 3 else "__ModalityConfig_class__"
        return {marker: True, "as_json": json.dumps(config) if self.dialect == 1 else config}

    def _actions(self, data):
        seen = data if self.dialect == 1 else data["observation"]
        if self.flat:
            video, state, (task,) = seen["video.front"], seen["state.arm"], seen["task"]
        else:
            video, state, ((task,),) = (
                seen["video"]["front"],
                seen["state"]["arm"],
                seen["language"]["task"],
            )
        frames, states = ((1, len(self.deltas[name])) for name in ("video", "state"))
        assert (video.dtype, video.shape[:2], video.shape[4]) == (np.uint8, frames, 3)
        assert (state.dtype, state.shape[:2], type(task)) == (np.float32, states, str)
        self.seen.append((video[0], state[0], task))
        arm = state[:, -1:] + np.arange(4, dtype=np.float32)[:, None]
        actions = {"grip": np.full((1, 4, 1), video.mean(), np.float32), "arm": arm}
        if self.policy:
            chunk = np.asarray(self.policy(*self.seen[-1]), np.float32)[None]
            actions = {"grip": chunk[..., -1:], "arm": chunk[..., :-1]}
        if self.flat:
            actions = {f"action.{key}": value for key, value in actions.items()}
        return actions if self.dialect == 1 else [actions, {}]
