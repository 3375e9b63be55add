"""Time logged calls to a policy server, each with two new 224 px frames, against a bare client.

The servers run on loopback in a process of their own, and answer at once. vla-eval's is its own.
The logged side is a whole evaluation, from opening the log to the report. The targets are for
`--record full`. What `--record digests` adds is printed too.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from websockets.sync.client import connect
from websockets.sync.server import serve

from cameras import _panorama
from side_by_side import at_most
from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    evaluate,
)

_CALLS, _ROUNDS, _SIDE = 500, 5, 224
_CHUNK = np.zeros((10, 7), np.float32)
_TEXT = "put the bowl on the plate"

Observations = Callable[[], Iterator[JSONDict]]


def _packer(protocol: str) -> Any:
    def encode(array: NDArray[Any]) -> object:
        form = {"__ndarray__": True, "dtype": array.dtype.str, "shape": array.shape}
        fields = form | {"data": array.tobytes()}
        return {key.encode(): fields[key] for key in fields} if protocol == "openpi" else fields

    return msgpack.Packer(default=encode)


def _unpack(frame: str | bytes) -> Any:
    def decode(value: dict[Any, Any]) -> object:
        if b"__ndarray__" in value:
            return np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])
        if "__ndarray__" in value:
            return np.frombuffer(value["data"], value["dtype"]).reshape(value["shape"])
        return value

    return msgpack.unpackb(frame, object_hook=decode)


def _serve(ports: Any) -> None:
    def converse(connection: Any) -> None:
        pack = _packer("openpi").pack
        connection.send(pack({}))
        for frame in connection:
            _unpack(frame)
            connection.send(pack({"actions": _CHUNK}))

    base = import_module("vla_eval.model_servers.predict").PredictModelServer
    model = type("Still", (base,), {"predict": lambda *_: {"actions": _CHUNK}})()
    vla_eval = import_module("vla_eval.api").serve_background(model)
    with serve(converse, "127.0.0.1", 0, compression=None, max_size=None) as openpi:
        ports.put({"openpi": openpi.socket.getsockname()[1], "vla-eval": vla_eval.port})
        openpi.serve_forever()


@contextmanager
def _servers() -> Iterator[dict[str, int]]:
    context = get_context("spawn")
    process = context.Process(target=_serve, args=(ports := context.Queue(),))
    process.start()
    try:
        yield ports.get(timeout=60)
    finally:
        process.terminate()


def _panning(scene: NDArray[np.uint8]) -> Observations:
    def frame(number: int) -> NDArray[np.uint8]:
        top, left = divmod(number, len(scene) - _SIDE)
        return scene[top : top + _SIDE, left : left + _SIDE].copy()

    return lambda: (
        {"images": {"front": frame(2 * n), "wrist": frame(2 * n + 1)}, "state": np.full(8, n / 9)}
        for n in range(_CALLS)
    )


def _bare(protocol: str, port: int, observations: Observations) -> None:
    pack = _packer(protocol).pack
    with connect(f"ws://127.0.0.1:{port}", compression=None, proxy=None) as connection:
        if protocol == "openpi":
            connection.recv()
        for number, observation in enumerate(observations()):
            if protocol == "openpi":
                connection.send(pack(observation | {"prompt": _TEXT}))
                actions = _unpack(connection.recv())["actions"]
            else:
                envelope = {"type": "observation", "seq": number, "timestamp": time.time()}
                payload = observation | {"task_description": _TEXT}
                connection.send(pack(envelope | {"payload": payload}))
                actions = _unpack(connection.recv())["payload"]["actions"]
            assert actions.shape == _CHUNK.shape


def _logged(
    protocol: str, port: int, observations: Observations, workspace: str, record: Any
) -> None:
    def play(context: EvaluationContext) -> EvaluationScenarioOutcome:
        for observation in observations():
            actions = context.forge.act(context.provider, observation, instruction=_TEXT)
            assert actions.shape == _CHUNK.shape
        return context.outcome(score=1.0, passed=True)

    report = evaluate(
        suite=EvaluationSuite("Cameras", [EvaluationScenario("play", "Act.", ["policy"], play)]),
        provider=protocol,
        options={f"{protocol}.host": "127.0.0.1", f"{protocol}.port": port}
        | ({"vla-eval.cameras": ["front", "wrist"]} if protocol == "vla-eval" else {}),
        record=record,
        workspace=workspace,
    )
    assert report.results[0].passed, report.results[0].error


def _per_call_ms(run: Callable[..., None], *arguments: object) -> float:
    started = time.perf_counter()
    run(*arguments)
    return (time.perf_counter() - started) * 1000 / _CALLS


def main() -> bool:
    noise = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), np.uint8)
    verdicts = []
    with _servers() as ports:
        for protocol, port in ports.items():
            for name, scene in {"a scene": _panorama(), "noise": noise}.items():
                work, rounds = (protocol, port, _panning(scene)), []
                for _ in range(1 + _ROUNDS):
                    with TemporaryDirectory() as folder:
                        bare = _per_call_ms(_bare, *work)
                        full = _per_call_ms(_logged, *work, folder, "full")
                        digests = _per_call_ms(_logged, *work, folder, "digests")
                    rounds.append((bare, full - bare, digests - bare))
                bare, full, digests = map(statistics.median, zip(*rounds[1:], strict=True))
                verdicts.append(at_most(2, full, f"{protocol}, frames of {name}: ms added"))
                print(f"       bare: {bare:.2f} ms a call; added with digests: {digests:.2f} ms")
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
