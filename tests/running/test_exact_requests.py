"""A recorded answer serves only the very request that got it."""

import enum
import json
import math
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

from support import asking
from support.commands import new_run, wf
from support.logs import query
from worldforge_host import Action, PredictionPayload, ProviderError, WorldForgeError, replay

DESCRIBER = ("--provider", f"{asking.__file__}:Describer")
JSON = ("--format", "json")


def evaluated(suite):
    return new_run("eval", "--suite", f"{asking.__file__}:{suite}", *DESCRIBER)


def rescored(run_id, suite, *flags, expect=0):
    suite = ("--suite", f"{asking.__file__}:{suite}")
    return wf("rescore", run_id, *suite, *flags, *JSON, expect=expect).json["results"]


@pytest.mark.slow
def test_request_matches_itself_and_no_similar_value():
    run_id = evaluated("look_alikes")
    results = replay(run_id).to_dict()["results"]
    assert [result["metrics"]["saw"] for result in results] == [
        "{0: 1.0}",
        "'/data/demo_0/obs'",
        "(1, (2, 3))",
        repr(np.float32(0.5)),
        "{'cookie_box': 'on_table'}",
        "b'/tmp/a token=1abc'",
        "<Mode.FAST: 'fast'>",
    ]
    assert rescored(run_id, "look_alikes") == results
    others = rescored(run_id, "look_alikes", "--option", "look_alikes.other=true", expect=3)
    assert ["its request differs" in result["error"] for result in others] == [True] * 7


def test_drift_sends_each_value_as_it_was_or_says_that_it_cannot():
    run_id = evaluated("look_alikes")
    report = wf("drift", run_id, *DESCRIBER, *JSON).json
    reason = "the request holds a Mode, which the log cannot rebuild"
    assert report["not_comparable_reasons"] == {reason: 1}
    phases = "SELECT phase, count(*) FROM events WHERE kind = 'drift.compared' GROUP BY 1"
    assert dict(query(phases)) == {"same": 6, "not_comparable": 1}
    lines = wf("events", run_id, "--kind", "provider.call", "--blobs").text.splitlines()
    shown = [json.loads(line)["blobs"]["request"]["info"]["value"] for line in lines]
    assert shown[0] == {"$items": [[0, 1.0]]}
    assert shown[2] == {"$tuple": [1, {"$tuple": [2, 3]}]}


def test_a_request_that_is_not_recorded_exactly_matches_nothing():
    run_id = evaluated("unmatchable")
    reasons = ["the request was not recorded whole", "the request was redacted"]
    for reason, result in zip(reasons, rescored(run_id, "unmatchable", expect=3), strict=True):
        assert f"{reason}, so it cannot be matched" in result["error"]
    report = wf("drift", run_id, *DESCRIBER, *JSON, expect=3).json
    assert report["not_comparable_reasons"] == dict.fromkeys(reasons, 1)


def test_a_run_of_0_6_is_matched_as_that_version_recorded_it(forge, monkeypatch):
    monkeypatch.setattr("worldforge_host.log.journal.__version__", "0.6.0")
    forge.register(asking.Describer())
    asking.asking({"tuple": [1, [2, 3]], "scalar": 0.5}).run_report("describer", forge=forge)
    results = rescored("latest", "look_alikes", expect=3)
    assert [result["scenario"] for result in results if result["passed"]] == ["tuple", "scalar"]


@pytest.mark.parametrize(
    "value",
    [
        np.str_("fast"),
        np.float64(0.5),
        enum.StrEnum("Speed", "FAST").FAST,
        [(1, b"a"), {0: math.nan}, 2**70],
        OrderedDict(a=[np.ones((2, 1), "u1").T]),
        namedtuple("Point", "x y")(1, [2]),
    ],
    ids=repr,
)
def test_a_provider_gets_each_value_with_its_own_type(forge, value):
    result = forge.score_actions(asking.Describer(), info={"value": value}, action_candidates=[0])
    assert result.metadata["saw"] == repr(value)


class Filming:
    name, profile = "filming", None

    def predict(self, world_state, action, steps):
        return PredictionPayload(world_state, 1.0, 1.0, [bytes(steps)], {}, 0.0)


def test_a_value_past_the_limit_of_a_blob_fails_only_its_own_call(forge, monkeypatch):
    monkeypatch.setattr("event_store.blobs.LARGEST_BLOB", 5000)
    forge.register(asking.Describer())
    forge.register(Filming())
    state = forge.create_world("w").to_dict()
    with pytest.raises(WorldForgeError, match=r"5,001 bytes cannot be logged.*5,000"):
        forge.score_actions("describer", info={"value": bytes(5001)}, action_candidates=[0])
    with pytest.raises(ProviderError, match="5,001 bytes cannot be logged"):
        forge.predict(state, Action("noop"), 5001, "filming")
    forge.predict(state, Action("noop"), 5000, "filming")
    forge.close()
    calls = query("SELECT phase, duration_ms IS NULL FROM provider_calls")
    assert calls == [("failure", 1), ("failure", 0), ("success", 0)]
    wf("verify")
