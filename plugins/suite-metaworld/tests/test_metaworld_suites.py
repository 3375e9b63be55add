import gc
import warnings

import av
import metaworld
import numpy as np
import pytest
from metaworld.policies import ENV_POLICY_MAP

from support.commands import wf
from worldforge_host import WorldForgeError, evaluate, prepare_rendering
from worldforge_suite_metaworld import Expert, MT10Suite, MT50Suite
from worldforge_suite_metaworld.simulator import TaskEnvironment

prepare_rendering()
EXPERT = ("--provider", "metaworld-expert", "--format", "json")


@pytest.fixture(scope="module")
def benchmark():
    return metaworld.MT10(seed=42)


@pytest.fixture(autouse=True)
def built_once(benchmark, monkeypatch):
    """Building the benchmark takes seconds."""
    monkeypatch.setattr(metaworld, "MT10", lambda seed: {42: benchmark}[seed])
    warnings.filterwarnings("ignore", module="metaworld")


def started(benchmark, task, goal, **keywords):
    simulator = benchmark.train_classes[task](**keywords)
    simulator.set_task([one for one in benchmark.train_tasks if one.env_name == task][goal])
    return simulator, simulator.reset()[0]


def bare_episode(benchmark, task, goal):
    (simulator, state), total = started(benchmark, task, goal), 0.0
    for step in range(1, 501):
        action = np.clip(ENV_POLICY_MAP[task]().get_action(state.copy()), -1, 1)
        state, reward, _, _, info = simulator.step(action)
        total += float(reward)
        if info["success"] or step == 500:
            return {"success": info["success"], "return": total, "steps": step}
    raise AssertionError


def test_the_experts_solve_mt10_as_in_a_bare_loop(benchmark, forge):
    results = MT10Suite().run_report("metaworld-expert", forge=forge).to_dict()["results"]
    assert len(results) == 500
    assert np.mean([result["metrics"]["success"] for result in results]) >= 0.98
    for result in results[7::50]:
        expected = bare_episode(benchmark, result["scenario"], 7)
        assert {name: result["metrics"][name] for name in expected} == expected
    assert len({result["metrics"]["return"] for result in results}) == 500


def test_no_goal_comes_twice_in_a_run_or_again_on_fresh_seeds():
    options = ("tasks=reach-v3", "max_steps=1")
    command = ("eval", "--suite=metaworld-mt10", *(f"--option=metaworld-mt10.{o}" for o in options))
    assert "has only 50 to run" in wf(*command, *EXPERT, "--episodes", 51, expect=2).errors
    wf(*command, *EXPERT, "--seeds", "0,49")
    assert "would repeat some" in wf("rerun", "latest", "--fresh-seeds", expect=2).errors


def test_a_seed_names_a_goal_also_on_a_worker_and_in_a_video(benchmark):
    options = ("tasks=door-open-v3", "frame_size=64", "max_steps=4")
    options = [part for option in options for part in ("--option", f"metaworld-mt10.{option}")]
    command = ("eval", "--suite", "metaworld-mt10", *EXPERT, *options, "--seeds", "31,4")
    results = wf(*command, "--workers", 1, "--video", "failures").json["results"]
    for result, goal in zip(results, (31, 4), strict=True):
        (simulator, state), total = started(benchmark, "door-open-v3", goal), 0.0
        for _ in range(4):
            action = Expert().act(state, instruction="door-open-v3", seed=0)
            state, reward, *_ = simulator.step(action)
            total += float(reward)
        assert result["metrics"]["return"] == total
    assert wf("replay", "latest", "--format", "html").text.count("<video") == 2
    wf("render", "latest", "--episode", 1, "--output", "door.mp4")
    with av.open("door.mp4") as video:
        assert len(list(video.decode())) == 5


def test_mt50_has_a_scenario_and_an_expert_for_each_task(forge):
    results = MT50Suite().run_report("metaworld-expert", forge=forge, episodes=1).results
    assert sorted(result.scenario for result in results) == sorted(ENV_POLICY_MAP)
    assert sum(result.metrics["success"] for result in results) >= 45


def test_noise_makes_a_worse_policy(forge):
    def mean_steps(noise):
        expert = Expert(noise)
        expert.name = f"noise {noise}"
        forge.register(expert)
        suite = MT10Suite("pick-place-v3", max_steps=200)
        results = suite.run_report(expert.name, forge=forge, episodes=10).results
        return np.mean([result.metrics["steps"] for result in results])

    assert mean_steps(0) < mean_steps(0.3) < mean_steps(1.0)


def test_the_expert_leaves_its_input_alone(benchmark):
    _, state = started(benchmark, "door-open-v3", 0)
    before = state.copy()
    Expert().act(state, instruction="door-open-v3", seed=0)
    assert (state == before).all()


def test_pixels_are_upright_and_drawn_only_when_the_policy_is_asked(benchmark, forge, monkeypatch):
    kind, drawn, seen = benchmark.train_classes["reach-v3"], [], []
    render = kind.render
    monkeypatch.setattr(kind, "render", lambda self: drawn.append(render(self)) or drawn[-1])

    class Chunks:
        name = "chunks"

        def act(self, observation, instruction):
            seen.append((observation, instruction))
            return np.ones((5, 4))

    forge.register(Chunks())
    suite = MT10Suite("reach-v3", "pixels", frame_size=64, max_steps=10)
    (result,) = suite.run_report("chunks", forge=forge, episodes=1).results
    assert (result.metrics["steps"], len(drawn)) == (10, 2)
    (first, instruction), (second, _) = seen
    assert (instruction, list(first)) == ("reach-v3", ["pixels", "agent_pos"])
    assert (first["pixels"].shape, first["pixels"].dtype) == ((64, 64, 3), np.uint8)
    assert (first["pixels"] == np.rot90(drawn[0], 2)).all()
    assert (first["pixels"] != second["pixels"]).any()
    simulator, state = started(benchmark, "reach-v3", 0)
    assert (first["agent_pos"] == state[:4]).all()
    for camera in ("corner", "corner2", "corner3", "corner4"):
        assert simulator.data.camera(camera).xmat[7] < 0  # Its up points down.


def test_a_closed_task_that_is_collected_late_leaves_the_next_ones_frames_alone(benchmark):
    def first_frame(environment):
        environment.reset(seed=0, options={"goal": 0})
        return environment.render()

    kind, goals = benchmark.train_classes["reach-v3"], benchmark.train_tasks
    old, new = (TaskEnvironment(kind, goals, "corner2", 32) for _ in range(2))
    expected = first_frame(old)
    old.close()
    first_frame(new)
    del old
    gc.collect()
    assert (first_frame(new) == expected).all()
    new.close()


def test_an_unknown_task_is_refused_with_the_known_ones():
    with pytest.raises(WorldForgeError, match=r"'reach' is not one of the tasks: reach-v3, push"):
        MT10Suite("reach")


def test_each_task_may_have_a_sentence():
    told = []

    def act(observation, instruction):
        told.append(instruction)
        return np.zeros(4)

    sentences = {"reach-v3": "Reach the ball", "push-v3": "Push the puck"}
    suite = MT10Suite("reach-v3,push-v3", max_steps=1, instructions=sentences)
    evaluate(suite=suite, policy=act, episodes=1)
    assert told == list(sentences.values())
    with pytest.raises(WorldForgeError, match="no text for pick-place-v3"):
        MT10Suite(instructions=sentences)


def test_each_episode_of_a_wave_sees_through_its_own_camera():
    """Gymnasium's renderer draws into whichever OpenGL context was made last."""

    def act_batch(observations):
        return np.sin(observations["pixels"].reshape(-1, 4, 768).sum(axis=2))

    def results(num_envs):
        suite = MT10Suite("reach-v3,push-v3", "pixels", frame_size=32, max_steps=3)
        return evaluate(suite=suite, policy=act_batch, episodes=3, num_envs=num_envs).results

    alone = results(1)
    assert results(2) == alone
    assert len({result.metrics["return"] for result in alone}) == 6


def test_the_expert_gets_the_same_results_in_waves():
    alone, together = (
        MT10Suite("door-open-v3").run_report(Expert(0.3), episodes=3, num_envs=num_envs).results
        for num_envs in (1, 3)
    )
    assert together == alone
