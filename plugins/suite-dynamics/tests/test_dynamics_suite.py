import math

import pytest

from support.commands import wf
from support.fakes import Cloning, Frozen
from worldforge_host import Position, Rotation, WorldForge
from worldforge_suite_dynamics import dynamics_suite
from worldforge_suite_dynamics.scenes import box
from worldforge_suite_dynamics.solidity import overlap

FLYING, SLIDING = {"free-fall", "throw", "rollout"}, {"slide", "slide-diagonal"}
SHOULD_FAIL = {
    "mujoco": set(),
    "mock": FLYING | SLIDING | {"no-interpenetration"},
    "light": FLYING | SLIDING,
    "sticky": SLIDING,
}


def test_each_provider_fails_what_it_should_in_every_episode_and_nothing_else():
    providers = [
        f"--provider={name}" for name in ("mujoco", "mock", "light=mujoco", "sticky=mujoco")
    ]
    wrong = ("--option=light.gravity_scale=0.5", "--option=sticky.friction_scale=2")
    report = wf("eval", "--suite", "dynamics", *providers, *wrong, "--format", "json").json
    assert len(report["results"]) == 4 * 9 * 5
    for result in report["results"]:
        assert result["passed"] != (result["scenario"] in SHOULD_FAIL[result["provider"]]), result
    falls = {r["provider"]: r["metrics"] for r in report["results"] if r["scenario"] == "free-fall"}
    assert falls["mock"]["error_m"] == pytest.approx(9.81 * 0.5**2 / 2)
    assert falls["light"]["error_m"] == pytest.approx(9.81 * 0.5**2 / 4)
    page = wf("replay", "latest", "--format", "html").text
    assert all(title in page for title in ("true trajectory", "Error over the horizon"))


@pytest.mark.parametrize(
    ("provider", "scenario"), [(Cloning, "object-permanence"), (Frozen, "no-interpenetration")]
)
def test_adding_a_box_or_not_moving_one_does_not_pass(provider, scenario):
    with WorldForge() as forge:
        forge.register(provider())
        report = dynamics_suite().run_report(provider.name, forge=forge, episodes=1)
    (result,) = (each for each in report.results if each.scenario == scenario)
    assert (result.passed, result.error) == (False, None)


def test_overlap_heeds_rotation():
    eighth = Rotation(math.cos(math.pi / 8), 0, math.sin(math.pi / 8), 0)
    here, there = Position(0, 0, 0), Position(0.11, 0, 0)
    assert overlap(box("a", here), box("b", there)) == pytest.approx(-0.01)
    corner = 0.05 * math.sqrt(2) - 0.06
    assert overlap(box("a", here, rotation=eighth), box("b", there)) == pytest.approx(corner)
