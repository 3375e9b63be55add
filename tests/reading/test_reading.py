"""`worldforge_host.reading`, held against the commands and against what an environment did."""

import json
import shutil
import subprocess
from pathlib import Path
from statistics import mean

import numpy as np
import pytest

from support import counting
from support.commands import REPOSITORY, start_wf, wait_until, wf
from support.logs import LOG, query, tamper
from worldforge_host import (
    BrokenChainError,
    EvaluationScenario,
    EvaluationSuite,
    LogError,
    evaluate,
    reading,
    run_episode,
)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("made")
    counting.evaluate("steady", "fickle", name="both", workspace=workspace)
    for step, policy in enumerate(("steady", "fickle")):
        counting.evaluate(policy, name=policy, tags={"step": step}, workspace=workspace)
    return workspace


@pytest.fixture
def log(made):
    shutil.copytree(made, LOG.parent)
    return reading.Log()


@pytest.mark.parametrize("log_format", [1, 2])
def test_every_run_of_a_released_log_reads_as_it_was_reported(log_format):
    folder = REPOSITORY / f"tests/released/formats/{log_format}"
    LOG.parent.mkdir()
    shutil.copy(folder / LOG.name, LOG)
    log = reading.Log()
    runs = {entry.run_id: log.run(entry.run_id) for entry in log.entries()}
    assert set(runs) == {run_id for (run_id,) in query("SELECT run_id FROM events")}
    index = json.loads((folder / "index.json").read_text())["runs"]
    assert runs[index["killed"]].entry.status == "incomplete"
    for name in ("evaluation", "rescored", "resumed", "pictures"):
        run, then = runs[index[name]], json.loads((folder / f"{name}.json").read_text())
        scores = sorted(result["score"] for result in then["results"])
        assert sorted(episode.metrics["score"] for episode in run.episodes) == scores
        assert all(run.recording(episode).calls() for episode in run.episodes)


def test_the_newest_runs_come_first(log):
    assert [entry.name for entry in log.entries(2)] == ["fickle", "steady"]
    assert [entry.name for entry in log.entries()] == ["fickle", "steady", "both"]


def test_an_episode_gives_the_calls_that_were_made(log):
    run = log.run("both")
    assert [(one.provider, one.seed) for one in run.episodes if one.is_failure] == [
        ("fickle", 1),
        ("fickle", 5),
    ]
    recording = run.recording(run.episodes[8 + 5])
    assert len(recording) == counting.STEPS
    for step, call in enumerate(recording.calls(10, 13), 10):
        assert call.request["observation"]["state"].tolist() == [step, 5]
        assert np.asarray(call.request["observation"]["camera"])[0, 0].tolist() == [step, 5, 0]
        assert call.response["action"].tolist() == [-step / 100]


def test_pairs_and_tables_have_the_commands_figures(log):
    (finding,) = log.compare("steady", "fickle", metric="return").findings
    lost = 2 * sum(range(counting.STEPS)) / 100
    differences = {pair.candidate.seed: pair.difference for pair in finding.pairs}
    assert differences == pytest.approx({seed: -lost * (seed % 4 == 1) for seed in range(8)})
    assert f"a difference of {reading.figure(mean(differences.values()))}" in finding.verdict.detail
    assert [row.mean for row in log.table(["steady", "fickle"]).rows] == [0.75, 1]
    assert log.run("both").printed("csv") + "\n" == wf("replay", "both", "--format", "csv").text


def test_an_edit_breaks_a_run_that_was_already_read(log):
    run = log.run("both")
    run_id, recording = run.entry.run_id, run.recording(run.episodes[0])
    seq = recording.calls(4, 5)[0].seq
    tamper(f"UPDATE events SET duration_ms = 0 WHERE run_id = '{run_id}' AND seq = {seq}")
    for read in (recording.calls, lambda: run.recording(run.episodes[0]), run.verify):
        with pytest.raises(BrokenChainError, match=str(seq)):
            read()
    wait_until(lambda: log.check(run_id).status == "broken")
    statuses = {entry.run_id: (entry.status, entry.headline) for entry in log.entries()}
    assert statuses.pop(run_id) == ("broken", {})
    assert [status for status, _ in statuses.values()] == ["completed"] * 2


def test_a_running_evaluation_is_told_from_a_killed_one():
    log = reading.Log()
    assert log.entries() == []
    Path("go-0").touch()
    flags = "--env", counting.reference("Counter"), "--policy", counting.reference("waiting")
    with start_wf("eval", *flags, "--seeds", "0-2") as process:
        try:
            wait_until(lambda: [entry.progress for entry in log.entries()] == [(1, 3)])
            assert log.entries()[0].status == log.run().entry.status == "running"
        finally:
            process.kill()
    wait_until(lambda: log.entries()[0].status != "running")  # Its fork ends a moment later.
    assert log.entries()[0].status == log.run().entry.status == "incomplete"


def test_a_run_that_reads_its_own_log_keeps_its_lock():
    def look(context):
        (entry,) = reading.Log().entries()
        seen.extend([entry.status, wf("resume", entry.run_id, expect=2).errors])
        return context.outcome(score=1, passed=True)

    seen, scenario = [], EvaluationScenario("look", "", ["embed"], look)
    evaluate(suite=EvaluationSuite("Look", [scenario], suite_id="look"), provider="mock")
    assert "is still running" in seen[1]
    assert seen[0] == "running"


def test_a_signature_is_checked_by_openssh(log):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    wf("sign", "both", "--key", "key")
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", "key.pub"], text=True).split()[1]
    (signature,) = log.run("both").signatures
    assert (signature.fingerprint, signature.problem) == (fingerprint, None)
    tamper(f"UPDATE events SET created_at = 'x' WHERE run_id = '{signature.run_id}' AND seq = 2")
    assert signature.run_id in reading.Log().run("both").signatures[0].problem


def test_an_array_that_was_left_out_says_so():
    counting.evaluate("steady", seeds="0", record="digests")
    run = reading.Log().run()
    frame = run.recording(run.episodes[0]).calls(0, 1)[0].request["observation"]["camera"]
    assert (frame.shape, frame.is_stored) == ((32, 32, 3), False)
    with pytest.raises(LogError, match="only a digest"):
        np.asarray(frame)


def call_steps(name="latest"):
    run = reading.Log().run(name)
    return run.recording(run.episodes[0]).steps().call_steps


def test_a_rescored_episode_places_only_the_calls_that_it_replayed():
    flags = "--env", counting.reference("Counter"), "--policy", counting.reference("in_fours")
    wf("eval", *flags, "--seeds", 0)
    assert call_steps() == list(range(0, counting.STEPS, 4))
    wf("rescore", "latest", "--option", "control.max_steps=8")
    assert call_steps() == [0, 4] + [None] * 6


def test_calls_of_an_earlier_run_episode_belong_to_no_step():
    def twice(context):
        for steps in (2, 3):
            run_episode(context, counting.Counter(steps=steps))
        return context.outcome(score=1, passed=True)

    scenario = EvaluationScenario("twice", "", ["policy"], twice)
    evaluate(suite=EvaluationSuite("Twice", [scenario], suite_id="twice"), policy=counting.steady)
    assert call_steps() == [None, None, 0, 1, 2]


def test_calls_after_the_end_of_an_episode_belong_to_no_step():
    def probe(context):
        run_episode(context, counting.Counter(steps=2))
        context.forge.act(context.provider, {"state": np.array([99.0, 0])})
        return context.outcome(score=1, passed=True)

    scenario = EvaluationScenario("probe", "", ["policy"], probe)
    evaluate(suite=EvaluationSuite("Probe", [scenario], suite_id="probe"), policy=counting.steady)
    assert call_steps() == [0, 1, None]


def test_calls_after_the_last_block_of_a_killed_episode_belong_to_no_step():
    counting.evaluate("in_fours", seeds="0", env_kwargs={"camera": "", "steps": 520})
    ((first_block,),) = query("SELECT min(seq) FROM events WHERE kind = 'episode.steps'")
    tamper(f"DELETE FROM events WHERE seq > {first_block + 2}")
    assert call_steps() == [*range(0, 500, 4), None, None, None]
