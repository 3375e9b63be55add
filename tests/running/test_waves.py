import re
import shlex
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from support import batches
from support.batches import Camera, Chunks, Left, Looks, Remembers, Right, Walk
from support.commands import new_run, wf
from support.environments import SPACES, Mixer
from support.logs import payloads, query, tamper
from worldforge_host import (
    EvaluationScenario,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    evaluate,
    reading,
    replay,
    run_episode,
)
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.journal import Invocation
from worldforge_host.log.runs import header_of, opened_run
from worldforge_host.running.progress import Progress

WALK = ("eval", "--env", "b.py:Walk", "--seeds", "0-6")
STEPS = (
    "SELECT episode, step, reward, terminated, truncated FROM steps WHERE run_id = ? ORDER BY 1, 2"
)


@pytest.fixture(autouse=True)
def sources(in_a_new_folder):
    shutil.copy(batches.__file__, "b.py")


def metrics(report):
    return [result.error or result.metrics for result in report.results]


def suite_of(evaluator):
    scenario = EvaluationScenario("one", "", ["policy"], evaluator)
    return EvaluationSuite("own", [scenario], metrics=[Metric("return")])


def bare_return(seed):
    environment, total = Walk(), 0.0
    observation, _ = environment.reset(seed=seed)
    for _ in range(12):
        observation, reward, is_over, _, _ = environment.step(batches.act(observation))
        total += reward
        if is_over:
            break
    return total


@settings(max_examples=10)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=9, unique=True), st.integers(2, 10))
def test_each_seed_gets_the_return_of_a_bare_loop_at_any_batch_size(seeds, num_envs):
    report = evaluate(env=Walk, policy=batches.act, seeds=seeds, num_envs=num_envs)
    returns = [result.metrics["return"] for result in report.results]
    assert returns == pytest.approx(list(map(bare_return, seeds)), rel=1e-12)


@pytest.mark.parametrize(
    ("environment", "policy", "options"),
    [
        (Walk, Chunks, {}),
        (Walk, Chunks, {"chunk_steps": 2}),
        (Walk, Remembers, {}),
        (Walk, Remembers, {"reuse_env": True}),
        (Camera, Looks, {}),
        (Walk, Right, {"env_kwargs": {"noise": "numpy"}}),
        (Walk, Right, {"env_kwargs": {"noise": "python"}}),
        *((Mixer, "random", {"env_kwargs": {"kind": kind}, "max_steps": 9}) for kind in SPACES),
    ],
)
def test_the_batch_size_changes_no_result(environment, policy, options):
    options = {f"control.{name}": value for name, value in options.items()}
    alone, together = (
        evaluate(env=environment, policy=policy, options=options, episodes=7, num_envs=num_envs)
        for num_envs in (1, 3)
    )
    assert all(result.error is None for result in alone.results)
    assert metrics(together) == [pytest.approx(one, rel=1e-12) for one in metrics(alone)]


def test_a_policy_without_memory_gets_only_the_rows_that_still_play():
    evaluate(env=Walk, policy=Right, seeds=[1, 0, 7], num_envs=2)
    assert [call["episodes"] for call in payloads("provider.call")] == [[0, 1], [0], [0], [2]]


def test_a_policy_with_memory_is_reset_once_a_wave_and_keeps_its_rows():
    policy = Remembers()
    evaluate(env=Walk, policy=policy, seeds=[1, 0, 7], num_envs=2)
    assert policy.rows == [[2, 2, 2], [1]]
    run = reading.Log().run()
    assert [len(run.recording(episode)) for episode in run.episodes] == [3, 1, 1]


def test_each_row_gets_its_own_instruction_and_the_seed_that_it_gets_alone():
    asked = []

    class Listens:
        def act(self, observation, instruction, seed):
            asked.append((instruction, seed))
            return [0.0]

        def act_batch(self, observations, instruction, seed):
            return list(map(self.act, observations, instruction, seed))

    def evaluator(context):
        result = run_episode(context, Walk(), instruction=f"task {context.episode}")
        return context.outcome(metrics=result.metrics)

    suite_of(evaluator).run_report(Listens(), seeds=[1, 2, 3])
    alone, asked[:] = sorted(asked), []
    suite_of(evaluator).run_report(Listens(), seeds=[1, 2, 3], num_envs=3)
    assert sorted(asked) == alone
    assert len({seed for _, seed in alone}) == 3 + 5 + 7


def test_a_bad_action_costs_its_episode_and_an_exception_its_wave():
    def act_batch(observations):
        if (observations[:, 1] == 7).any():
            raise RuntimeError("out of memory")
        return np.where(observations[:, 1:] == 4, np.nan, 0)

    report = evaluate(env=Walk, policy=act_batch, seeds=[1, 2, 3, 0, 8], num_envs=2)
    errors = [result.error for result in report.results]
    assert (errors[0], errors[4]) == (None, None)
    assert "step 1: the action must be finite" in errors[1]
    assert all("out of memory" in error for error in errors[2:4])
    sources = [outcome.get("error_source") for outcome in payloads("scenario.outcome")]
    assert sources == [None, "provider", "provider", "provider", None]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.zeros((1, 1)), "a row for each of the 2 observations, but it has 1"),
        (0.5, "float has no axis of rows"),
        ((np.zeros((2, 1)), None), "A tuple is no chunk"),
        ((np.zeros((2, 1)), np.zeros((2, 1))), "A tuple is no chunk"),
        (np.zeros(2), "with the shape (1,)"),
    ],
)
def test_an_answer_without_an_action_for_each_row_is_an_error(answer, message):
    def act_batch(observations):
        return answer

    report = evaluate(env=Walk, policy=act_batch, episodes=2, num_envs=2)
    assert all(message in result.error for result in report.results)


class OverridesAct(Chunks):
    def act(self, observation):
        return np.ones(1)


@pytest.mark.parametrize("policy", ["b.py:right", OverridesAct, lambda observation: [0.0]])
def test_a_policy_whose_act_has_no_act_batch_of_its_own_is_refused(policy):
    with pytest.raises(WorldForgeError, match=r"(?s)has no act_batch.*def act_batch"):
        evaluate(env=Walk, policy=policy, num_envs=2)


class Numbered(Walk):
    """It ignores its seed, and plays the starts 0, 1, 2 and so on."""

    count = -1

    def reset(self, *, seed=None, options=None):
        self.count += 1
        return super().reset(seed=self.count)


@pytest.mark.parametrize(
    ("environment", "reuses"),
    [(Walk(), False), (lambda one=Walk(): one, False), (Numbered, False), (Numbered, True)],  # noqa: B008
)
def test_one_environment_cannot_serve_a_wave(environment, reuses):
    with pytest.raises(WorldForgeError, match="two episodes of a wave got the same"):
        evaluate(env=environment, policy=Right, options={"control.reuse_env": reuses}, num_envs=3)
    assert not query("SELECT 1 FROM scenario_outcomes")


def test_a_simulator_that_a_suite_hides_in_wrappers_is_not_shared():
    simulator = Walk()

    class Table:
        def __init__(self):
            self._inner, self.action_space = simulator, simulator.action_space

        def reset(self, seed):
            return self._inner.reset(seed=seed)

        def step(self, action):
            return self._inner.step(action)

    suite = suite_of(lambda context: run_episode(context, Table(), max_steps=3))
    with pytest.raises(WorldForgeError, match="got the same Walk"):
        suite.run_report(Right(), episodes=2, num_envs=2)


def test_a_suite_with_a_loop_of_its_own_is_refused():
    suite = suite_of(lambda context: context.forge.act(context.provider, np.ones(2)))
    with pytest.raises(WorldForgeError, match="outside of run_episode"):
        suite.run_report(Chunks(), episodes=2, num_envs=2)


def test_ctrl_c_lets_every_episode_clean_up_and_keeps_its_steps():
    closed = []

    def act_batch(observations):
        if observations[0, 1] == 3:
            raise KeyboardInterrupt
        return np.zeros((2, 1))

    def evaluator(context):
        try:
            run_episode(context, Walk())
        finally:
            closed.append(context.episode)

    with pytest.raises(KeyboardInterrupt):
        suite_of(evaluator).run_report(act_batch, seeds=[2, 3], num_envs=2)
    assert sorted(closed) == [0, 1]
    assert query("SELECT episode, count(*) FROM steps GROUP BY 1") == [(0, 2), (1, 2)]


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "dask"])
def test_workers_play_whole_waves(executor):
    command = (*WALK, "--policy", "b.py:Remembers", "--num-envs", 3)
    here, there = new_run(*command), new_run(*command, "--workers", 2, "--executor", executor)
    assert replay(there).results == replay(here).results
    assert query(STEPS, there) == query(STEPS, here)
    strays = """SELECT 1 FROM steps LEFT JOIN provider_calls AS call
        ON call.run_id = steps.run_id AND seq = call_seq
        WHERE NOT EXISTS (SELECT 1 FROM json_each(episodes) WHERE value = steps.episode)"""
    assert not query(strays)


@pytest.mark.slow
def test_a_worker_that_dies_costs_its_wave():
    command = (*WALK, "--policy", "b.py:act", "--num-envs", 4, "--workers", 1)
    results = replay(new_run(*command, env={"CRASHES": "1"}, expect=3)).results
    assert [result.error is None for result in results] == [True] * 4 + [False] * 3


@pytest.mark.slow
@pytest.mark.parametrize("record", ["full", "digests"])
def test_a_run_of_waves_can_be_resumed_rescored_and_rendered(record):
    command = ("eval", "--env", "b.py:Camera", "--seeds", "0-6", "--policy", "b.py:Looks")
    whole = new_run(*command, "--num-envs", 3, "--record", record)
    cut = new_run(*command, "--num-envs", 3, "--record", record)
    ((seq,),) = query("SELECT min(seq) FROM steps, events USING (run_id) WHERE events.episode = 4")
    tamper(f"DELETE FROM events WHERE run_id = '{cut}' AND seq > {seq + 3}")
    resumed = new_run("resume", cut)
    assert query("SELECT count(*) FROM scenario_outcomes WHERE run_id = ?", resumed) == [(4,)]
    rescored = new_run("rescore", resumed)
    assert replay(whole).results == replay(resumed).results == replay(rescored).results
    assert query(STEPS, rescored) == query(STEPS, whole)
    wf("render", resumed, "--episode", 4, "--output", "walk.mp4")
    with av.open("walk.mp4") as video:
        assert len(list(video.decode(video=0))) == 9 + 1


@pytest.mark.slow
def test_drift_and_rescore_follow_a_policy_with_memory():
    first = new_run(*WALK, "--policy", "b.py:Remembers", "--num-envs", 3)
    wf("drift", first, "--provider", "b.py:Remembers", "--check")
    changed = wf("drift", first, "--provider", "b.py:Right", "--check", expect=1).text
    assert "| act_batch in Walk |" in changed
    assert replay(new_run("rescore", first)).results == replay(first).results


def test_each_episode_of_a_wave_gets_its_own_video():
    evaluate(env=Walk, policy=Right, seeds=[0, 1, 2], num_envs=3, video="all")
    run = reading.Log().run()
    assert [run.recording(one).attachment("video")["steps"] for one in run.episodes] == [1, 3, 5]


def test_a_race_stops_at_the_end_of_a_wave():
    evaluate(env=Walk, policy=[Left, Right], until_decided=True, episodes=100, num_envs=4)
    ((winner,),) = query("SELECT provider FROM events WHERE kind = 'race.verdict'")
    played = payloads("race.verdict")[0]["episodes"]
    assert (winner, played % 4, played < 100) == ("Right", 0, True)
    assert len(payloads("scenario.outcome")) == 2 * played


@pytest.mark.slow
def test_the_printed_command_plays_the_worst_episodes_wave_again():
    text = wf(*WALK, "--policy", "b.py:act", "--num-envs", 3).text
    words = shlex.split(re.search(r"wf rerun [^`\n]*", text)[0])
    first, again = replay("latest").results, replay(new_run(*words[1:])).results
    assert len(again) == 3
    assert all(one.metrics in [result.metrics for result in first] for one in again)


@pytest.mark.slow
def test_a_benchmark_times_batches_of_different_rows():
    command = ("benchmark", "--env", "b.py:Walk", "--policy", "b.py:act", "--format", "json")
    assert [one["operation"] for one in wf(*command).json["results"]] == ["act"]
    runs = [new_run(*command, "--num-envs", rows) for rows in (4, 8)]
    calls = "SELECT document(run_id, seq, 'request') ->> 'observations' AS rows FROM provider_calls"
    asked = wf("query", f"{calls} WHERE run_id = '{runs[0]}'", "--format", "json").json
    assert len({one["rows"] for one in asked}) == 5
    assert {one["rows"].count("[") for one in asked} == {1 + 4}
    assert "Rows in each call: 8." in replay(runs[1]).to_markdown()
    wf("runs", "compare", *runs, expect=2)


@pytest.mark.slow
def test_a_benchmark_resets_a_policy_with_memory_before_its_first_call():
    flags = ("--env", "b.py:Walk", "--policy", "b.py:Remembers", "--num-envs", 3)
    assert "5 of 5 calls succeeded" in wf("benchmark", *flags).text


def test_progress_shows_the_running_mean():
    evaluate(env=Walk, policy=Right, seeds=range(6), num_envs=3)
    shown = []
    with opened_run("latest", None) as run:
        invocation = Invocation(on_progress=lambda *arguments: shown.append(arguments))
        progress = Progress(header_of(run, EvaluationHeader), invocation, 0)
        for outcome in ScenarioOutcome.all_in(run):
            progress.add(outcome)
    ((mean,),) = query("SELECT avg(value) FROM episode_metrics WHERE metric = 'success'")
    assert shown[-1] == (f"Right Walk, mean success {reading.figure(mean)}", 6, 6)


HOPPER = """
import gymnasium, numpy as np

def make():
    hopper = gymnasium.make("Hopper-v5", render_mode="rgb_array", width=32, height=32)
    return gymnasium.wrappers.AddRenderObservation(gymnasium.wrappers.TimeLimit(hopper, 4))

def act_batch(frames):
    return np.sin(frames.sum(axis=(1, 2)))
"""


@pytest.mark.slow
def test_each_mujoco_environment_of_a_wave_draws_its_own_frames():
    Path("hopper.py").write_text(HOPPER)
    command = ("eval", "--env", "hopper.py:make", "--policy", "hopper.py:act_batch", "--seeds=0-3")
    alone, together = (
        replay(new_run(*command, "--num-envs", num_envs, env={"MUJOCO_GL": "osmesa"})).results
        for num_envs in (1, 3)
    )
    assert together == alone
