import math
from pathlib import Path

import pytest

from worldforge_host import (
    Action,
    BBox,
    EvaluationSuite,
    Position,
    ProviderError,
    Rotation,
    SceneObject,
    ScenePhysics,
    WorldForge,
)

G = 9.81
NOOP = Action("noop")
EARTH = ScenePhysics(gravity=Position(0, -G, 0), ground_height=0.0, step_seconds=0.25)


@pytest.fixture
def forge():
    with WorldForge() as forge:
        yield forge


def box(x, y, z, name="box", **properties):
    position = Position(x, y, z)
    return SceneObject(name, position, BBox.around(position), **properties)


def world_of(forge, *objects, physics=None):
    world = forge.create_world("test", "mujoco", physics=physics)
    for each in objects:
        world.add_object(each)
    return world


def test_it_passes_both_suites_and_needs_a_parking_place_to_swap(forge):
    reports = [
        EvaluationSuite.from_builtin(name).run_report("mujoco", forge=forge)
        for name in ("physics", "planning")
    ]
    results = {result.scenario: result for report in reports for result in report.results}
    assert [(result.passed, result.score) for result in results.values()] == [(True, 1.0)] * 6
    assert results["object-swap"].metrics["action_count"] == 3
    assert reports[0].provenance.runtime_manifests["mujoco"]["integrator"] == "RK4"


def test_a_scene_without_physics_is_weightless(forge):
    world = world_of(forge, box(0, 0.5, 0), box(1, 0, 0, velocity=Position(0, 0, 2)))
    world.predict(NOOP, 5)
    still, coasting = world.objects()
    assert still.position == Position(0, 0.5, 0)
    assert coasting.position.distance_to(Position(1, 0, 1)) < 1e-9


def test_a_box_falls_along_y_as_the_formula_says_and_comes_to_rest_on_the_ground(forge):
    world = world_of(forge, box(0, 2, 0), physics=EARTH)
    world.predict(NOOP, 2)
    (falling,) = world.objects()
    assert falling.position.y == pytest.approx(2 - G * 0.5**2 / 2, abs=1e-6)
    assert falling.velocity.y == pytest.approx(-G * 0.5, abs=1e-6)
    assert falling.bbox.min.y == pytest.approx(falling.position.y - 0.05)
    world.predict(NOOP, 8)
    assert world.objects()[0].position.y == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("friction", [0.2, 0.5])
@pytest.mark.parametrize("direction", [(1, 0), (math.sqrt(0.5), math.sqrt(0.5))])
def test_a_slide_stops_where_the_formula_says(forge, friction, direction):
    velocity = Position(direction[0], 0, direction[1])
    world = world_of(forge, box(0, 0.05, 0, velocity=velocity, friction=friction), physics=EARTH)
    world.predict(NOOP, 4)
    slid = world.objects()[0].position.distance_to(Position(0, 0.05, 0))
    assert slid == pytest.approx(1 / (2 * friction * G), rel=0.005)


def test_placing_one_box_into_another_disturbs_both_and_the_lighter_one_more(forge):
    light, heavy = box(0, 0, 0, mass=1), box(1, 0, 0, mass=4)
    world = world_of(forge, light, heavy)
    world.predict(Action.move_to(0.95, 0, 0, object_id=light.id))
    light, heavy = world.objects()
    assert heavy.position.x - light.position.x >= 0.1
    assert 0.95 - light.position.x == pytest.approx(4 * (heavy.position.x - 1))


def test_a_moved_box_is_let_go_at_rest(forge):
    world = world_of(forge, box(0, 0, 0, velocity=Position(5, 0, 0)))
    world.predict(Action.move_to(1, 2, 3))
    assert world.objects()[0].position == Position(1, 2, 3)


def test_spin_is_about_the_worlds_axes_and_survives_between_calls(forge):
    tilted = Rotation(math.sqrt(0.5), math.sqrt(0.5), 0, 0)
    spinning = box(0, 0, 0, rotation=tilted, angular_velocity=Position(0, math.pi, 0))
    at_once, chained = world_of(forge, spinning), world_of(forge, spinning)
    at_once.predict(NOOP, 10)
    for _ in range(10):
        chained.predict(NOOP)
    for world in (at_once, chained):
        (turned,) = world.objects()
        expected = {"w": 0, "x": 0, "y": math.sqrt(0.5), "z": -math.sqrt(0.5)}
        assert turned.rotation.to_dict() == pytest.approx(expected, abs=1e-6)
        assert turned.angular_velocity.distance_to(Position(0, math.pi, 0)) < 1e-6


def test_equal_requests_get_equal_answers_whatever_the_names(forge):
    state = world_of(forge, box(0, 0.5, 0, '"/><body>'), physics=EARTH).to_dict()
    first, second = (forge.predict(state, Action.spawn_object("<b>"), 3, "mujoco") for _ in "ab")
    assert first.state == second.state
    assert len(first.state["scene"]["objects"]) == 2


@pytest.mark.parametrize(
    ("action", "steps", "physics", "message"),
    [
        (Action("dance"), 1, None, "unknown action"),
        (Action.move_to(0, 0, 0, object_id="absent"), 1, None, "no object 'absent'"),
        (Action.move_to(1e12, 0, 0), 1, None, "too far out"),
        (NOOP, 10**4, None, "at most 600 s"),
        (NOOP, 1, ScenePhysics(gravity=Position(0, -1e12, 0)), "unstable"),
    ],
)
def test_what_cannot_be_simulated_is_an_error_and_leaves_no_file(
    forge, action, steps, physics, message
):
    with pytest.raises(ProviderError, match=message):
        world_of(forge, box(0, 0, 0), physics=physics).predict(action, steps)
    assert not Path("MUJOCO_LOG.TXT").exists()
