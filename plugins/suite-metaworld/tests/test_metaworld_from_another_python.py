"""A policy that has only Python 3.9 and NumPy 1 plays as it does in the host's own process."""

import os
from pathlib import Path

from support.commands import wf

POLICY = """
import numpy as np

def act(observation, instruction):
    assert instruction == "reach-v3"
    hand, goal = observation[:3], observation[-3:]
    return np.clip(np.append(5 * (goal - hand), 0), -1, 1).astype(np.float32)
"""


def test_the_results_are_those_in_process():
    Path("reach.py").write_text(POLICY)
    command = ("eval", "--suite=metaworld-mt10", "--option=metaworld-mt10.tasks=reach-v3")
    command += ("--policy=reach.py:act", "--episodes=3", "--format=json")
    here, there = wf(*command).json, wf(*command, f"--python=act={os.environ['OLD_PYTHON']}").json
    assert there["results"] == here["results"]
    assert [result["metrics"]["success"] for result in there["results"]] == [1, 1, 1]
    numpy, python = there["provenance"]["plugins"][0]["imports"]
    assert (numpy[:8], python[:11]) == ("numpy 1.", "python 3.9.")
