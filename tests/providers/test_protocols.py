import runpy
import subprocess
import sys
from pathlib import Path

import pytest

POLICIES = """
from worldforge_host import Action, ActionPolicyResult, JSONDict, Policy

class Plain:
    def act(self, state: list[float]) -> int:
        return 0

class Seeded:
    def act(self, observation: object, *, seed: int) -> int:
        return seed

class Selecting:
    name = "selecting"
    profile = None

    def select_actions(self, *, info: JSONDict) -> ActionPolicyResult:
        return ActionPolicyResult(self.name, [Action.control([0.0])])

policies: list[Policy] = [Plain(), Seeded(), Selecting()]
# Strict mypy reports this comment if the assignment is accepted.
other: Policy = object()  # type: ignore[assignment]
matches = [isinstance(each, Policy) for each in (*policies, other)]
"""


@pytest.fixture
def program():
    Path("program.py").write_text(POLICIES)
    return "program.py"


def test_isinstance_accepts_act_or_select_actions_as_a_policy(program):
    assert runpy.run_path(program)["matches"] == [True, True, True, False]


@pytest.mark.slow
def test_mypy_accepts_act_or_select_actions_as_a_policy(program):
    command = [sys.executable, "-m", "mypy", "--strict", program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
