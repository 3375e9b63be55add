import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from support.fakes import Chooser, Exact, payload
from support.logs import blob, payloads, query
from worldforge_builtin.mock import MockProvider
from worldforge_host import (
    Action,
    BaseProvider,
    EmbeddingResult,
    LogError,
    ProviderCapabilities,
    ProviderError,
    ProviderEvent,
    WorldForge,
    WorldForgeError,
    replay,
)

CALLS = "SELECT provider, operation, phase FROM events WHERE kind = 'provider.call'"
NOOP = Action("noop")


class Scripted(BaseProvider):
    def __init__(self, script, **options):
        super().__init__("scripted", capabilities=ProviderCapabilities(embed=True), **options)
        self.script = script

    def embed(self, *, text):
        return self.script(self)


def vector(provider=None):
    return EmbeddingResult("p", "m", [1.0])


def test_each_operation_is_one_event_with_its_request_and_response(forge):
    forge.register(Chooser())
    forge.predict(forge.create_world("w").to_dict(), NOOP, 2, "mock")
    forge.embed("mock", text="hello")
    forge.score_actions("chooser", info={"pixels": np.ones(3)}, action_candidates=[1, 2])
    forge.select_actions("chooser", info={"a": 1})
    assert query(CALLS) == [
        ("mock", "predict", "success"),
        ("mock", "embed", "success"),
        ("chooser", "score", "success"),
        ("chooser", "policy", "success"),
    ]
    predict, embed, *_ = (call["blobs"] for call in payloads("provider.call"))
    assert json.loads(blob(embed["request"])) == {"text": "hello"}
    assert json.loads(blob(embed["response"]))["vector"][:2] == [0.1034, 0.1931]
    assert "history" not in json.loads(blob(predict["request"]))["world_state"]
    assert payloads("provider.note") == []


def test_the_time_of_the_call_is_measured_not_reported(forge):
    forge.embed(Scripted(lambda _: time.sleep(0.02) or vector()), text="a")
    assert query("SELECT duration_ms >= 20 FROM events WHERE kind = 'provider.call'") == [(1,)]


def test_equal_work_has_equal_digests(forge):
    state = forge.create_world("w").to_dict()
    for _ in range(2):
        forge.predict(state, Action.spawn_object("cube"), 1, "mock")
    first, second = payloads("provider.call")
    assert first["blobs"] == second["blobs"]


def spoiled(provider):
    result = vector()
    result.vector.append(float("nan"))
    return result


@pytest.mark.parametrize("script", [lambda _: None, lambda _: [1.0], spoiled])
def test_invalid_result_is_a_failure(forge, script):
    with pytest.raises(ProviderError, match="invalid result from embed"):
        forge.embed(Scripted(script), text="a")
    assert query(CALLS) == [("scripted", "embed", "failure")]


@pytest.mark.parametrize(
    "state", [{}, {"schema_version": 1, "id": "w", "name": "w", "provider": "p", "scene": []}]
)
def test_a_malformed_state_is_a_failure_and_leaves_the_world_as_it_was(forge, state):
    class Garbling(Exact):
        def spoil(self, _):
            return state

    forge.register(Garbling())
    world = forge.create_world("w", "exact")
    before = world.to_dict()
    with pytest.raises(ProviderError, match="invalid result from predict: state"):
        world.predict(NOOP)
    assert world.to_dict() == before


def test_exceptions_pass_through_from_a_base_provider_and_are_wrapped_otherwise(forge):
    with pytest.raises(ZeroDivisionError):
        forge.embed(Scripted(lambda _: 1 / 0), text="a")
    with pytest.raises(ProviderError, match="SystemExit"):
        forge.embed(Scripted(lambda _: sys.exit(0)), text="a")

    class Broken(Chooser):
        def select_actions(self, *, info):
            raise KeyError

    with pytest.raises(ProviderError, match=r"'chooser' failed: KeyError$"):
        forge.select_actions(Broken(), info={})
    failures = payloads("provider.call")
    assert [each["error_type"] for each in failures] == [
        "ZeroDivisionError",
        "SystemExit",
        "KeyError",
    ]
    assert "Broken.select_actions" in json.loads(blob(failures[-1]["blobs"]["traceback"]))[-1]


def test_a_provider_can_change_neither_the_caller_nor_the_log(forge):
    class Meddling:
        name, profile = "meddling", None

        def predict(self, world_state, action, steps):
            action.parameters["meddled"] = world_state["metadata"]["meddled"] = True
            self.kept = payload(world_state)
            return self.kept

        def score_actions(self, *, info, action_candidates):
            info["pixels"][:] = 9
            action_candidates.clear()
            return Chooser().score_actions(info=info, action_candidates=action_candidates)

    meddling, state, action = Meddling(), forge.create_world("w").to_dict(), Action("noop")
    result = forge.predict(state, action, 1, meddling)
    meddling.kept.state["name"] = "later"
    info, candidates = {"pixels": np.zeros(2)}, [1, 2]
    forge.score_actions(meddling, info=info, action_candidates=candidates)
    assert (state["metadata"], action.parameters) == ({"name": "w"}, {})
    assert (result.state["name"], info["pixels"].sum(), candidates) == ("w", 0, [1, 2])
    predict, score = (call["blobs"] for call in payloads("provider.call"))
    assert b"meddled" not in blob(predict["request"])
    assert b"[1,2]" in blob(score["request"])


def retrying(provider):
    provider._emit_event(ProviderEvent("x", "embed", "retry", 1, 3, status_code=503))
    helper = threading.Thread(
        target=provider.event_handler, args=[ProviderEvent("x", "o", "aside")]
    )
    helper.start()
    helper.join()
    provider._emit_operation_event("embed", phase="success", duration_ms=1.0)
    return vector()


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("shared_handler", [False, True])
def test_a_providers_own_events_are_notes_and_nothing_is_counted_twice(timeout, shared_handler):
    seen = []
    with WorldForge(event_handler=seen.append, timeout=timeout) as forge:
        forge.register(Scripted(retrying, event_handler=seen.append if shared_handler else None))
        forge.embed("scripted", text="a")
    assert sorted(event.phase for event in seen) == ["aside", "retry", "success"]
    assert query(CALLS) == [("scripted", "embed", "success")]
    assert {"attempt": 1, "max_attempts": 3, "status_code": 503} in payloads("provider.note")
    assert len(payloads("provider.note")) == 3


def test_an_event_is_logged_as_it_was_emitted_and_an_invalid_one_fails_the_call(forge):
    def reusing(provider):
        event = ProviderEvent("x", "embed", "retry", 1, 3)
        provider._emit_event(event)
        event.phase = "success"
        provider._emit_event(event)
        event.metadata["session"] = object()
        provider._emit_event(event)

    with pytest.raises(WorldForgeError, match="ProviderEvent metadata"):
        forge.embed(Scripted(reusing), text="a")
    assert query("SELECT kind, phase FROM events WHERE provider = 'scripted'") == [
        ("provider.note", "retry"),
        ("provider.note", "success"),
        ("provider.call", "failure"),
    ]


def test_event_handler_is_notified_once_for_each_call():
    seen, direct = [], []
    with WorldForge(event_handler=seen.append) as forge:
        forge.embed("mock", text="a")
        with pytest.raises(ProviderError):
            forge.embed(Scripted(lambda _: None), text="a")
    MockProvider(event_handler=direct.append).embed(text="a")
    assert [(event.provider, event.phase) for event in seen + direct] == [
        ("mock", "success"),
        ("scripted", "failure"),
        ("mock", "success"),
    ]


def test_a_hung_call_fails_and_retires_its_instance_with_its_late_events():
    release, emitted = threading.Event(), threading.Event()

    def hang(provider):
        provider._emit_event(ProviderEvent("x", "embed", "early"))
        release.wait()
        provider._emit_event(ProviderEvent("x", "embed", "late"))
        emitted.set()
        return vector()

    hanging = Scripted(hang)
    with WorldForge(timeout=0.5) as forge:
        with pytest.raises(ProviderError, match=r"no answer within 0\.5 s"):
            forge.embed(hanging, text="a")
        release.set()
        emitted.wait()
        with pytest.raises(ProviderError, match="retired"):
            forge.embed(hanging, text="a")
    assert query("SELECT phase FROM events WHERE provider = 'scripted'") == [
        ("early",),
        ("failure",),
        ("failure",),
    ]


def test_a_plugins_retired_instance_is_replaced(site):
    source = """
        import os, time
        from worldforge.models import EmbeddingResult

        class Sticky:
            name, profile = "sticky", None

            def embed(self, *, text):
                time.sleep(600 if text == "hang" else 0)
                return EmbeddingResult("p", "m", [os.getpid()])
    """
    site.install("sticky", source, providers={"sticky": "Sticky"})
    with WorldForge(timeout=1) as forge:
        first = forge.embed("sticky", text="go").vector
        with pytest.raises(ProviderError, match="no answer"):
            forge.embed("sticky", text="hang")
        assert forge.embed("sticky", text="go").vector != first


def test_adhoc_calls_form_one_run_that_ends_at_exit_and_is_skipped_by_latest():
    script = "import worldforge as w; f = w.WorldForge(); [f.embed('mock', text=t) for t in 'ab']"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert query("SELECT kind, operation, phase FROM events") == [
        ("run.started", "adhoc", None),
        ("provider.call", "embed", "success"),
        ("provider.call", "embed", "success"),
        ("run.finished", None, "completed"),
    ]
    with pytest.raises(LogError, match="no evaluation or benchmark"):
        replay()


def test_a_forked_process_gets_a_run_of_its_own():
    script = """if True:
        import os, worldforge
        forge = worldforge.WorldForge()
        forge.embed("mock", text="before")
        child = os.fork()
        forge.embed("mock", text="after")
        if child:
            os.waitpid(child, 0)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert sorted(query("SELECT count(*) FROM events GROUP BY run_id")) == [(3,), (4,)]


def test_objects_add_capabilities_to_a_name_and_a_base_provider_replaces_it(forge):
    forge.register_cost(Chooser())
    assert forge.provider_profile("chooser").capabilities.enabled_names() == ["score"]
    forge.register_policy(Chooser())
    with pytest.raises(WorldForgeError, match="already registered for score"):
        forge.register_cost(Chooser())
    with pytest.raises(WorldForgeError, match="has none of embed"):
        forge.register_embedder(Chooser())
    forge.register(Exact())
    assert {"chooser", "exact", "mock"} <= set(forge.providers())
    replacement = Scripted(vector)
    replacement.name = "mock"
    forge.register_provider(replacement)
    assert forge.embed("mock", text="a") == vector()
    with pytest.raises(ProviderError, match="unknown provider 'absent'"):
        forge.embed("absent", text="a")
    with pytest.raises(ProviderError, match="does not support embed"):
        forge.embed("chooser", text="a")


def test_logged_policy_response_equals_result_to_dict(forge):
    result = forge.select_actions(Chooser(), info={})
    (call,) = payloads("provider.call")
    logged = json.loads(blob(call["blobs"]["response"]))
    assert list(logged.items()) == list(result.to_dict().items())
