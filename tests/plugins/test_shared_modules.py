"""Python opens a module once, yet it is an input of every provider and suite that imports it."""

import importlib
import sys

import pytest

from support.commands import new_run, wf
from support.own_code import write
from worldforge_host import load_reference
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.loading import remember_imports, unload_since

TASKS = ["tasks/__init__.py", "tasks/reach.py"]
EVERYTHING = ["helpers.py", "net.py", "scales.py", "table.txt", "units.py", *TASKS]


@pytest.fixture(autouse=True)
def project(in_a_new_folder):
    write(
        {
            "p.py": "import helpers, net, scales, tasks.reach\nact = lambda seen: [helpers.BONUS]",
            "helpers.py": "BONUS = 0\nclass Scene: pass",
            "net.py": "",
            "scales.py": "import pathlib, units\nTABLE = pathlib.Path('table.txt').read_text()",
            "units.py": "",
            "table.txt": "1",
            "tasks/__init__.py": "def late():\n    from . import reach",
            "tasks/reach.py": "",
        }
    )
    importlib.invalidate_caches()
    before = remember_imports()
    yield
    unload_since(before)


def inputs_of(reference):
    inputs = Inputs()
    with inputs.reads.building():
        load_reference(reference)()
    return inputs.at_start()


@pytest.mark.parametrize(
    ("code", "paths"),
    [
        ("import helpers", ["helpers.py"]),
        ("from helpers import BONUS", ["helpers.py"]),
        ("import scales", ["scales.py", "table.txt", "units.py"]),
        ("from tasks import reach", TASKS),
        ("import tasks; tasks.late()", TASKS),
        ("importlib.import_module('helpers')", ["helpers.py"]),
        ("name = 'reach'; importlib.import_module(f'tasks.{name}')", TASKS),
        ("importlib.import_module('tasks.{}'.format('reach'))", TASKS),
        ("importlib.import_module('tasks.%s' % 'reach')", TASKS),
        ("name = 'reach'; importlib.import_module('tasks' + '.' + name)", TASKS),
        ("importlib.import_module('.reach', package='tasks')", TASKS),
        ("name = 'tasks'; importlib.import_module('.reach', name)", EVERYTHING),
        ("name = 'helpers'; __import__(name)", EVERYTHING),
        ("pkgutil.resolve_name('helpers:Scene')", ["helpers.py"]),
        (r"pickle.loads(b'chelpers\nScene\n.')", ["helpers.py"]),
        ("return {'net': 'helpers'}", []),
        ("pass\nif __name__ == '__main__':\n    import net", []),
        ("pass\nif typing.TYPE_CHECKING:\n    import net", []),
    ],
)
def test_a_module_counts_for_code_that_imports_it_second(code, paths):
    write({"e.py": f"import importlib, pickle, pkgutil, typing\ndef step():\n    {code}"})
    inputs_of("p.py:tasks.late")
    found = inputs_of("e.py:step")
    assert {file["path"] for file in found.files + found.modules} == {"e.py", *paths}


@pytest.mark.parametrize(
    "arguments", ["f'.{name}', __package__", "'.' + name, package=__name__", "f'{__name__}.{name}'"]
)
def test_a_package_that_imports_its_own_modules_by_name_claims_no_others(arguments):
    late = f"import importlib\ndef late(name='reach'):\n    importlib.import_module({arguments})"
    write({"tasks/__init__.py": late})
    inputs_of("p.py:tasks.late")
    assert {file["path"] for file in inputs_of("tasks:late").modules} == set(TASKS)


def test_a_package_counts_for_code_that_imports_it_second():
    write({"e.py": "def step():\n    import os, pytest, worldforge_host"})
    assert "pytest" in sys.modules
    assert inputs_of("e.py:step").imports == [f"pytest {pytest.__version__}"]


LATE = """
    import gymnasium, numpy as np

    def bonus():
        import helpers
        return helpers.BONUS

    def make():
        env = gymnasium.make("Pendulum-v1")
        env = gymnasium.wrappers.TransformReward(env, lambda reward: reward + bonus())
        return gymnasium.wrappers.RecordEpisodeStatistics(env)

    def judge(observation, action, next_observation):
        return bonus()

    def rollout(observations, actions):
        return np.broadcast_to(observations[-1], (*actions.shape[:2], 3)) + bonus()
"""
IMAGINED = ("--env=Pendulum-v1", "--option=imagined.max_steps=3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--env=e.py:make", "--option=control.max_steps=3"), "the suite's file helpers.py"),
        (
            (*IMAGINED, "--model=copy", "--option=imagined.judge=e.py:judge"),
            "the suite's file helpers.py",
        ),
        (
            (*IMAGINED, "--model=e.py:rollout", "--option=imagined.judge=j.py:judge"),
            "their world models differ: its module helpers.py",
        ),
    ],
    ids=["environment", "judge", "world model"],
)
def test_an_edit_of_a_shared_module_is_another_task_and_no_better_policy(flags, reason):
    write({"e.py": LATE, "p.py": "import helpers, net\nact = lambda seen: [0.0]"})
    write({"j.py": "judge = lambda observation, action, after: float(after[0])"})
    command = ("eval", "--policy=p.py:act", "--episodes=8", *flags)
    old = new_run(*command)
    write({"net.py": "LAYERS = 2"})
    wf("runs", "compare", old, new_run(*command))
    write({"helpers.py": "BONUS = 1"})
    assert reason in wf("runs", "compare", old, new_run(*command), expect=2).errors
