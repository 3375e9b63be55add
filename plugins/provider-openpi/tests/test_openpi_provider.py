import logging
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgpack
import numpy as np
import pytest
import trustme

from support.commands import wf
from support.logs import every_byte, query
from support.openpi_server import Server, encode
from worldforge_host import ProviderError, WorldForgeError, evaluate, run_benchmark
from worldforge_policy_client import channel
from worldforge_provider_openpi import OpenPiProvider

STATE = np.array([0.5, 1.0], np.float32)
FRAME = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
KEY = "plainwords"  # Nothing about it looks like a secret.


def client(server, **options):
    return OpenPiProvider(host="127.0.0.1", port=server.port, **options)


def echo(request):
    return np.stack([request["observation"]] * 3)


def still(request):
    return np.zeros((3, 1), np.float32)


def test_without_a_host_nothing_is_contacted():
    provider = OpenPiProvider()
    assert provider.health().details == "needs --option openpi.host=HOST"
    with pytest.raises(WorldForgeError, match=r"openpi\.host"):
        provider.act(STATE)


def test_arrays_arrive_as_arrays_and_uncompressed():
    with Server(echo) as server:
        chunk = client(server, chunk_steps=2).act(STATE, instruction="lift")
    assert (chunk.tolist(), chunk.dtype) == ([[0.5, 1.0]] * 2, np.float32)
    assert server.requests[0].keys() == {"observation", "prompt"}
    assert server.requests[0]["prompt"] == "lift"
    assert "Sec-WebSocket-Extensions" not in server.handshakes[0]
    assert "Authorization" not in server.handshakes[0]


def test_megabytes_pass_both_ways():
    state = np.arange(500_000.0)
    with Server(echo) as server:
        assert (client(server).act(state) == state).all()


def test_libero_gets_its_keys_and_padded_frames():
    observation = {"front": FRAME[:112], "hand": FRAME, "joints": np.arange(8.0)}
    inputs = {"observation/image": "front", "observation/wrist_image": "hand"}
    with Server(still) as server:
        with pytest.raises(WorldForgeError, match=r"front.*hand.*option inputs"):
            client(server, robot="libero").act(observation)
        provider = client(server, robot="libero", inputs=inputs, orientation="rotate180")
        provider.act(observation, instruction="lift")
    (request,) = server.requests
    padded = np.pad(FRAME[111::-1, ::-1], ((56, 56), (0, 0), (0, 0)))
    assert np.array_equal(request.pop("observation/image"), padded)
    assert np.array_equal(request.pop("observation/wrist_image"), FRAME[::-1, ::-1])
    assert request.pop("observation/state").tolist() == list(range(8))
    assert request == {"prompt": "lift"}


def test_aloha_gets_a_map_of_frames_with_their_channels_first():
    with Server(still) as server:
        client(server, robot="aloha").act({"pixels": {"top": FRAME}, "agent_pos": np.zeros(14)})
    (request,) = server.requests
    assert (request.keys(), request["images"].keys()) == ({"images", "state"}, {"cam_high"})
    assert np.array_equal(request["images"]["cam_high"][2], FRAME[..., 2])


def test_alohas_wrist_does_not_get_a_spare_camera():
    observation = {"cam_high": FRAME, "cam_low": FRAME, "state": np.zeros(14)}
    with Server(still) as server, pytest.raises(WorldForgeError, match="wrist is cam_low"):
        client(server, robot="aloha").act(observation)


@pytest.mark.parametrize(("options", "used"), [({}, 5), ({"chunk_steps": 8}, 8)])
def test_libero_uses_five_actions_of_a_chunk_by_default(options, used):
    observation = {"agentview": FRAME, "wrist": FRAME, "state": np.zeros(8)}
    with Server(lambda request: np.zeros((10, 7))) as server:
        assert len(client(server, robot="libero", **options).act(observation)) == used


def test_the_report_names_the_prompt_as_the_server_gets_it():
    with Server(still) as server:
        options = {"openpi.host": f"127.0.0.1:{server.port}", "control.instruction": "swing"}
        options["control.max_steps"] = 1
        report = evaluate(env="Pendulum-v1", provider="openpi", options=options, episodes=1)
    (mapping,) = report.to_dict()["provenance"]["input_mappings"]
    assert [row["input"] for row in mapping["inputs"]] == list(server.requests[0])


def test_an_error_of_several_lines_is_quoted_whole():
    def mismatched(request):
        raise TypeError("shapes differ:\n  got (8,)\nexpected (14,)")

    with Server(mismatched) as server, pytest.raises(ProviderError) as raised:
        client(server).act(STATE)
    cause, where = str(raised.value).split("\nOn the server:\n")
    assert cause.endswith("failed: TypeError: shapes differ:\n  got (8,)\nexpected (14,)")
    assert "in mismatched" in where


def test_a_traceback_is_quoted_cause_first_and_the_next_call_reconnects():
    with Server(echo) as server:
        provider = client(server)
        failed = rf"server at ws://127.0.0.1:{server.port} failed: KeyError: 'observation'\n"
        with pytest.raises(ProviderError, match=failed):
            provider.act({"state": STATE})
        assert provider.act(STATE).shape == (3, 2)
    assert (len(server.handshakes), len(server.requests)) == (2, 2)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        pytest.param(lambda: time.sleep(2) or np.ones((3, 1)), "gave no answer in", id="slow"),
        pytest.param(lambda: None, "gave no answer in", id="silent"),
        pytest.param(lambda: 1 / 0, "failed: ZeroDivisionError", id="raising"),
        pytest.param(lambda: b"\xc1\x00", "cannot be read", id="garbled"),
        pytest.param(lambda: encode({"actions": STATE})[:-3], "cannot be read", id="cut"),
        pytest.param(lambda: msgpack.packb([1]), "must be a map", id="list"),
        pytest.param(lambda: encode({"action": STATE}), "no 'actions'", id="misnamed"),
        pytest.param(lambda: np.zeros((0, 1)), "must be numbers", id="empty"),
        pytest.param(lambda: [[1.0], []], "cannot be used", id="ragged"),
        pytest.param(lambda: bytes(65 * 2**20), "more than 64 MiB", id="oversized"),
    ],
)
def test_a_fault_costs_one_episode_and_no_request_is_repeated(fault, complaint):
    def policy(request):
        return fault() if len(server.requests) == 2 else -request["observation"][None, 2:]

    pendulum = partial(evaluate, env="Pendulum-v1", episodes=3)
    steps = {"control.max_steps": 3}
    with Server(policy) as server:
        limit = 1500 if "no answer" in complaint else 60_000
        options = {"openpi.host": f"127.0.0.1:{server.port}", "openpi.timeout_ms": limit}
        failed, *rest = pendulum(provider="openpi", options=options | steps).results
    assert f"ws://127.0.0.1:{server.port}" in failed.error
    assert complaint in failed.error
    in_process = pendulum(policy=lambda observation: -observation[2:], options=steps).results
    assert [result.metrics for result in rest] == [result.metrics for result in in_process[1:]]
    assert len({request["observation"].tobytes() for request in server.requests}) == 2 + 3 + 3
    assert len(server.requests) == 2 + 3 + 3


def test_under_the_hosts_time_limit_the_error_still_names_the_address():
    with Server(lambda request: still(request) if server.requests[1:] else None) as server:
        options = {"openpi.host": "127.0.0.1", "openpi.port": server.port, "control.max_steps": 3}
        failed, recovered = evaluate(
            env="Pendulum-v1", provider="openpi", options=options, episodes=2, timeout=2.5
        ).results
    assert f"127.0.0.1:{server.port} gave no answer" in failed.error
    assert recovered.error is None


def test_a_restart_fails_the_episode_that_it_falls_in_and_no_other():
    with Server(echo) as server:
        provider = client(server)
        provider.act(STATE)
    with Server(echo, port=server.port) as second:
        with pytest.raises(ProviderError, match=f"{server.port} closed the connection"):
            provider.act(STATE)
        assert second.requests == []
        provider.reset()
        provider.act(STATE)
    with pytest.raises(ProviderError, match=f"{server.port} cannot be reached"):
        provider.reset()
    with Server(echo, port=server.port):
        provider.reset()
        provider.act(STATE)
    with Server(echo, port=server.port):
        provider.reset()
        assert provider.act(STATE).shape == (3, 2)


def test_a_server_that_comes_back_as_another_is_refused():
    with Server(echo, metadata={"checkpoint": "a"}) as server:
        provider = client(server)
        provider.reset()
    with Server(echo, metadata={"checkpoint": "b"}, port=server.port) as second:
        for call in (provider.reset, partial(provider.act, STATE)):
            with pytest.raises(ProviderError, match="'checkpoint' went from 'a' to 'b'"):
                call()
    assert second.requests == []


def test_a_server_that_never_greets_or_stops_reading_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        provider = OpenPiProvider(host="127.0.0.1", port=mute.getsockname()[1], timeout_ms=200)
        with pytest.raises(ProviderError, match="cannot be reached in time"):
            provider.reset()

    def stop_reading(connection, request):
        threading.Thread(target=connection.recv_flow_control.acquire).start()
        held.append(connection.recv_flow_control)

    held = []
    with Server(echo, process_request=stop_reading) as server:
        with pytest.raises(ProviderError, match="did not take the request in time"):
            client(server, timeout_ms=1000).act(np.zeros(4_000_000))
        held[0].release()


def test_inference_that_blocks_the_server_outlasts_any_keepalive(monkeypatch):
    impatient = partial(channel.connect, ping_interval=0.05, ping_timeout=0.05)
    monkeypatch.setattr(channel, "connect", impatient)

    def blocking(request):
        with connections[0].protocol_mutex:  # Nothing is read or written meanwhile.
            time.sleep(0.5)
        return echo(request)

    connections = []
    with Server(blocking, process_request=lambda one, _: connections.append(one)) as server:
        assert client(server).act(STATE).shape == (3, 2)


def test_the_servers_own_pings_are_answered_between_calls():
    with Server(echo, ping_interval=0.05, ping_timeout=0.5) as server:
        provider = client(server)
        provider.act(STATE)
        time.sleep(0.8)
        assert provider.act(STATE).shape == (3, 2)


def test_a_reset_sends_nothing_as_the_policy_would_take_it_for_an_observation():
    with Server(lambda _: np.array([[len(server.requests)]])) as server:
        provider = client(server)
        for count in (1, 2):
            provider.reset()
            assert provider.act(STATE).tolist() == [[count]]


def test_threads_get_their_own_answers():
    with Server(echo) as server, ThreadPoolExecutor(4) as threads:
        chunks = threads.map(client(server).act, np.arange(40.0)[:, None])
        assert [chunk[0, 0] for chunk in chunks] == list(range(40))


def test_the_metadata_is_in_the_provenance(forge):
    metadata = {"reset_pose": STATE, "hz": np.int64(50), "stats": np.zeros(300), "low": -np.inf}
    with Server(still, metadata=metadata) as server:
        forge.register(client(server, model="pi05_libero"))
        report = run_benchmark("openpi", forge=forge, iterations=1).to_dict()
    manifest = report["provenance"]["runtime_manifests"]["openpi"]
    assert manifest["server"] == f"ws://127.0.0.1:{server.port}"
    assert manifest["revision"] == "pi05_libero"
    assert manifest["server_metadata"].pop("stats")["shape"] == [300]
    assert manifest["server_metadata"] == {"reset_pose": [0.5, 1.0], "hz": 50, "low": "-inf"}


@pytest.mark.parametrize("metadata", [b"\xc1", b"\x81\xa1a" + b"\x91" * 100 + b"\x00"])
def test_metadata_that_is_garbled_or_too_deep_is_refused(metadata):
    with (
        Server(echo, metadata=metadata) as server,
        pytest.raises(ProviderError, match=f"{server.port} sent .* cannot be read"),
    ):
        client(server).runtime_manifest()


def leak(request):
    raise ValueError(f"out of credit for {KEY}")


@pytest.mark.parametrize("by_variable", [False, True])
def test_the_key_is_sent_and_never_logged(by_variable):
    given = () if by_variable else ("--option", f"openpi.api_key={KEY}")
    with Server(leak, key=KEY, metadata={"user": KEY}) as server:
        done = wf(
            *("eval", "--env", "Pendulum-v1", "--provider", "openpi", "--episodes", 1, *given),
            *("--option", f"openpi.host=127.0.0.1:{server.port}"),
            env={"OPENPI_API_KEY": f"{KEY}\n" if by_variable else ""},
            expect=3,
        )
    assert b"out of credit for [redacted]" in every_byte()
    assert KEY.encode() not in every_byte() + done.raw + done.errors.encode()


def test_a_wrong_key_is_named_as_the_cause_and_not_printed(caplog):
    caplog.set_level(logging.DEBUG)
    with (
        Server(echo, key="another", logger=logging.Logger("server", logging.ERROR)) as server,
        pytest.raises(ProviderError, match=r"wants a valid key \(HTTP 401\)$"),
    ):
        client(server, api_key=KEY).reset()
    assert KEY not in caplog.text
    with pytest.raises(WorldForgeError, match=r"one line of ASCII$"):
        client(server, api_key=f"{KEY}\nmore")


def test_neither_a_redirect_nor_a_proxy_gets_the_request(monkeypatch):
    def redirect(connection, request):
        response = connection.respond(302, "")
        response.headers["Location"] = f"ws://127.0.0.1:{other.port}"
        return response

    with Server(echo) as other, Server(echo, process_request=redirect) as server:
        monkeypatch.setenv("ws_proxy", f"http://127.0.0.1:{other.port}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(ProviderError, match=r"redirect|302"):
            client(server, api_key=KEY).reset()
    assert other.handshakes == []


def test_tls_needs_a_certificate_that_is_trusted(monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Server(echo, ssl=context) as server:
        provider = OpenPiProvider(host="wss://127.0.0.1", port=server.port)
        with pytest.raises(ProviderError, match="certificate verify failed"):
            provider.reset()
        authority.cert_pem.write_to_path("authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        assert provider.act(STATE).shape == (3, 2)


@pytest.mark.parametrize(
    ("options", "key", "shape"),
    [
        ((), "observation/state", (8,)),
        (("robot=droid",), "observation/joint_position", (7,)),
        (('inputs={"observation/state": "agent_pos"}',), "observation/state", (8,)),
        (('inputs={"eye": "pixels"}', "image_size=32"), "eye", (32, 32, 3)),
    ],
)
def test_a_benchmark_needs_no_input_file(options, key, shape):
    with Server(still) as server:
        options = [f"host=127.0.0.1:{server.port}", *options]
        flags = [part for option in options for part in ("--option", f"openpi.{option}")]
        wf("benchmark", "--provider", "openpi", "--iterations", 3, *flags)
    assert [request[key].shape for request in server.requests] == [shape] * (1 + 3)
    assert query("SELECT phase FROM events WHERE kind = 'provider.call'") == [("success",)] * 3
