"""`wf runs delete`: what goes, what stays, and what the log then says."""

import random
import resource
import shutil
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from support.commands import FAKES, new_run, start_wf, wait_until, wf
from support.logs import LOG, query, tamper
from worldforge_host import evaluate, replay

pytestmark = pytest.mark.slow


class Camera(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        frame = self.np_random.integers(256, size=(128, 128, 3), dtype=np.uint8)
        return {"frame": frame, "state": self.np_random.random(300)}, 1.0, False, False, {}


def filmed(name, seed=0, **settings):
    options = {"control.max_steps": 10}
    policy = {"still": lambda _: np.zeros(1)}
    return evaluate(env=Camera, policy=policy, seeds=[seed], options=options, name=name, **settings)


def test_a_deleted_run_frees_what_only_it_needed_and_leaves_a_record():
    gone, twin, other = filmed("gone"), filmed("twin"), filmed("other", seed=1)
    wf("replay", "other", "--output", f".worldforge/runs/{other.run_id}")
    before = LOG.stat().st_size
    assert gone.run_id in wf("runs", "delete", "gone", "other", input=b"n\n", expect=2).text
    assert len(query("SELECT * FROM runs")) == 3
    wf("runs", "delete", "gone", "other", input=b"y\n")
    assert LOG.stat().st_size < 0.6 * before
    assert not Path(".worldforge/runs", other.run_id).exists()
    assert replay("twin").to_json() == twin.to_json()
    record = (
        f"deleted {gone.run_id}: gone, completed, return 10.00, head {gone.provenance.log_head}"
    )
    assert record in wf("verify").text
    assert "was deleted" in wf("replay", "gone", expect=2).errors

    # The record stands in for the run in the chain of runs.
    tamper(f"DELETE FROM events WHERE run_id = '{twin.run_id}'")
    assert f"{twin.run_id}, was removed" in wf("verify", expect=1).text


def test_frames_go_and_states_and_reports_stay():
    report = filmed("run")
    wf("runs", "delete", "run", "--frames", "--yes")
    assert query("SELECT count(*) FROM blobs WHERE size = 128 * 128 * 3") == [(0,)]
    assert query("SELECT count(*) FROM blobs WHERE size = 300 * 8") == [(11,)]
    assert replay("run").to_json() == report.to_json()
    assert "10 more were deleted" in wf("verify").text
    wf("runs", "bundle", "run", "--output", "bundle", "--full")
    wf("verify", "--bundle", "bundle")


def test_a_cited_run_stays_unless_both_go():
    source = new_run("eval", "--tag", "try=1")
    rescored, free = new_run("rescore", source), new_run("eval", "--tag", "try=1")
    assert f"{rescored} cites it" in wf("runs", "delete", source, "--yes", expect=2).errors
    assert "no run to delete" in wf("runs", "delete", "--older-than", "1h", "--yes").errors
    done = wf("runs", "delete", "--tag", "try=1", "--older-than", "0m", "--yes")
    assert (free in done.text, f"{source} stays" in done.errors) == (True, True)
    wf("runs", "delete", source, rescored, "--yes")
    assert "no run to delete" in wf("runs", "delete", "--older-than", "0d", "--yes").errors
    assert wf("verify").text.count("deleted ") == 3


@pytest.mark.parametrize("content", ["", "held by another program"])
def test_a_deletion_leaves_other_programs_lock_files_alone(content):
    run_id, lock = new_run("eval"), LOG.with_name(".sync.lock")
    lock.write_text(content)
    wf("runs", "delete", run_id, "--yes")
    assert lock.read_text() == content


def test_a_live_run_stays_and_ends_well_beside_a_deletion():
    shutil.copy(FAKES.with_name("trials.py"), "trials.py")
    old = new_run("eval")
    slow = (
        "--suite",
        "trials.py:lottery",
        "--provider",
        "trials.py:Echo",
        "--option",
        "Echo.pause=0.5",
    )
    with start_wf("eval", *slow, "--episodes", 6, "--name", "live") as process:
        wait_until(
            lambda: query(
                "SELECT 1 FROM scenario_outcomes JOIN runs USING (run_id) WHERE name = 'live'"
            )
        )
        assert "still running" in wf("runs", "delete", "live", "--yes", expect=2).errors
        wf("runs", "delete", old, "--yes")
        assert process.wait() == 0
    wf("verify")


def test_kills_and_a_full_disk_lose_nothing_that_was_to_be_kept():
    kept, chance = filmed("kept").to_json(), random.Random(0)
    filmed("gone", seed=1)
    shutil.copytree(".worldforge", "whole")
    started = time.monotonic()
    wf("runs", "delete", "gone", "--yes")
    seconds = time.monotonic() - started
    for limit in (None, None, None, None, 40_000, 100_000):
        shutil.rmtree(".worldforge")
        shutil.copytree("whole", ".worldforge")
        with start_wf("runs", "delete", "gone", "--yes") as process:
            if limit:
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
            else:
                time.sleep(seconds * chance.uniform(0.7, 1))
                process.kill()
        wf("verify")
        assert replay("kept").to_json() == kept
