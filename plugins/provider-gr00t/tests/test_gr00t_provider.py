import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgpack
import numpy as np
import pytest

from support.commands import wf
from support.gr00t_server import Server, from_npy, npy
from support.logs import every_byte
from worldforge_host import ProviderError, WorldForge, WorldForgeError, run_benchmark
from worldforge_provider_gr00t import Gr00tProvider

FRAMES = np.full((2, 4, 4, 3), 7, np.uint8)


def client(server, **options):
    return Gr00tProvider(host="127.0.0.1", port=server.port, **options)


def info(arm=(0.5, 1.0), **changes):
    return {
        "observation": {"video.front": FRAMES, "state.arm": [list(arm)], "task": "lift", **changes}
    }


def values(result):
    return [action.parameters["values"] for action in result.actions]


@pytest.fixture(params=[1, 2, 3])
def server(request):
    with Server(request.param) as server:
        yield server


def test_the_dialect_is_detected_and_any_form_of_observation_works(server):
    nested = {
        "video": {"front": [FRAMES.tolist()]},
        "state": {"arm": np.array([[[0.5, 1.0]]])},
        "language": {"task": [["lift"]]},
    }
    provider = client(server)
    for each in (info(), {"observation": nested}):
        assert values(provider.select_actions(info=each)) == [
            [0.5 + n, 1.0 + n, 7.0] for n in range(4)
        ]
    provider.reset()
    assert provider.runtime_manifest()["dialect"] == server.dialect
    resets = ["reset"] * (server.dialect > 1)
    assert server.endpoints == ["get_modality_config", "get_action", "get_action", *resets]


@pytest.mark.parametrize("dialect", [2, 3])
def test_the_sim_wrapper_takes_flat_keys(dialect):
    with Server(dialect, flat=True) as server:
        assert values(client(server, flat=True).select_actions(info=info()))[0] == [0.5, 1.0, 7.0]


def test_the_dialect_can_be_set_and_both_encodings_are_read():
    with Server(3) as server:
        with pytest.raises(ProviderError, match="the GR00T server failed"):
            client(server, dialect=2).select_actions(info=info())
        server.decode = from_npy  # It goes on answering in its own encoding.
        assert values(client(server, dialect=2).select_actions(info=info()))[0] == [0.5, 1.0, 7.0]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (
            {"video.front": FRAMES / 255},
            r"uint8 with the shape \(1, 2, height, width, 3\).*not float64",
        ),
        ({"video.front": FRAMES[:1]}, r"not uint8 with \(1, 4, 4, 3\)"),
        ({"state.arm": None}, "state.arm must be float32 .* and is missing"),
        ({"state.arm": [[float("nan")]]}, "must be finite"),
        ({"task": ["a", "b"]}, "one text"),
        ({"language.task": np.array(["a", "b"])}, "one text"),
        ({"state.leg": [[1.0]]}, "takes no state.leg"),
    ],
)
def test_a_wrong_observation_is_refused_before_it_is_sent(changes, complaint):
    with Server(2) as server, pytest.raises(WorldForgeError, match=complaint):
        client(server, strict=True).select_actions(info=info(**changes))
    assert "get_action" not in server.endpoints


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (np.array(["lift"]), "lift"),
        (np.array([["lift"]], object), "lift"),
        ([np.array(["lift"])], "lift"),
        (np.array("lift"), "lift"),
        ("", ""),
    ],
)
def test_language_may_be_an_array_or_empty(given, sent):
    with Server(2) as server:
        maps = []
        server.decode = lambda value: maps.append(value) or from_npy(value)
        for language in ({"task": given}, {"language": {"task": given}}):
            observation = {"video.front": FRAMES, "state.arm": [[1.0]], **language}
            client(server, strict=True).select_actions(info={"observation": observation})
    assert [each["task"] for each in maps if "task" in each] == [[[sent]]] * 2


@pytest.mark.slow
def test_the_servers_first_inference_is_outside_the_measurements():
    with Server(2) as server:
        server.delays = [2.0]
        env = {"GROOT_POLICY_HOST": "127.0.0.1", "GROOT_POLICY_PORT": str(server.port)}
        report = wf("benchmark", "--provider", "gr00t", "--format", "json", env=env).json
    (result,) = report["results"]
    assert (result["success_count"], server.endpoints.count("get_action")) == (5, 6)
    assert result["max_latency_ms"] < 2000


def test_a_refused_warmup_is_noted_and_an_unanswered_one_fails():
    with Server(2) as server:
        provider, events = client(server, timeout_ms=700, retries=0), []
        provider.event_handler, server.reply = events.append, {"error": "arm has 7 values"}
        provider.warmup()
        assert [(event.operation, event.phase) for event in events] == [("warmup", "refused")]
        assert "arm has 7 values" in events[0].message
        server.delays = [1.0]
        with pytest.raises(ProviderError, match="within 700 ms"):
            provider.warmup()


def test_the_hosts_timeout_ends_the_wait_in_a_warmup_with_no_further_attempt():
    with Server(2) as server, WorldForge(timeout=1) as forge:
        events, server.delays = [], [1.5]
        provider = client(server, retries=3)
        provider.event_handler = events.append
        forge.register(provider)
        run_benchmark("gr00t", forge=forge, iterations=1)
    assert [(event.operation, event.phase) for event in events][:1] == [("warmup", "failure")]
    assert "within the time limit" in events[0].message


def test_a_longer_timeout_of_the_host_replaces_the_default_wait(monkeypatch):
    monkeypatch.setattr("worldforge_provider_gr00t.client._DEFAULT_WAIT_MS", 100)
    with Server(2) as server, WorldForge(timeout=60) as forge:
        server.delays = [0.5]
        assert len(forge.select_actions(client(server, retries=0), info=info()).actions) == 4


@pytest.mark.slow
def test_an_action_request_is_sent_once_and_a_late_reply_is_never_taken(server):
    provider = client(server, timeout_ms=700, retries=3)
    server.delays = [1.0]
    with pytest.raises(ProviderError, match="within 700 ms"):
        provider.select_actions(info=info(arm=[1.0]))
    assert values(provider.select_actions(info=info(arm=[2.0])))[0] == [2.0, 7.0]
    assert server.endpoints.count("get_action") == 2


def test_a_reset_is_retried_while_the_server_finishes_an_abandoned_request():
    with Server(2) as server:
        provider, events, server.delays = client(server, timeout_ms=700, retries=9), [], [1.8]
        provider.event_handler = events.append
        with pytest.raises(ProviderError, match=r"within 700 ms$"):
            provider.select_actions(info=info())
        provider.reset()
    assert (events[0].operation, events[0].phase, events[0].max_attempts) == ("reset", "retry", 10)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").absolute(),)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (lambda: {"error": "out of memory"}, "failed: out of memory"),
        (lambda: b"ERROR", "N1 server"),
        (lambda: pickle.dumps(Trap()), "cannot be read"),
        (lambda: msgpack.packb({"arm": npy(np.array([Trap()]))}), "cannot be read"),
        (lambda: {"arm": np.array([Trap()])}, "cannot be read"),
        (lambda: {"arm": {b"nd": True, b"type": "<f4", b"shape": [9], b"data": b"1234"}}, "fill"),
        (lambda: [{"arm": np.zeros((1, 4, 2)), "grip": np.zeros((1, 3, 1))}, {}], "action grip"),
        (lambda: [{"arm": np.full((1, 4, 2), np.nan)}, {}], "finite"),
    ],
)
def test_a_bad_reply_is_an_error_and_the_next_call_works(reply, complaint):
    with Server(3) as server:
        provider, server.reply = client(server), reply()
        with pytest.raises(ProviderError, match=complaint):
            provider.select_actions(info=info())
        server.reply = None
        assert provider.select_actions(info=info()).action_horizon == 4
    assert not Path("unpickled").exists()


def test_threads_each_get_their_own_answer(server):
    provider = client(server)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: provider.select_actions(info=info(arm=[n])), range(40))
    assert [values(result)[0][0] for result in results] == list(range(40))


@pytest.mark.slow
def test_a_benchmark_needs_only_the_variables_and_logs_no_token():
    with Server(3, token="sesame") as server:
        env = {"GROOT_POLICY_HOST": "127.0.0.1", "GROOT_POLICY_PORT": str(server.port)}
        command = ("benchmark", "--preset", "prepared-host", "--format", "json")
        assert "wants a token" in wf(*command, env=env, expect=2).errors
        env |= {"GROOT_POLICY_API_TOKEN": "sesame"}
        report = wf(*command, env=env).json
        server.reply = {"error": "sesame is overdrawn"}
        assert "[redacted] is overdrawn" in wf(*command, env=env, expect=3).errors
    (result,) = report["results"]
    assert result["success_count"] == 3
    manifest = report["provenance"]["runtime_manifests"]["gr00t"]
    assert manifest["modalities"]["video"] == {
        "keys": ["front"],
        "delta_indices": [-1, 0],
        "steps": 2,
    }
    assert manifest["server"] == f"127.0.0.1:{server.port}"
    assert b"sesame" not in every_byte()


def test_a_missing_or_bad_setting_is_named():
    assert "GROOT_POLICY_HOST" in wf("benchmark", "--provider", "gr00t", expect=2).errors
    env = {"GROOT_POLICY_HOST": "127.0.0.1", "GROOT_POLICY_PORT": "many"}
    errors = wf("benchmark", "--provider", "gr00t", env=env, expect=2).errors
    assert "GROOT_POLICY_PORT must be a whole number" in errors


@pytest.mark.parametrize("sizes", [{"image_size": -1}, {"state_widths": {"arm": 0}}])
def test_a_size_below_1_is_refused(sizes):
    with pytest.raises(WorldForgeError, match=" 1 or more"):
        Gr00tProvider(**sizes)
