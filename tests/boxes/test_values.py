import datetime
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from worldforge_host import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    BBox,
    EmbeddingResult,
    Pose,
    Position,
    PredictionPayload,
    ProviderCapabilities,
    ProviderEvent,
    Rotation,
    SceneObject,
    ScenePhysics,
    StructuredGoal,
    WorldForgeError,
)
from worldforge_host.core.json_values import canonical_json, plain

numbers = st.floats(-1e6, 1e6)
positions = st.builds(Position, numbers, numbers, numbers)
names = st.text("abc", min_size=1)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | numbers | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)
ORIGIN = Position(0, 0, 0)
BOX = BBox.around(ORIGIN)


@given(
    st.one_of(
        positions,
        st.builds(Pose, positions, st.builds(Rotation, numbers, numbers, numbers, numbers)),
        positions.map(BBox.around),
        st.builds(
            SceneObject,
            names,
            positions,
            positions.map(BBox.around),
            names,
            st.booleans(),
            st.dictionaries(names, json_values),
            velocity=st.none() | positions,
            mass=st.none() | st.floats(0.1, 9),
            friction=st.none() | st.floats(0, 1),
        ),
        st.builds(ScenePhysics, gravity=st.none() | positions, ground_height=st.none() | numbers),
        st.builds(Action, names, st.dictionaries(names, json_values)),
    )
)
def test_values_round_trip_through_dicts(value):
    assert type(value).from_dict(plain(value.to_dict(), "it")) == value


def test_dict_forms_are_those_of_0_5():
    assert Action.move_to(1, 2, 3, object_id="a").to_json() == (
        '{"parameters":{"object_id":"a","speed":1.0,"target":{"x":1.0,"y":2.0,"z":3.0}},'
        '"type":"move_to"}'
    )
    assert Action.from_dict({"noop": {"a": 1}}) == Action("noop", {"a": 1})
    assert Action.spawn_object("a").parameters["bbox"]["min"] == {"x": -0.05, "y": 0.45, "z": -0.05}
    entry = {"name": "a", "position": ORIGIN.to_dict(), "bbox": BOX.to_dict()}
    written = SceneObject.from_dict(entry).to_dict()
    assert list(written) == ["id", "name", "pose", "bbox", "is_graspable", "metadata"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Position(0, math.nan, 0), "Position.y must be a finite number"),
        (lambda: Position("1", 0, 0), "Position.x"),
        (lambda: Position(True, 0, 0), "Position.x"),
        (lambda: Position(10**400, 0, 0), "Position.x"),
        (lambda: Position.from_dict({"x": 1}), "needs the key 'y'"),
        (lambda: BBox(Position(1, 0, 0), ORIGIN), "must not exceed"),
        (lambda: SceneObject(" ", ORIGIN, BOX), "name"),
        (lambda: SceneObject("a", ORIGIN, BOX, mass=0), "mass"),
        (lambda: setattr(SceneObject("a", ORIGIN, BOX), "position", (0, 0, 0)), "position"),
        (lambda: Action.move_to(0, 0, 0, speed=0), "speed"),
        (lambda: Action("a", {"b": (1,)}), r"parameters\.b must be JSON-native"),
        (lambda: StructuredGoal.object_at(position=ORIGIN), "needs: object"),
        (lambda: StructuredGoal.swap_objects(object_id="a", reference_object_id="a"), "different"),
        (lambda: StructuredGoal("swap_objects", "a", None, ORIGIN, "b"), "not take: position"),
        (lambda: ProviderCapabilities(predict="yes"), "predict"),
        (lambda: ProviderCapabilities().supports("fly"), "capability"),
        (lambda: PredictionPayload({}, 1.1, 1, [], {}, 0), "confidence"),
        (lambda: PredictionPayload({}, 1, 1, ["frame"], {}, 0), r"frames\[0\]"),
        (lambda: EmbeddingResult("p", "m", []), "must not be empty"),
        (lambda: EmbeddingResult("p", "m", [1.0, math.inf]), r"vector\[1\]"),
        (lambda: ActionScoreResult("p", [1.0], 1), "best_index"),
        (lambda: ActionPolicyResult("p", []), "actions must not be empty"),
        (lambda: ProviderEvent("p", "o", "retry", attempt=2), "attempt"),
        (lambda: ProviderEvent("p", "o", "retry", status_code=99), "status_code"),
        (lambda: ProviderEvent("p", "o", " "), "phase"),
        (lambda: ProviderEvent("p", "o", "x", metadata={"a": math.nan}), "metadata"),
    ],
)
def test_a_bad_value_is_refused_by_name(build, message):
    with pytest.raises(WorldForgeError, match=message):
        build()


@given(json_values)
def test_json_native_data_is_copied_exactly(value):
    assert canonical_json(plain(value, "it")) == canonical_json(value)


@pytest.mark.parametrize(
    "bad", [(1,), {1}, b"", math.nan, {1: 2}, np.ones(2), datetime.date.min, 2**64, ORIGIN]
)
def test_non_json_data_is_refused_with_its_path(bad):
    with pytest.raises(WorldForgeError, match=r"^it\.a\[1\] "):
        plain({"a": [0, bad]}, "it")


def test_cycles_and_deep_nesting_are_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(WorldForgeError, match="more than 100 levels"):
        plain(cycle, "it")


def test_numpy_scalars_and_vectors_become_plain():
    scalars = [np.float32(0.5), np.int8(1), np.bool_(True), np.float64(2), np.str_("a")]
    assert repr(plain(scalars, "it")) == "[0.5, 1, True, 2.0, 'a']"
    assert repr(EmbeddingResult("p", "m", np.ones(2, np.float32)).vector) == "[1.0, 1.0]"


def test_an_event_drops_secrets_when_it_is_built():
    event = ProviderEvent(
        "p", "o", "Retry", 1, 2, "get", "https://u:p@h/a?b#c", 503, 1, "token=abc", {"api_key": "k"}
    )
    assert event.to_dict() == {
        "provider": "p",
        "operation": "o",
        "phase": "retry",
        "attempt": 1,
        "max_attempts": 2,
        "method": "GET",
        "target": "https://h/a",
        "status_code": 503,
        "duration_ms": 1.0,
        "message": "token=[redacted]",
        "metadata": {"api_key": "[redacted]"},
    }


def test_a_goal_comes_back_from_its_json():
    goal = StructuredGoal.object_near(object_id="a", reference_object_name="mug")
    assert StructuredGoal.from_json(goal.to_json()) == goal
    with pytest.raises(WorldForgeError, match="not valid JSON"):
        StructuredGoal.from_json("{")
