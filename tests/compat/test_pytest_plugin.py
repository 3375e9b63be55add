"""0.5's markers, in a project that has only installed the host."""

import os
import re
import subprocess
import sys
from pathlib import Path

TESTS = """
import pytest

def test_plain(): ...
@pytest.mark.live
def test_live(): ...
@pytest.mark.gpu
def test_gpu(): ...
@pytest.mark.network
def test_network(): ...
@pytest.mark.provider_profile("gr00t")
def test_gr00t(): ...
@pytest.mark.provider_profile("lerobot")
def test_lerobot(): ...
"""


def passed(tests, *flags, **variables):
    Path("test_project.py").write_text(tests)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "--strict-markers", *flags],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"::test_(\w+) PASSED", done.stdout)


def test_a_marked_test_runs_only_if_asked_for_and_configured():
    tests = f"import worldforge\n{TESTS}"
    assert passed(tests, "--provider-profile", "gr00t") == ["plain"]
    flags = ("--run-live", "--run-gpu", "--provider-profile", "gr00t")
    variables = {"GROOT_POLICY_HOST": "unused", "LEROBOT_POLICY": "unused"}
    assert passed(tests, *flags, **variables) == ["plain", "live", "gpu", "gr00t"]


def test_a_project_that_never_used_0_5_keeps_its_own_markers():
    assert passed(TESTS) == ["plain", "gpu", "network"]


def test_a_project_keeps_its_own_flag():
    Path("conftest.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--run-gpu', action='store_true')"
    )
    assert passed(f"import worldforge\n{TESTS}") == ["plain", "gpu"]
