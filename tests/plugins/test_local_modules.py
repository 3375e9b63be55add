"""Each folder's code gets its own modules, however and whenever it imports them."""

import os
import py_compile
from pathlib import Path

import pytest

from support.commands import wf
from support.own_code import evaluation, provider, report, scores, write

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
    "round trip": {
        "top": "from model import Net",
        "call": "value = pickle.loads(pickle.dumps(Net())).value",
    },
    "inspected": {
        "top": "import inspect, model",
        "call": "inspect.stack(); value = inspect.getmodule(model.Net).Net.value",
    },
    "package": {"top": "import pkg", "call": "value = pkg.late().value"},
    "submodule": {"call": "import pkg.layers; value = pkg.layers.Net.value"},
    "submodule by name": {"call": "value = importlib.import_module('pkg.layers').Net.value"},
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
def test_workers_seed_global_generators(way):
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
    assert "No module named 'model' in new/" in wf(*evaluation(*BOTH), expect=2).errors


def test_a_module_of_the_working_directory_is_shared():
    two_folders(top="import common", call="common.seen.add(__name__); value = len(common.seen) / 2")
    write({"common.py": "seen = set()"})
    assert scores(*evaluation(*BOTH)) == [0.5, 0.5, 1.0, 1.0]


def test_shared_module_cannot_import_a_colliding_name():
    two_folders(top="from common import Net", call="value = Net.value")
    write({"common.py": "from model import Net"})
    assert scores(*evaluation(BOTH[1])) == [0.25, 0.25]
    assert "common.py imports model" in wf(*evaluation(*BOTH), expect=2).errors


@pytest.mark.parametrize("files", [("old/my.py", "new/my.py"), ("old.py", "new.py")])
def test_two_checkouts_that_the_files_put_on_the_path_are_never_mixed(files):
    two_folders()
    for side, file in zip(("old", "new"), files, strict=True):
        Path(side, "src").rename(f"{side}_checkout")
        top = f"sys.path.insert(0, '{side}_checkout')\nfrom inner import Net"
        write({file: provider(top=top, call="value = Net.value")})
    command = evaluation(f"old={files[0]}:P", f"new={files[1]}:P")
    if "/" in files[0]:
        assert scores(*command) == [1.0, 1.0, 0.25, 0.25]
    else:
        assert "both have a module 'inner'" in wf(*command, expect=2).errors


def test_one_class_cannot_add_two_checkouts_through_an_option():
    two_folders()
    init = "sys.path.append(repo); import inner"
    write({"p.py": provider(options="repo: str").replace("self.options = locals()", init)})
    options = ("--option=old.repo=old/src", "--option=new.repo=new/src")
    errors = wf(*evaluation("old=p.py:P", "new=p.py:P"), *options, expect=2).errors
    assert "both have a module 'inner'" in errors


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
