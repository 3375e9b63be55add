from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from support.commands import wf
from support.logs import payloads
from worldforge_host import Action, ActionPolicyResult, ActionScoreResult, WorldForgeError, evaluate
from worldforge_host.testing import assert_conforms
from worldforge_suite_pusht import Planner, control_suite, ranking_suite
from worldforge_suite_pusht.ranking import spearman
from worldforge_suite_pusht.simulator import Simulator, make_environment

ENDS = ("--provider", "pusht-planner", "--provider", "pusht-random", "--format", "json")


@settings(max_examples=20)
@given(st.floats(200, 312), st.floats(200, 312), st.floats(-3.14, 3.14))
def test_an_observed_state_restores_itself(x, y, angle):
    simulator, pose = Simulator(), np.array([x, y, angle])
    _, keypoints = simulator.restore(np.array([30.0, 30.0]), pose)
    assert keypoints == pytest.approx(simulator.keypoints(pose), abs=1e-9)
    assert simulator.keypoints(simulator.pose(keypoints)) == pytest.approx(keypoints, abs=1e-9)


def test_ties_share_their_rank():
    assert spearman(np.array([1, 1, 2, 9]), np.array([1, 2, 3, 4])) == pytest.approx(0.9**0.5)


@pytest.mark.parametrize(
    ("suite", "metric"), [("pusht-ranking", "rank_correlation"), ("pusht-control", "success")]
)
def test_the_references_land_at_the_two_ends_with_any_number_of_workers(suite, metric):
    command = ("eval", "--suite", suite, "--episodes", 4, *ENDS)
    report = wf(*command).json
    planner, chance = (row["metrics"][metric]["mean"] for row in report["scenario_summaries"])
    assert (planner > 0.99, chance < 0.2) == (True, True)
    assert suite == "pusht-ranking" or report["headline"] == "success"
    starts = [outcome["start"] for outcome in payloads("scenario.outcome")]
    assert (starts[:4], len(set(starts))) == (starts[4:], 4)
    assert wf(*command, "--workers", 2).json["results"] == report["results"]
    assert "data:image/png" in wf("replay", "latest", "--format", "html").text


class Scripted:
    name, profile = "scripted", None

    def __init__(self, answer):
        self.answer, self.infos = answer, []

    def score_actions(self, *, info, action_candidates):
        return self.answer(info, action_candidates)

    def select_actions(self, *, info):
        self.infos.append(info)
        return ActionPolicyResult(self.name, self.answer)


def only_result(suite, provider, forge):
    forge.register(provider)
    (result,) = suite.run_report(provider.name, forge=forge, episodes=1).results
    return result


def rewards(info, candidates):
    costs = Planner().score_actions(info=info, action_candidates=candidates)
    return ActionScoreResult("a", [-each for each in costs.scores], costs.best_index, False)


@pytest.mark.parametrize(
    ("answer", "passed", "says"),
    [
        (
            lambda _, each: ActionScoreResult("a", [1.0] * len(each), 0),
            False,
            "'rank_correlation': 0.0",
        ),
        (lambda *_: ActionScoreResult("a", [1.0], 0), False, "1 scores came back for 16"),
        (rewards, True, "'top1_regret': 0.0"),
    ],
)
def test_scores_are_read_as_they_are_meant(forge, answer, passed, says):
    result = only_result(ranking_suite(candidates=16), Scripted(answer), forge)
    assert (result.passed, round(result.score, 6)) == (passed, passed)
    assert says in repr(result)


def test_constant_scores_count_in_the_mean_correlation(forge):
    answers = iter([rewards, lambda _, each: ActionScoreResult("a", [1.0] * len(each), 0)])
    forge.register(Scripted(lambda *request: next(answers)(*request)))
    report = ranking_suite(candidates=8).run_report("scripted", forge=forge, episodes=2)
    (summary,) = report.to_dict()["scenario_summaries"]
    assert summary["metrics"]["rank_correlation"]["mean"] == pytest.approx(0.5)


def last_target(info, candidates):
    return np.linalg.norm(candidates[:, -1] - info["goal_state"], axis=1)


def pusher_alone(info, candidates):
    """The exact motion of the pusher, on a table with no block."""
    world, place, speed = make_environment("state"), np.array(info["state"]), 0.0
    for targets in candidates.swapaxes(0, 1).repeat(10, axis=0):
        speed = speed + ((targets - place) * world.k_p - speed * world.k_v) * world.dt
        place = place + speed * world.dt
    return np.linalg.norm(place - info["goal_state"], axis=1)


def most_ordinary(info, candidates):
    return np.linalg.norm(candidates - candidates.mean(axis=0), axis=2).mean(axis=1)


def frame_distance(info, candidates):
    """What a goal-image model with perfect foresight would say, with a coarse image as latent."""
    simulator = Simulator()
    pose = simulator.pose(np.reshape(info["environment_state"], (8, 2)))
    ends = (simulator.outcome(np.array(info["state"]), pose, each) for each in candidates)
    frames = np.array([simulator.frame(pusher, simulator.pose(block)) for pusher, block in ends])
    change = (frames / 255 - info["goal_frame"] / 255).reshape(-1, 16, 6, 16, 6, 3)
    return (change.mean(axis=(2, 4)) ** 2).sum(axis=(1, 2, 3))


def ranked_by(costs, forge, episodes):
    def answer(info, candidates):
        assert (candidates[:, -1] == info["goal_state"]).all()
        scores = costs(info, candidates)
        return ActionScoreResult("a", scores.tolist(), int(scores.argmin()))

    forge.register(Scripted(answer))
    results = ranking_suite().run_report("scripted", forge=forge, episodes=episodes).results
    correlation = np.mean([each.metrics["rank_correlation"] for each in results])
    return sum(each.passed for each in results), correlation


@pytest.mark.parametrize("costs", [last_target, pusher_alone, most_ordinary])
def test_costs_that_ignore_the_block_fail(forge, costs):
    passed, correlation = ranked_by(costs, forge, episodes=10)
    assert passed <= 1
    assert correlation < 0.25


def test_the_distance_from_the_goal_frame_passes(forge):
    passed, correlation = ranked_by(frame_distance, forge, episodes=5)
    assert passed >= 4
    assert correlation > 0.65


@pytest.fixture
def seeds(monkeypatch):
    """The seeds with which environments are reset."""
    kind, seen = type(make_environment("state")), []
    reset = kind.reset

    def noting(self, seed=None, options=None):
        seen.extend([] if seed is None else [seed])
        return reset(self, seed, options)

    monkeypatch.setattr(kind, "reset", noting)
    return seen


def test_a_policys_seeds_differ_and_none_rebuilds_the_start(forge, seeds):
    forge.register(provider := Scripted([Action.control([9, 9])]))
    control_suite(max_steps=3).run_report(provider.name, forge=forge, episodes=2)
    assert len({*seeds, *(info["seed"] for info in provider.infos)}) == 2 + 2 * 3


def test_chunks_are_executed_as_a_bare_loop_would(forge, seeds):
    targets = [[100.0 + 60 * n, 600.0 - 90 * n] for n in range(5)]
    provider = Scripted([Action.control(each) for each in targets])
    suite = control_suite("pixels", max_steps=7, chunk_steps=3, frame_size=32)
    result = only_result(suite, provider, forge)
    assert (result.metrics["steps"], result.metrics["policy_calls"]) == (7, 3)
    first, second, _ = provider.infos
    assert "environment_state" not in first
    bare = make_environment("pixels_agent_pos", 32)
    bare.reset(seed=seeds[0])
    *_, previous, seen = (bare.step(np.clip(each, 0, 512))[0] for each in targets[:3])
    assert (second["state"], second["previous"]["state"]) == tuple(
        each["agent_pos"].tolist() for each in (seen, previous)
    )
    assert (second["frame"] == seen["pixels"]).all()


def test_an_action_of_another_kind_is_the_providers_error(forge):
    result = only_result(control_suite(), Scripted([Action.move_to(1, 2, 3)]), forge)
    assert "PushT takes Action.control" in result.error


def test_a_policy_with_act_does_as_one_that_selects_the_same_targets(forge):
    targets = [[100.0 + 60 * n, 500.0 - 90 * n] for n in range(5)]

    class Acting:
        name = "acting"

        def act(self, observation):
            assert set(observation) == {"agent_pos", "environment_state"}
            return targets

    suite = control_suite(max_steps=40)
    selected = only_result(suite, Scripted([Action.control(target) for target in targets]), forge)
    acted = only_result(suite, Acting(), forge)
    assert acted.metrics == selected.metrics | {"actions_out_of_bounds": 0}


class Both(Scripted):
    def __init__(self):
        super().__init__([Action.control([9, 9])])
        self.asked = []

    def act(self, observation, instruction):
        self.asked.append((observation, instruction))
        return np.array([600, 40 * len(self.asked)], "f4")


class Queueing(Both):
    queues_actions = True


def test_a_policy_that_queues_sees_every_step_as_in_a_bare_loop(forge, seeds):
    provider = Queueing()
    result = only_result(control_suite("pixels", max_steps=6), provider, forge)
    assert (result.metrics["policy_calls"], result.metrics["actions_out_of_bounds"]) == (6, 6)
    assert not provider.infos
    bare = make_environment("pixels_agent_pos")
    seen, _ = bare.reset(seed=seeds[0])
    for step, (observation, instruction) in enumerate(provider.asked, 1):
        np.testing.assert_equal(observation, seen)
        assert instruction == "Push the T-shaped block onto the T-shaped target."
        seen = bare.step(np.array([600, 40 * step], "f4"))[0]


@pytest.mark.parametrize("queues", [True, False])
def test_a_provider_with_both_methods_is_asked_to_act_in_a_run_and_its_rescore(queues):
    Path("my.py").write_text(f"""from worldforge_host import Action, ActionPolicyResult
class Policy:
    queues_actions = {queues}
    def act(self, observation):
        return [600, 9]
    def select_actions(self, *, info):
        return ActionPolicyResult("a", [Action.control([9, 9])] * 2)""")
    short = ("--option", "pusht-control.max_steps=4", "--episodes", 1, "--format", "json")
    run = wf("eval", "--suite", "pusht-control", "--provider", "my.py:Policy", *short).json
    assert run["results"][0]["metrics"]["policy_calls"] == 4
    assert wf("rescore", "latest", "--format", "json").json["results"] == run["results"]


def test_chunk_steps_does_not_pass_in_silence_where_it_has_no_effect(forge):
    with pytest.raises(WorldForgeError, match="chunk_steps would have no effect on 'scripted'"):
        only_result(control_suite(max_steps=4, chunk_steps=2), Queueing(), forge)


def test_a_provider_without_act_gets_a_control_tasks_info(forge):
    only_result(control_suite(max_steps=2), provider := Scripted([Action.control([9, 9])]), forge)
    keys = {"state", "environment_state", "previous", "action_bounds", "seed"}
    assert [info.keys() for info in provider.infos] == [keys, keys]


class Modelling(Scripted):
    def rollout(self, observations, actions):
        raise NotImplementedError


def perturbed_infos(kind, factor, level):
    """Return what a provider is told in a clean episode of 4 steps, and in a perturbed one."""
    provider = kind([Action.control([100 * n, 9]) for n in range(1, 5)])
    suite = control_suite(max_steps=4, chunk_steps=1)
    evaluate(suite=suite, provider=provider, episodes=1, perturb={factor: [level]})
    return provider.infos[:4], provider.infos[4:]


def test_a_world_models_velocity_is_perturbed_like_its_state():
    clean, noisy = perturbed_infos(Modelling, "observation_noise", 1)
    assert clean[0]["velocity"] == [0, 0]
    assert 0 not in noisy[0]["velocity"]
    clean, late = perturbed_infos(Modelling, "delay", 1)
    assert [info["velocity"] for info in late[1:3]] == [info["velocity"] for info in clean[:2]]


def test_a_world_model_has_the_starts_of_other_providers(forge):
    for kind in (Scripted, Modelling):
        (provider := kind([Action.control([9, 9])])).name = kind.__name__.lower()
        only_result(control_suite(max_steps=1), provider, forge)
    plain, modelled = (outcome["start"] for outcome in payloads("scenario.outcome"))
    assert plain == modelled


def test_a_late_chunk_of_selected_actions_is_cut_after_those_for_past_steps(seeds):
    _, late = perturbed_infos(Scripted, "delay", 1)
    bare = make_environment("environment_state_agent_pos")
    bare.reset(seed=seeds[0])
    *_, seen = (bare.step(np.array([x, 9.0]))[0] for x in (100, 200))
    assert late[3]["state"] == seen["agent_pos"].tolist()


def test_an_episode_is_filmed_and_rendered_again():
    short = ("--option", "pusht-control.max_steps=9", "--episodes", 1, "--video", "failures")
    command = ("eval", "--suite", "pusht-control", "--provider", "pusht-random", *short)
    assert "<video" in wf(*command, "--format", "html").text
    wf("render", "latest", "--output", "push.mp4")
    with av.open("push.mp4") as video:
        assert len(list(video.decode())) == 10


@pytest.mark.parametrize("name", ["pusht-planner", "pusht-random"])
def test_the_references_conform(name):
    assert_conforms(name)


def test_control_gives_the_same_results_in_waves():
    def act_batch(observations):
        return observations["environment_state"][:, :2]

    alone, together = (
        control_suite(max_steps=20).run_report(act_batch, episodes=3, num_envs=num_envs).results
        for num_envs in (1, 3)
    )
    assert together == alone
    assert all(result.error is None for result in together)
