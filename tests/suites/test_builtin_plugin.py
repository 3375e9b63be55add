import pytest
from hypothesis import given, strategies as st

from support.fakes import Cloning, Dropping, Exact, Frozen, Overshooting
from worldforge_builtin.mock import MockProvider
from worldforge_host import Action, BBox, EvaluationSuite, Position, ProviderError, SceneObject

PLAN = {"action_count", "success_probability"}
METRICS = {
    "object-stability": {"physics_score", "confidence", "displacement", "step"},
    "action-response": {"physics_score", "confidence", "moved_distance", "target_error", "step"},
    "object-relocation": PLAN | {"moved_distance", "target_error", "final_step"},
    "object-neighbor-placement": PLAN | {"target_error", "reference_drift", "final_step"},
    "object-swap": PLAN | {"primary_target_error", "reference_target_error", "final_step"},
    "object-spawn": PLAN | {"initial_object_count", "final_object_count"},
}


def results_of(forge, provider, **options):
    forge.register_provider(provider)
    suites = map(EvaluationSuite.from_builtin, ["physics", "planning"])
    reports = [suite.run_report(provider.name, forge=forge, **options) for suite in suites]
    return {result.scenario: result for report in reports for result in report.results}


@pytest.mark.parametrize("provider", [MockProvider(), Exact(claim=0.0), Exact(claim=1.0)])
def test_a_correct_provider_scores_1_whatever_it_claims(forge, provider):
    results = results_of(forge, provider)
    assert {name: set(result.metrics) for name, result in results.items()} == METRICS
    assert {(result.score, result.passed) for result in results.values()} == {(1.0, True)}


@pytest.mark.parametrize(
    ("provider", "still_passes"),
    [(Frozen(), ["object-stability"]), (Overshooting(), []), (Dropping(), []), (Cloning(), [])],
)
def test_a_wrong_provider_scores_0_though_it_claims_1(forge, provider, still_passes):
    results = results_of(forge, provider)
    assert [name for name, result in results.items() if result.passed] == still_passes
    assert [name for name, result in results.items() if result.score] == still_passes
    assert not any(result.error for result in results.values())


@given(st.floats(0.001, 0.3))
def test_a_score_falls_with_the_measured_error(forge, error):
    forge.register_provider(Overshooting(by=error))
    _, response = (
        EvaluationSuite.from_builtin("physics").run_report("overshooting", forge=forge).results
    )
    assert response.score == pytest.approx(max(0, 1 - error / 0.25), abs=1e-8)
    assert response.passed == (response.metrics["target_error"] <= 0.05)


def test_a_supplied_worlds_cube_is_used_even_if_it_is_not_first(forge):
    world = forge.create_world("kitchen")
    for name, position in (("plate", Position(5, 0, 0)), ("cube", Position(-2, 1, 1))):
        world.add_object(SceneObject(name, position, BBox.around(position)))
    results = results_of(forge, MockProvider(), world=world)
    assert all(result.passed for result in results.values())
    assert results["object-spawn"].metrics["initial_object_count"] == 3


def test_the_mock_behaves_as_in_0_5_but_moves_the_box_too(forge):
    embedding = forge.embed("mock", text="hello")
    assert (embedding.vector[:4], embedding.shape) == ([0.1034, 0.1931, 0.81, 0.3005], [32])
    world = forge.create_world("w")
    world.predict(Action.move_to(1, 1, 1))
    world.predict(Action.spawn_object("cube"))
    prediction = world.predict(Action.move_to(1, 2, 3), 2)
    (cube,) = world.objects()
    assert cube.bbox.min.distance_to(Position(0.95, 1.95, 2.95)) < 1e-12
    assert (cube.metadata["moved_by_provider"], cube.is_graspable) == ("mock", False)
    assert (prediction.physics_score, prediction.confidence) == (0.75, 0.73)
    assert (prediction.frames, world.step) == ([b"mock:frame:0", b"mock:frame:1"], 4)
    with pytest.raises(ProviderError, match="no object 'absent'"):
        world.predict(Action.move_to(0, 0, 0, object_id="absent"))
