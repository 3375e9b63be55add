import json
import shutil
import threading

import numpy as np
import pytest

from support import batches
from support.batches import Camera, Chunks, Looks, Remembers, Walk
from support.commands import REPOSITORY, new_run, wf
from support.environments import Line
from support.logs import LOG, query
from worldforge_host import evaluate, reading


class Noting(Walk):
    """Keeps what really happened, by seed."""

    episodes = {}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.noted = self.episodes[seed] = [observation.copy()], [], []
        return observation, info

    def step(self, action):
        observations, actions, rewards = self.noted
        actions.append(action.copy())
        returned = super().step(action)
        observations.append(returned[0].copy())
        rewards.append(returned[1])
        return returned


def recordings(name="latest"):
    run = reading.Log().run(name)
    return {episode.seed: run.recording(episode) for episode in run.episodes}


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize("policy", [batches.act, Chunks, Remembers])
def test_an_episode_reads_back_as_the_environment_had_it(policy, num_envs):
    evaluate(env=Noting, policy=policy, seeds=range(2, 7), num_envs=num_envs)
    for seed, recording in recordings().items():
        (observations, actions, rewards), steps = Noting.episodes[seed], recording.steps()
        assert np.array_equal(steps.observations, observations)
        assert np.array_equal(steps.actions, actions)
        assert steps.rewards.tolist() == rewards
        ends = [False] * (len(rewards) - 1)
        assert steps.terminated.tolist() == [*ends, seed < 6]
        assert steps.truncated.tolist() == [*ends, seed == 6]
        seen = [call.request["observation"] for call in recording.calls()]
        assert np.array_equal(seen, steps.observations[steps.asked_at])


def test_a_row_of_a_batch_has_its_own_frames_and_the_steps_have_none():
    evaluate(env=Camera, policy=Looks, seeds=[1, 2], num_envs=2)
    recording = recordings()[2]
    frames = [np.asarray(call.request["observation"]["pixels"]) for call in recording.calls()]
    assert [frame[0, 0, 0] for frame in frames] == [75, 60, 45, 30, 15]
    assert recording.steps().observations.keys() == {"state", "goal"}
    assert recording.steps().observations["goal"][-1] == "walk 0 steps"


@pytest.mark.parametrize("record", ["full", "digests"])
def test_a_long_episode_keeps_every_step(record):
    options = {"control.max_steps": 30_250}
    chunk = np.linspace(-1, 1, 100)[:, None]
    evaluate(env=Line, policy=lambda _: chunk, options=options, seeds=[0], record=record)
    steps = recordings()[0].steps()
    assert np.array_equal(steps.actions, np.resize(chunk, (30_250, 1)))
    assert steps.observed_at == list(range(30_251))
    assert steps.asked_at == list(range(0, 30_250, 100))
    totals = "count(DISTINCT step), max(step), sum(truncated), count(DISTINCT call_seq)"
    assert query(f"SELECT {totals} FROM steps") == [(30_250, 30_249, 1, 303)]
    assert query("SELECT step FROM steps WHERE truncated OR terminated") == [(30_249,)]


def test_the_steps_before_a_failure_are_kept():
    options = {"control.max_steps": 3, "control.env_kwargs": {"fault": "step"}}
    report = evaluate(env=Line, policy=lambda _: [0.5], options=options, episodes=1)
    assert "failed in step 1" in report.results[0].error
    assert query("SELECT step, reward, terminated, truncated FROM steps") == [(0, 0.5, 0, 0)]


@pytest.mark.slow
def test_a_rescored_episode_has_its_own_steps():
    shutil.copy(batches.__file__, "b.py")
    first = new_run("eval", "--env", "b.py:Walk", "--policy", "b.py:Chunks", "--seeds", "5")
    rescored = new_run("rescore", first, "--option", "control.max_steps=4")
    whole, cut = (recordings(run_id)[5].steps() for run_id in (first, rescored))
    assert np.array_equal(cut.observations, whole.observations[:5])
    assert cut.truncated.tolist() == [False, False, False, True]


@pytest.mark.slow
def test_sql_leads_from_a_rescored_step_to_the_recorded_call():
    shutil.copy(batches.__file__, "b.py")
    first = new_run(
        "eval", "--env", "b.py:Walk", "--policy", "b.py:act", "--num-envs", 2, "--seeds", "2,3"
    )
    sql = "SELECT document(run_id, call_seq, 'request') AS asked FROM steps WHERE run_id = '{}'"
    recorded, rescored = (
        wf("query", sql.format(run), "--format", "json").json
        for run in (first, new_run("rescore", first))
    )
    assert rescored == recorded
    assert "observations" in rescored[0]["asked"]


@pytest.mark.slow
def test_sql_leads_from_a_step_to_its_call():
    evaluate(env=Noting, policy=batches.act, seeds=[2, 3], num_envs=2)
    sql = """SELECT document(run_id, call_seq, 'request') AS asked,
        document(run_id, call_seq, 'nothing') AS other FROM steps WHERE episode = 1 AND step = 6"""
    (row,) = wf("query", sql, "--format", "json").json
    observations = [Noting.episodes[3][0][6].tolist()]
    assert (json.loads(row["asked"]), row["other"]) == ({"observations": observations}, None)
    calls = wf("events", "latest", "--kind", "provider.call", "--episode", 0).text
    assert len(calls.splitlines()) == 5
    assert "no run" in wf("query", "SELECT document('x', 1, 'request')", expect=2).errors


def test_an_episode_of_format_2_has_its_rewards():
    folder = REPOSITORY / "tests/released/formats/2"
    LOG.parent.mkdir()
    shutil.copy(folder / LOG.name, LOG)
    run = reading.Log().run(json.loads((folder / "index.json").read_text())["runs"]["mapped"])
    steps = run.recording(run.episodes[0]).steps()
    assert steps.rewards.sum() == pytest.approx(run.episodes[0].metrics["return"])
    assert len(steps.asked_at) == len(run.recording(run.episodes[0]))
    assert (steps.actions, steps.observations) == (None, None)


def test_the_short_way_logs_what_the_general_way_logs():
    for timeout in (None, 60):
        evaluate(env=Walk, policy=batches.act, seeds=[3], timeout=timeout)
    calls = query("SELECT payload FROM events WHERE kind = 'provider.call' ORDER BY rowid")
    assert calls[:7] == calls[7:]


def test_a_frame_is_logged_as_it_was_even_if_its_buffer_is_reused():
    class Screen(Walk):
        frame = np.zeros((224, 224, 3), np.uint8)

        def reset(self, **keywords):
            super().reset(**keywords)
            return self.frame, {}

        def step(self, action):
            self.frame += 1
            return self.frame, *super().step(action)[1:]

    threads = threading.enumerate()
    evaluate(env=Screen, policy=lambda _: [0.0], seeds=[3])
    frames = [np.asarray(call.request["observation"]) for call in recordings()[3].calls()]
    assert [np.unique(frame).tolist() for frame in frames] == [[step] for step in range(7)]
    assert set(threading.enumerate()) <= set(threads)
