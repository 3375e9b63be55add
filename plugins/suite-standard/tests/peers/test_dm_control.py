"""dm_control through Shimmy, against its own loop."""

from pathlib import Path

import numpy as np
import pytest

from support.commands import wf


def test_a_task_needs_only_its_id_and_gets_its_own_return(monkeypatch):
    Path("my.py").write_text("act = lambda observation: -0.1 * observation['velocity'][:1]")
    command = ("--env", "dm_control/cartpole-balance-v0", "--policy", "my.py:act", "--seeds", 3)
    metrics = wf("eval", *command, "--format", "json").json["results"][0]["metrics"]

    monkeypatch.setenv("MUJOCO_GL", "off")
    from dm_control import suite

    task = suite.load("cartpole", "balance", task_kwargs={"random": np.random.RandomState(3)})
    step, rewards = task.reset(), []
    while not step.last():
        step = task.step(-0.1 * step.observation["velocity"][:1])
        rewards.append(step.reward)
    assert (metrics["return"], metrics["steps"]) == (pytest.approx(sum(rewards)), len(rewards))
