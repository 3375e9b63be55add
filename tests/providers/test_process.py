"""What a provider does to its process changes no result, and never how `wf` ends."""

import os
import signal
from pathlib import Path

import pytest

from support.commands import start_wf, wait_until, wf
from support.habits import EVAL, ROUTES, scores, write_provider
from support.logs import query

pytestmark = pytest.mark.slow

# Habits that do not get in each other's way share a provider, as each run takes its time.
HABITS = {
    "state of its thread": {
        "on_import": "import asyncio, decimal, multiprocessing, sqlite3\n"
        "at_import = sqlite3.connect(':memory:')",
        "on_build": "self.db, self.loop = sqlite3.connect(':memory:'), asyncio.get_event_loop()\n"
        "decimal.getcontext().prec = 3\n"
        "signal.signal(signal.SIGUSR1, signal.SIG_IGN)",
        "on_call": "self.db.execute('select 1'), at_import.execute('select 1')\n"
        "self.loop.run_until_complete(asyncio.sleep(0))\n"
        "assert signal.getsignal(signal.SIGUSR1) is signal.SIG_IGN\n"
        "child = multiprocessing.Process(target=lambda: None)\n"
        "child.start(), child.join()\n"
        "answer = decimal.getcontext().prec == 3",
    },
    "directory, environment and streams": {
        "on_build": "os.makedirs('own', exist_ok=True), os.chdir('own')\n"
        "open('mine', 'w').close()\n"
        "print('caf\u00e9')\n"
        "os.environ.clear()\n"
        "os.environ['WORLDFORGE_WORKSPACE'] = 'elsewhere'\n"
        "sys.argv[:] = ['other']\n"
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach(), encoding='utf-16')",
        "on_call": "answer = os.path.exists('mine')\nprint('noise')\nsys.stderr.close()",
    },
    "forks, and a directory that is gone": {
        "on_import": "import tempfile",
        "on_build": "if not os.fork(): sys.exit(0)\nos.wait()",
        "on_call": "if not os.fork(): sys.exit(7)\n"
        "answer = os.waitstatus_to_exitcode(os.wait()[1]) == 7\n"
        "if os.fork(): os.wait()\n"
        "else: return None\n"
        "with tempfile.TemporaryDirectory() as folder: os.chdir(folder)",
    },
}


@pytest.mark.parametrize("route", ROUTES, ids=str)
@pytest.mark.parametrize("habit", HABITS)
def test_provider_side_effects_on_the_process_change_no_result(habit, route):
    write_provider(**HABITS[habit])
    done = wf(*EVAL, *route, "--workspace", "here", env={"PYTHONIOENCODING": "ascii"})
    assert scores(done) == [1, 1, 1]
    assert done.json["provenance"]["command"][1] == "eval"
    assert done.errors.count("run 20") == 1
    assert len(list(Path("here/runs").iterdir())) == 1


def test_each_provider_keeps_the_directory_that_its_module_chose():
    Path("own").mkdir()
    write_provider(
        on_import="os.chdir('own')",
        on_build="assert os.getcwd().endswith('own')",
        on_call="if not os.path.exists('hung'): open('hung', 'w').close(), time.sleep(600)",
    )
    done = wf(*EVAL, "--provider", "again=p.py:P", "--timeout", 1, expect=3)
    assert scores(done) == [0, 1, 1, 1, 1, 1]


def test_what_a_provider_leaves_running_does_not_keep_wf_from_ending():
    write_provider(
        on_import="import atexit, multiprocessing",
        on_build="multiprocessing.Process(target=time.sleep, args=[600], name='server').start()\n"
        "threading.Thread(target=time.sleep, args=[600], name='poller').start()\n"
        "atexit.register(lambda: open('tidied', 'w').close())",
    )
    done = wf(*EVAL)
    assert (scores(done), Path("tidied").exists()) == ([1, 1, 1], True)
    assert "left running: poller, server" in done.errors


@pytest.mark.parametrize("route", [*ROUTES, ("--executor", "dask", "--workers", 1)], ids=str)
def test_sigterm_ends_a_run_as_ctrl_c_does(route):
    # On a worker, it is native code that holds the GIL.
    wait = "ctypes.PyDLL(None).sleep" if "--workers" in route else "time.sleep"
    write_provider(
        on_import="import ctypes, pathlib",
        on_build="self.calls = 0",
        on_call="self.calls += 1\n"
        "if self.calls == 2 and not os.path.exists('pid'):\n"
        "    time.sleep(0.5)\n"
        f"    pathlib.Path('pid').write_text(str(os.getpid())), {wait}(600)",
    )
    with start_wf(*EVAL, *route) as process:
        wait_until(lambda: Path("pid").exists() and query("SELECT 1 FROM scenario_outcomes"))
        process.send_signal(signal.SIGTERM)
        printed, errors = process.communicate(timeout=60)
    assert (process.returncode, '"complete":false' in printed.replace(" ", "")) == (143, True), (
        errors
    )
    assert query("SELECT phase FROM events WHERE kind = 'run.finished'") == [("interrupted",)]
    assert not list(Path(".worldforge").glob(".*"))
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
    assert scores(wf("resume", "latest", "--format", "json")) == [1, 1, 1]
