"""The manual's audit questions, on policies and world models whose right answers are known."""

import json
import re
import subprocess
from contextlib import chdir
from hashlib import sha256
from pathlib import Path

import pytest

from support.commands import REPOSITORY, cut_short, new_run, wf
from support.logs import query

pytestmark = pytest.mark.slow

QUESTIONS = re.findall(
    r"(?s)```sql\n(.*?)```", (REPOSITORY / "docs/auditing.md").read_text("utf-8")
)
SOURCE = """
import os, random
import numpy as np

class Net:
    def act(self, observation):
        return np.array([float(open("weights.txt").read())])

def lucky(observation):
    return np.array([random.SystemRandom().random()])

def raises(observation):
    raise KeyError("camera")

def model(observations, actions):
    return observations[-1] + GAIN * actions

def shaky(observations, actions):
    return observations[-1] + random.SystemRandom().random() * actions

GAIN = 0.1
"""
POLICY = (
    "eval",
    "--env",
    "Pendulum-v1",
    "--option",
    "control.max_steps=3",
    "--episodes",
    2,
    "--policy",
)
MODEL = ("eval", "--env", "Pendulum-v1", "--episodes", 2, "--model")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Return the folder, and the id of each run by what it stands for."""
    folder = tmp_path_factory.mktemp("history")
    with chdir(folder):
        Path("p.py").write_text(SOURCE)
        identity = ["-c", "user.name=CI", "-c", "user.email=ci@example.org"]
        for command in (["init"], ["add", "p.py"], [*identity, "commit", "-m", "Start"]):
            subprocess.run(["git", *command], check=True, capture_output=True)
        runs = {}
        for name, weights in (("first", "0"), ("again", "0"), ("retrained", "1")):
            Path("weights.txt").write_text(weights)
            runs[name] = new_run(*POLICY, "p.py:Net")
        for attempt in ("", " again"):
            runs[f"lucky{attempt}"] = new_run(*POLICY, "p.py:lucky")
            runs[f"shaky{attempt}"] = new_run(*MODEL, "p.py:shaky")
        runs["raised"] = new_run(*POLICY, "p.py:raises", expect=3)
        runs["unmet"] = new_run(*POLICY, "p.py:Net", "--require", "return > 0", expect=1)
        runs["lone shard"] = new_run(*POLICY, "p.py:Net", "--shard", "0/2")
        cut_short(*POLICY, "p.py:Net", last_seq=12)
        runs["resumed"] = new_run("resume", "latest")
        runs["model"] = new_run(*MODEL, "p.py:model")
        wf("rerun", runs["model"], "--check")
        Path("p.py").write_text(SOURCE.replace("GAIN = 0.1", "GAIN = 0.25"))
        wf("rerun", runs["model"], "--check", expect=1)
        wf("drift", runs["lucky"], "--policy", "other=p.py:Net", "--check", expect=1)
        runs["killed"] = cut_short(*MODEL, "p.py:model")
    return folder, runs


@pytest.fixture
def runs(history, in_a_new_folder, monkeypatch):
    monkeypatch.chdir(history[0])
    return history[1]


def answer(number):
    return wf("query", QUESTIONS[number - 1], "--format", "json").json


def test_the_status_in_sql_is_that_of_the_list(runs):
    listed = {run["run_id"]: run["status"] for run in wf("runs", "list").json}
    assert dict(query("SELECT run_id, status FROM runs")) == listed
    assert {*listed.values()} == {"completed", "failed", "incomplete"}


def test_what_was_run(runs):
    commands = {row["run_id"]: json.loads(row["command"]) for row in answer(1)}
    assert (commands[runs["model"]][-1], commands[runs["resumed"]][1]) == ("p.py:model", "resume")


def test_runs_that_are_not_whole(runs):
    assert [row["run_id"] for row in answer(2)] == [
        runs[name] for name in ("raised", "lone shard", "killed")
    ]


def test_what_stood_behind_a_name(runs):
    rows = {row["run_id"]: row for row in answer(3)}
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    for name, weights in (("first", b"0"), ("retrained", b"1")):
        row = rows[runs[name]]
        assert json.loads(row["files"]) == {"weights.txt": f"sha256:{sha256(weights).hexdigest()}"}
        assert (row["target"], row["git_commit"]) == ("p.py:Net", commit)
        assert row["source_digest"] == f"sha256:{sha256(SOURCE.encode()).hexdigest()}"


def test_errors_and_their_calls(runs):
    assert {(row["run_id"], "camera" in row["why"]) for row in answer(4)} == {
        (runs["raised"], True)
    }
    assert [(row["provider"], row["calls"]) for row in answer(7)] == [("raises", 2)]


@pytest.mark.parametrize("question", [5, 10])
def test_only_a_model_that_does_not_repeat_itself_is_flagged(runs, question):
    assert {row["provider"] for row in answer(question)} == {"lucky", "shaky"}


def test_gates_that_did_not_pass(runs):
    requirement, rerun, drift = answer(6)
    assert (requirement["judged_run_id"], requirement["metric"]) == (runs["unmet"], "return")
    assert (rerun["operation"], rerun["condition"].partition(":")[0]) == ("rerun", "differs")
    assert (drift["judged_run_id"], drift["condition"]) == (runs["lucky"], "differs")


def test_policies_have_no_latency_report_and_no_retries(runs):
    assert answer(8) == answer(9) == []
