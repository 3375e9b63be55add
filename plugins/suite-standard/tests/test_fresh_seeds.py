"""A data set has no more episodes than it holds, whatever the seeds."""

from pathlib import Path

import numpy as np

from support.commands import wf

POLICIES = """
def low(_): return [0.0]
def high(_): return [0.01]
def other(_): return [-0.01]
"""


def test_fresh_seeds_never_repeat_a_recorded_episode():
    actions = np.random.default_rng(0).normal(size=(6, 20, 1))
    np.savez("data.npz", observations=np.ones((6, 21, 3)), actions=actions)
    Path("p.py").write_text(POLICIES)
    flags = ["--dataset=data.npz", *(f"--policy=p.py:{one}" for one in ("low", "high", "other"))]
    report = wf("eval", *flags, "--episodes", 4).text
    assert "leads, but" in report
    assert "--fresh-seeds" not in report + wf("table", "latest").text
    assert "4 of the suite's 6 cases" in wf("rerun", "latest", "--fresh-seeds", expect=2).errors

    wf("eval", *flags, "--episodes", 3)
    results = wf("rerun", "latest", "--fresh-seeds", "--format", "json").json["results"]
    assert {result["seed"] for result in results} == {3, 4, 5}
