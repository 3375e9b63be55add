import math

import pytest

from support.commands import wf
from support.fakes import Cloning, Frozen, payload
from support.logs import payloads
from worldforge_host import (
    BBox,
    EvaluationContext,
    EvaluationSuite,
    Position,
    Rotation,
    SceneObject,
    WorldForge,
)
from worldforge_provider_mujoco import MujocoProvider
from worldforge_suite_dynamics import dynamics_suite
from worldforge_suite_dynamics.scenes import box
from worldforge_suite_dynamics.solidity import overlap

FLYING, SLIDING = {"free-fall", "throw", "rollout"}, {"slide", "slide-diagonal"}
SOLID = {"rest", "stack", "no-interpenetration", "object-permanence"}
SHOULD_FAIL = {
    "mujoco": set(),
    "mock": FLYING | SLIDING | {"no-interpenetration"},
    "light": FLYING | SLIDING,
    "sticky": SLIDING,
}


@pytest.mark.slow
def test_each_provider_fails_what_it_should_in_every_episode_and_nothing_else():
    providers = [
        f"--provider={name}" for name in ("mujoco", "mock", "light=mujoco", "sticky=mujoco")
    ]
    wrong = ("--option=light.gravity_scale=0.5", "--option=sticky.friction_scale=2")
    report = wf("eval", "--suite", "dynamics", *providers, *wrong, "--format", "json").json
    assert len(report["results"]) == 4 * 9 * 5
    for result in report["results"]:
        assert result["passed"] != (result["scenario"] in SHOULD_FAIL[result["provider"]]), result
    assert {r["score"] for r in report["results"] if r["passed"] and r["scenario"] in SOLID} == {1}
    falls = {r["provider"]: r["metrics"] for r in report["results"] if r["scenario"] == "free-fall"}
    assert falls["mock"]["error_m"] == pytest.approx(9.81 * 0.5**2 / 2)
    assert falls["light"]["error_m"] == pytest.approx(9.81 * 0.5**2 / 4)
    page = wf("replay", "latest", "--format", "html").text
    assert all(title in page for title in ("true trajectory", "Error over the horizon"))


def results_of(provider, scenario):
    suite = EvaluationSuite.custom(
        suite_id="part",
        name="Part",
        suite_version="1",
        claim_boundary="None.",
        scenarios=[each for each in dynamics_suite().scenarios if each.name == scenario],
    )
    with WorldForge() as forge:
        forge.register(provider)
        return suite.run_report(provider.name, forge=forge, episodes=1).results


@pytest.mark.parametrize(
    ("provider", "scenario"), [(Cloning, "object-permanence"), (Frozen, "no-interpenetration")]
)
def test_adding_a_box_or_not_moving_one_does_not_pass(provider, scenario):
    (result,) = results_of(provider(), scenario)
    assert (result.passed, result.error) == (False, None)


def test_an_added_box_leaves_the_errors_none():
    (result,) = results_of(Cloning(), "free-fall")
    assert (result.metrics["error_m"], result.metrics["final_error_m"]) == (None, None)


@pytest.mark.parametrize("suite", ["dynamics", "physics", "planning"])
def test_providers_get_the_same_starts(suite):
    wf("eval", "--suite", suite, "--provider=a=mock", "--provider=b=mock", "--episodes", 1)
    starts = [outcome["start"] for outcome in payloads("scenario.outcome")]
    assert starts == starts[: len(starts) // 2] * 2


class Spoilt:
    """Reports MuJoCo's course of events, with one box changed."""

    name = "spoilt"

    def __init__(self, box_id, change):
        self.box_id, self.change, self.truths = box_id, change, {}

    def predict(self, world_state, action, steps):
        before = self.truths.get(world_state["step"]) or world_state
        state = MujocoProvider().predict(before, action, steps).state
        self.truths[state["step"]] = state
        objects = dict(state["scene"]["objects"])
        objects[self.box_id] = self.change(SceneObject.from_dict(objects[self.box_id])).to_dict()
        return payload({**state, "scene": {**state["scene"], "objects": objects}}, 1.0)


def shifted(x=0.0, y=0.0, z=0.0):
    return lambda cube: cube.moved_to(cube.position + Position(x, y, z))


def held_back(cube):
    return cube.moved_to(Position(-0.2, 0.05, 0))


def shrunk(cube):
    cube.bbox = BBox(cube.position, cube.bbox.max)
    return cube


def tilted(cube):
    cube.rotation = Rotation(math.cos(math.pi / 8), math.sin(math.pi / 8), 0, 0)
    return cube


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "box_id", "change"),
    [
        ("no-interpenetration", "striker", held_back),
        ("no-interpenetration", "striker", shifted(y=-0.02)),
        ("no-interpenetration", "struck", shifted(y=0.07)),
        ("no-interpenetration", "struck", shrunk),
        ("no-interpenetration", "carried", shifted(x=-0.15)),
        ("no-interpenetration", "standing", shifted(x=0.15)),
        ("object-permanence", "slider", shifted(y=-0.01)),
        ("object-permanence", "slider", shifted(y=0.07)),
        ("object-permanence", "slider", shifted(z=1.0)),
        ("object-permanence", "slider", shrunk),
        ("object-permanence", "slider", tilted),
    ],
)
def test_one_impossible_box_fails(scenario, box_id, change):
    (control,) = results_of(Spoilt(box_id, shifted()), scenario)
    (result,) = results_of(Spoilt(box_id, change), scenario)
    assert (control.passed, result.passed, result.error) == (True, False, None)


@pytest.mark.parametrize("scenario", ["free-fall", "throw", "slide", "rollout"])
@pytest.mark.parametrize("axis", "xyz")
def test_an_error_on_any_axis_shows_in_the_trajectory(monkeypatch, scenario, axis):
    gaps = []

    def attach_plot(context, title, series, **labels):
        if "trajectory" in title:
            gaps.append(series["predicted"][-1][1] - series["formula"][-1][1])

    monkeypatch.setattr(EvaluationContext, "attach_plot", attach_plot)
    results_of(Spoilt("box", shifted(**{axis: -1.5})), scenario)
    assert min(gaps) == pytest.approx(-1.5, abs=0.03)


def test_overlap_heeds_rotation():
    eighth = Rotation(math.cos(math.pi / 8), 0, math.sin(math.pi / 8), 0)
    here, there = Position(0, 0, 0), Position(0.11, 0, 0)
    assert overlap(box("a", here), box("b", there)) == pytest.approx(-0.01)
    corner = 0.05 * math.sqrt(2) - 0.06
    assert overlap(box("a", here, rotation=eighth), box("b", there)) == pytest.approx(corner)
