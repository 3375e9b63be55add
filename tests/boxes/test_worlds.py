import pytest

from support.fakes import Chooser, Dropping, Exact, Frozen
from support.logs import query
from worldforge_host import (
    Action,
    BBox,
    Position,
    SceneObject,
    ScenePhysics,
    StructuredGoal,
    World,
    WorldForgeError,
    WorldStateError,
)

CUBE, MUG = Position(0, 0.5, 0), Position(0.3, 0.8, 0)
SWAP = StructuredGoal.swap_objects(object_name="cube", reference_object_name="mug")
CANDIDATES = [Action.move_to(1, 0, 0), [Action.move_to(2, 0, 0)]]


@pytest.fixture
def world(forge):
    world = forge.create_world("table")
    world.add_object(SceneObject("cube", CUBE, BBox.around(CUBE), "z-cube"))
    world.add_object(SceneObject("mug", MUG, BBox.around(MUG), "a-mug"))
    return world


def positions(world):
    return [each.position for each in world.objects()]


def test_a_world_returns_copies(world):
    world.objects()[0].metadata["x"] = 1
    world.get_object_by_id("z-cube").position = MUG
    world.to_dict()["scene"]["objects"].clear()
    assert (positions(world), world.objects()[0].metadata) == ([CUBE, MUG], {})
    assert world.get_object_by_id("absent") is None
    with pytest.raises(WorldForgeError, match="already has"):
        world.add_object(world.objects()[0])


def test_a_prediction_moves_the_world_and_extends_its_history(forge, world):
    prediction = world.predict(Action.move_to(1, 2, 3), steps=2)
    assert (world.step, positions(world)) == (2, [Position(1, 2, 3), MUG])
    assert positions(World.from_state(forge, prediction.world_state)) == positions(world)
    history = world.to_dict()["history"]
    assert [entry["step"] for entry in history] == [0, 0, 0, 2]
    assert history[-1]["action_json"] == Action.move_to(1, 2, 3).to_json()


def test_a_saved_world_keeps_its_order_history_and_physics(forge, world):
    assert forge.load_world(forge.save_world(world)).to_json() == world.to_json()
    assert [each.name for each in forge.load_world(world.id).objects()] == ["cube", "mug"]
    physics = ScenePhysics(gravity=Position(0, -9.81, 0), ground_height=0, step_seconds=0.5)
    assert (
        forge.load_world(forge.save_world(forge.create_world("w", physics=physics))).physics
        == physics
    )
    with pytest.raises(WorldForgeError, match="a world id"):
        forge.load_world("../elsewhere")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema_version": 2}, "schema_version"),
        ({"id": "../x"}, "state.id"),
        ({"step": -1}, "state.step"),
        ({"scene": {"objects": {"a": {"id": "b"}}}}, "equal to its key"),
        (
            {"scene": {"objects": {"a": {"name": "a"}}}},
            "objects.a: SceneObject needs the key 'bbox'",
        ),
        ({"scene": {"gravity": [0, -9.81, 0]}}, "Position must be a dict"),
        ({"history": [{}]}, r"history\[0\]"),
    ],
)
def test_a_bad_state_is_refused(forge, world, change, message):
    with pytest.raises(WorldStateError, match=message):
        World.from_state(forge, world.to_dict() | change)


def test_the_planner_stops_at_the_shortest_candidate_that_reaches_the_goal(world):
    plan = world.plan(goal_spec=SWAP)
    assert [action.parameters["object_id"] for action in plan.actions] == ["z-cube", "a-mug"]
    assert (plan.goal, plan.success_probability) == ("swap cube with mug", 0.78)
    assert query("SELECT count(*) FROM events WHERE kind = 'provider.call'") == [(2,)]
    assert positions(world.execute_plan(plan).final_world()) == [MUG, CUBE]
    assert (positions(world), world.step) == ([CUBE, MUG], 0)


def test_a_goal_near_another_object_has_a_default_offset(world):
    near = StructuredGoal.object_near(object_name="cube", reference_object_id="a-mug")
    moved, _ = positions(world.execute_plan(world.plan(goal_spec=near)).final_world())
    assert moved == MUG + Position(0.1, 0, 0)


def test_a_swap_goes_through_a_parking_place_if_predictions_say_it_must(forge, world):
    class Solid(Exact):
        def predict(self, world_state, action, steps):
            taken = [each["pose"]["position"] for each in world_state["scene"]["objects"].values()]
            blocked = action.parameters["target"] in taken
            return super().predict(world_state, Action("noop") if blocked else action, steps)

    forge.register(Solid())
    plan = world.plan(goal_spec=SWAP, provider="exact")
    assert (plan.action_count, len(plan.predicted_states)) == (3, 3)
    assert positions(world.execute_plan(plan).final_world()) == [MUG, CUBE]
    assert not world.plan(goal_spec=SWAP, provider="exact", max_steps=2).metadata["goal_reached"]


@pytest.mark.parametrize("provider", [Frozen(), Dropping()])
def test_a_plan_predicted_to_fail_says_so_whatever_the_provider_claims(forge, world, provider):
    forge.register(provider)
    plan = world.plan(goal_spec=SWAP, provider=provider.name)
    assert (plan.success_probability, plan.metadata["goal_reached"]) == (0.0, False)


@pytest.mark.parametrize(
    ("goal", "key", "expected"),
    [
        ("spawn a mug or a ball", "name", "ball"),
        ("Spawn something", "name", "cube"),
        ("to the right", "target", {"x": 1.0, "y": 0.5, "z": 0.0}),
        ("into the dishwasher", "target", {"x": 0.8, "y": 0.5, "z": -0.4}),
        ("anywhere", "target", {"x": 0.3, "y": 0.5, "z": 0.0}),
    ],
)
def test_text_goals_are_read_as_in_0_5(world, goal, key, expected):
    (action,) = world.plan(goal).actions
    assert action.parameters[key] == expected


def test_score_planning_keeps_the_best_candidate(forge, world):
    forge.register(chooser := Chooser())
    plan = world.plan("go", candidate_actions=CANDIDATES, score_provider="chooser", score_info={})
    assert (plan.actions, plan.success_probability) == (CANDIDATES[1], 1 / 1.25)
    assert chooser.scored == [[[CANDIDATES[0].to_dict()], [CANDIDATES[1][0].to_dict()]]]
    with pytest.raises(WorldForgeError, match="cannot execute"):
        world.execute_plan(plan)
    with pytest.raises(WorldForgeError, match="scored 2 of 1 candidates"):
        world.plan("go", candidate_actions=CANDIDATES[:1], provider="chooser", score_info={})


def test_policy_planning_alone_and_ranked_by_a_scorer(forge, world):
    forge.register(chooser := Chooser())
    by_policy = {"policy_provider": "chooser", "policy_info": {}, "execution_provider": "mock"}
    plan = world.plan("go", **by_policy)
    assert (plan.actions, plan.success_probability) == ([Action.move_to(1, 0, 0)], 0.5)
    plan = world.plan(
        "go", **by_policy, score_provider="chooser", score_info={}, score_action_candidates="raw"
    )
    assert (plan.metadata["planning_mode"], chooser.scored) == ("policy+score", ["raw"])
    assert positions(world.execute_plan(plan).final_world())[0] == Position(2, 0, 0)


def test_changing_metadata_in_place_leaves_history_unchanged(forge):
    world = forge.create_world("w")
    world.metadata["note"] = 1
    assert world.predict(Action("noop")).world_state["metadata"]["note"] == 1
    assert "note" not in world.to_dict()["history"][0]["state"]["metadata"]
