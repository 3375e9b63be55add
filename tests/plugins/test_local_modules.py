"""Folders that have a module of one name get a process each, and so their own modules."""

import os
import py_compile
from pathlib import Path
from textwrap import dedent

import pytest

from support.commands import wf
from support.own_code import SUITE, evaluation, provider, report, scores, write

BOTH = ("old=old/my.py:P", "new=new/my.py:P")
ON_PATH = "sys.path.insert(0, str(Path(__file__).parent / 'src'))"
UNPICKLE = r"value = pickle.loads(b'c%s\nNet\n.').value"
WAYS = {
    "at the top": {"top": "import model", "call": "value = model.Net.value"},
    "from": {"top": "from model import *", "call": "value = Net.value"},
    "late": {"call": "import model; value = model.Net.value"},
    "by name": {"call": "value = importlib.import_module('mo' + 'del').Net.value"},
    "pickle": {"call": UNPICKLE % "model"},
    "pickle of a package": {"top": "import pkg.layers", "call": UNPICKLE % "pkg.layers"},
    "package": {"top": "import pkg", "call": "value = pkg.late().value"},
    "plain folder": {"top": "from src import inner", "call": "value = inner.Net.value"},
    "added folder": {"top": f"{ON_PATH}\nimport inner", "call": "value = inner.Net.value"},
    "added folder, late": {"top": ON_PATH, "call": "from inner import Net; value = Net.value"},
}


def two_folders(**way):
    for side, value in (("old", 1.0), ("new", 0.25)):
        net = f"class Net:\n    value = {value}\n"
        write(
            {
                f"{side}/my.py": provider(**way),
                f"{side}/model.py": net,
                f"{side}/src/inner.py": net,
                f"{side}/pkg/layers.py": net,
                f"{side}/pkg/__init__.py": "def late():\n from . import layers\n return layers.Net",
            }
        )


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_two_folders_run_their_own_models(way):
    two_folders(**WAYS[way])
    write({"model.py": "raise SystemExit('the working directory has one too')"})
    assert scores(*evaluation(*BOTH)) == [1.0, 1.0, 0.25, 0.25]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["late", "package"])
def test_two_folders_run_their_own_models_on_workers(way):
    two_folders(**WAYS[way])
    assert scores(*evaluation(*BOTH), "--workers", 2) == [1.0, 1.0, 0.25, 0.25]


def test_a_files_own_folder_comes_before_the_working_directory_on_pythonpath():
    two_folders(top="import model", call="value = model.Net.value")
    write({"model.py": "class Net: value = 0.5"})
    assert scores(*evaluation(BOTH[0]), env={"PYTHONPATH": "."}) == [1.0, 1.0]


def test_module_keeps_its_plain_name_without_a_collision():
    two_folders(top="import model", call="value = float(model.Net.__module__ == 'model')")
    assert scores(*evaluation(BOTH[0])) == [1.0, 1.0]


def test_folder_cannot_import_another_folders_module():
    two_folders(**WAYS["at the top"])
    Path("new/model.py").unlink()
    assert "No module named 'model'" in wf(*evaluation(*BOTH), expect=2).errors


def test_folders_without_a_clash_share_the_hosts_process():
    call = "common.seen.add(__name__); value = len(common.seen) / 2"
    write({name: provider(top="import common", call=call) for name in ("a/x.py", "b/y.py")})
    write({"common.py": "seen = set()"})
    assert scores(*evaluation("a=a/x.py:P", "b=b/y.py:P")) == [0.5, 0.5, 1.0, 1.0]


def test_a_shared_module_imports_each_folders_own_model():
    two_folders(top="from common import Net", call="value = Net.value")
    write({"common.py": "from model import Net"})
    assert scores(*evaluation(*BOTH)) == [1.0, 1.0, 0.25, 0.25]


def test_two_checkouts_that_the_files_put_on_the_path_are_never_mixed():
    two_folders()
    for side in ("old", "new"):
        top = f"sys.path.insert(0, '{side}/src')\nfrom inner import Net"
        write({f"try_{side}.py": provider(top=top, call="value = Net.value")})
    assert scores(*evaluation("old=try_old.py:P", "new=try_new.py:P")) == [1.0, 1.0, 0.25, 0.25]


def test_one_class_can_add_two_checkouts_through_an_option():
    two_folders()
    source = provider(options="repo: str", call="import inner; value = inner.Net.value")
    write({"p.py": source.replace("self.options = locals()", "sys.path.append(repo)")})
    options = ("--option=old.repo=old/src", "--option=new.repo=new/src")
    assert scores(*evaluation("old=p.py:P", "new=p.py:P"), *options) == [1.0, 1.0, 0.25, 0.25]


@pytest.mark.parametrize("flag", ["--policy", "--provider"])
def test_an_environment_and_a_policy_keep_their_own_modules(flag):
    make = "import gymnasium, model\nmake = lambda: gymnasium.make(model.ID)"
    write({"envs/e.py": make, "envs/model.py": "ID = 'CartPole-v1'", "nets/model.py": "ACTION = 1"})
    write({"nets/p.py": "import model\ndef act(observation): return model.ACTION"})
    (result,) = report("eval", "--env=envs/e.py:make", flag, "nets/p.py:act", "--seeds=0")[
        "results"
    ]
    assert result["metrics"]["return"] == 8


def test_code_that_a_suite_loads_is_refused_if_it_would_get_another_folders_module():
    write({"s/suite.py": "import terms\n" + dedent(SUITE), "s/terms.py": "", "c/terms.py": ""})
    write({"c/cost.py": "import terms\ncost = 1"})
    errors = wf(
        "eval", "--suite=s/suite.py:suite", "--option=suite.cost=c/cost.py:cost", expect=2
    ).errors
    assert "has a module 'terms', and another of that name is loaded" in errors


def test_symlinked_module_imports_each_folders_own_modules():
    two_folders(top="from glue import Net", call="value = Net.value")
    write({"common/glue.py": "from model import Net"})
    for side in ("old", "new"):
        Path(side, "glue.py").symlink_to("../common/glue.py")
    assert scores(*evaluation(*BOTH)) == [1.0, 1.0, 0.25, 0.25]


def test_a_local_file_does_not_shadow_a_library():
    write({"old/my.py": provider(top="import yaml, colorsys"), "old/colorsys.py": "1 / 0"})
    write({"old/yaml.py": "1 / 0"})
    assert scores(*evaluation(BOTH[0])) == [1.0, 1.0]


def test_stale_bytecode_is_not_run():
    two_folders(**WAYS["at the top"])
    py_compile.compile("old/model.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    then = Path("old/model.py").stat().st_mtime_ns
    write({"old/model.py": "class Net:\n    value = 0.5\n"})
    os.utime("old/model.py", ns=(then, then))
    assert scores(*evaluation(BOTH[0])) == [0.5, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way", "modules"),
    [
        ({}, []),
        (WAYS["late"], ["model.py"]),
        ({"top": "try: pass\nexcept OSError:\n if 0: pass\n else: import model"}, []),
        (WAYS["package"], ["pkg/__init__.py", "pkg/layers.py"]),
        (WAYS["plain folder"], ["src/inner.py"]),
        (WAYS["added folder, late"], ["src/inner.py"]),
        (WAYS["by name"], ["model.py"]),
        (WAYS["pickle"], ["model.py"]),
    ],
)
def test_the_modules_that_were_imported_are_recorded_and_no_others(way, modules):
    two_folders(**way)
    recorded, suite = report(*evaluation(BOTH[0]))["provenance"]["plugins"]
    assert [module["path"] for module in recorded["modules"]] == [
        f"old/{name}" for name in sorted([*modules, "my.py"])
    ]
    assert [module["path"] for module in suite["modules"]] == ["s.py"]
