"""Providers in a process of their own: the same results, and failures that cost one episode."""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from support.commands import cut_short, start_wf, wait_until, wf
from support.logs import query
from support.own_code import write
from worldforge_host import ProviderError, WorldForge, WorldForgeError, evaluate

pytestmark = pytest.mark.slow

POLICIES = """
    from __future__ import annotations
    import ctypes, enum, os, random, subprocess, sys, time
    from pathlib import Path
    import numpy as np

    class Sign(enum.Enum):
        UP = "up"

    class Net:
        def __init__(
            self, checkpoint: Path, gains: tuple[float, ...] = (1,), sign: Sign | None = None
        ):
            assert type(gains) is tuple and sign in (Sign.UP, None)
            self.gain = float(checkpoint.read_text()) * sum(gains) * np.random.rand()

        def reset(self, seed):
            self.bias = seed % 7 / 10

        def act(self, observation, instruction=None):
            if observation[0] > 0.9:
                raise KeyError("upright")
            return self.bias - self.gain * observation[2:] + random.random() * np.random.rand()

        def act_batch(self, observations, seed):
            return self.bias - self.gain * observations[:, 2:] + seed[0] % 3 / 10

    context = 2

    def rollout(observations, actions):
        return observations[-1] + actions.cumsum(axis=1) * np.float32([0, 0, 0.15])

    def ending(observation):
        if not os.path.exists("pids"):
            helper = subprocess.Popen(["sleep", "600"])
            Path("part").write_text(f"{os.getpid()} {helper.pid}")
            os.rename("part", "pids")
            print("its last words", file=sys.stderr)
            exec(os.environ["ENDING"])
        return observation[2:]

    def version(observation):
        import library
        return np.float32([library.VALUE])
"""
PENDULUM = ("eval", "--env=Pendulum-v1", "--option=control.max_steps=9", "--episodes=4")
NET = ("--policy=p.py:Net", "--option=Net.checkpoint=w.pt", "--option=Net.gains=[0.1,0.2]")
HANG = "ctypes.PyDLL(None).sleep(600)"  # It holds the GIL.
JSON = "--format=json"


def environment_with_only_numpy(folder):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (site / part.name).symlink_to(part)
    return site


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """CI runs this file with Python 3.9 and NumPy 1 too."""
    environment_with_only_numpy(folder := tmp_path_factory.mktemp("bare"))
    return os.environ.get("OLD_PYTHON", folder)


@pytest.fixture(autouse=True)
def project(in_a_new_folder):
    write({"p.py": POLICIES, "w.pt": "0.5"})


def have_ended(pids):
    states = (subprocess.getoutput(f"cat /proc/{pid}/stat").split()[2] for pid in pids.split())
    return all(state not in "RSD" for state in states)


@pytest.mark.parametrize("flags", [(), ("--num-envs=2",), ("--workers=2",)], ids=str)
def test_results_equal_those_in_process(bare, flags):
    command = (*PENDULUM, *NET, "--option=Net.sign=up", *flags, JSON)
    code = 0 if "--num-envs=2" in flags else 3
    here = wf(*command, expect=code)
    for route in (f"--python=Net={bare}", "--timeout=60"):
        there = wf(*command, route, expect=code)
        assert there.json["results"] == here.json["results"]
        assert there.json["provenance"]["plugins"][0]["files"][0]["path"] == "w.pt"
        assert ("'Net' failed at p.py:" in there.errors) == bool(code)


def test_a_world_model_and_its_settings_need_only_numpy(bare):
    command = ("eval", "--env=Pendulum-v1", "--model=p.py:rollout", "--episodes=2", JSON)
    assert wf(*command, f"--python=rollout={bare}").json["results"] == wf(*command).json["results"]


def test_resume_and_rerun_use_the_runs_python_and_see_its_files(bare):
    write({"net.py": "import numpy as np\nw = np.loadtxt('w.pt')\nact = lambda o: w * o[2:]"})
    cut_short(*PENDULUM, "--policy=net.py:act", f"--python=act={bare}", last_seq=16)
    write({"w.pt": "0.25"})
    assert "its file w.pt has other content" in wf("resume", "latest", expect=2).errors
    write({"w.pt": "0.5"})
    wf("resume", "latest")
    imports = wf("rerun", "latest", "--check", JSON).json["provenance"]["plugins"][0]["imports"]
    assert [name.split()[0] for name in imports] == ["numpy", "python"]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("ctypes.CDLL(None).exit(0)", "its process exited with code 0"),
        ("os._exit(7)", "its process exited with code 7"),
        ("ctypes.string_at(0)", "was ended by signal 11"),
        ("os.fork() and os._exit(1); time.sleep(600)", "its process exited with code 1"),
        (HANG, "no answer within 3 s"),
    ],
)
def test_a_crash_or_a_hang_costs_one_episode(ending, message):
    flags = ("--policy=p.py:ending", "--timeout=3", JSON)
    done = wf(*PENDULUM, *flags, env={"ENDING": ending}, expect=3)
    first, *others = (result.get("error") for result in done.json["results"])
    assert (message in first, first.endswith("its last words"), others) == (True, True, [None] * 3)
    assert "its last words" in done.errors
    assert have_ended(Path("pids").read_text())


@pytest.mark.parametrize("route", [(), ("--workers=1",)], ids=str)
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_child_outlives_wf(monkeypatch, sent, route):
    monkeypatch.setenv("ENDING", HANG)
    with start_wf(*PENDULUM, "--policy=p.py:ending", "--timeout=600", *route) as process:
        wait_until(Path("pids").exists)
        process.send_signal(sent)
        process.communicate(timeout=60)
    assert process.returncode == (-9 if sent == signal.SIGKILL else 128 + sent)
    wait_until(lambda: have_ended(Path("pids").read_text()))


def test_a_paired_benchmark_compares_two_versions_of_one_package(tmp_path):
    flags = []
    for name, value in (("old", 1), ("new", 2)):
        site = environment_with_only_numpy(tmp_path / name)
        write({site / "library.py": f"VALUE = {value}", site / f"library-{value}.dist-info/a": ""})
        flags += [f"--policy={name}=p.py:version", f"--python={name}={name}"]
    report = wf("benchmark", "--env=Pendulum-v1", *flags, "--paired", "--pairs=6", JSON).json
    old, new = (plugin["imports"] for plugin in report["provenance"]["plugins"][:2])
    assert ("library 1" in old, "library 2" in new, report["paired"][0]["pairs"]) == (True, True, 6)
    answers = "SELECT DISTINCT provider, json_extract(payload, '$.inline.response') FROM events"
    assert len({row[1] for row in query(f"{answers} WHERE kind = 'provider.call'")}) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy=p.py:ending", "--python=other={bare}"], "once for each NAME among: ending"),
        (["--policy=p.py:ending", "--python=ending=nowhere"], "no Python interpreter"),
        (["--policy=p.py:ending", "--python=ending=false"], "its process exited with code 1"),
        (["--policy=p.py:Net", "--python=Net={bare}"], "needs --option Net.checkpoint=VALUE"),
        ([*NET, "--option=Net.sign=x", "--python=Net={bare}"], "must be one of up or null"),
        (["--policy=q.py:act", "--python=act={bare}"], "No module named 'gymnasium', at q.py:1"),
        (["--policy=random", "--python=random={bare}"], "needs worldforge-host to be installed"),
    ],
)
def test_a_provider_that_cannot_start_is_refused_with_the_reason(bare, flags, message):
    write({"q.py": "import gymnasium"})
    assert message in wf(*PENDULUM, *(one.format(bare=bare) for one in flags), expect=2).errors


def test_values_reach_a_child_as_they_are():
    write({"echo.py": "def act(observation): return [repr(observation), observation]"})
    frames = np.arange(2 * 700 * 700 * 3, dtype="u1").reshape(2, 700, 700, 3)
    arrays = [
        frames,
        frames.transpose(3, 0, 1, 2),
        frames[::2, ::-1],
        np.zeros((0, 3)),
        np.array(1),
    ]
    others = [np.float32(0.1), (1, "é\ud800", [2**70, float("inf")]), {3: True}, np.array(["a"])]
    with WorldForge(timeout=60) as forge:
        for array in arrays:
            echoed = forge.act("echo.py:act", array)[1]
            assert (echoed.dtype, np.array_equal(echoed, array)) == (array.dtype, True)
        for value in others:
            assert forge.act("echo.py:act", value)[0] == repr(value)
        with pytest.raises(ProviderError, match="a range cannot be sent"):
            forge.act("echo.py:act", range(3))
        forge.session.providers.close()


def test_calls_on_several_threads_overlap_in_the_child():
    source = """
        import threading
        from worldforge_host import EmbeddingResult

        class Meeting:
            name, barrier = "meeting", threading.Barrier(3)

            def embed(self, *, text):
                self.barrier.wait()
                return EmbeddingResult("meeting", "m", [1.0])
    """
    write({"m.py": source})
    flags = ("--provider=m.py:Meeting", "--concurrency=3", "--iterations=6", "--timeout=30", JSON)
    assert wf("benchmark", *flags).json["results"][0]["success_count"] == 6


def test_evaluate_leaves_its_interpreter_as_it_was(bare):
    write({"a/my.py": "import model\nact = lambda o: model.N", "a/model.py": "N = 0"})
    write({"b/my.py": "import model\nact = lambda o: model.N", "b/model.py": "N = 1"})
    script = f"""if True:
        import builtins, os, signal, sys, threading
        import gymnasium
        from worldforge_host import evaluate
        def state():
            hooks = builtins.__import__, signal.signal, os._exit, signal.getsignal(2)
            children = open(f"/proc/self/task/{{os.getpid()}}/children").read()
            lists = sys.meta_path[:], sys.path[:], threading.enumerate(), dict(os.environ)
            return hooks, lists, children, os.getcwd(), "model" in sys.modules
        before, returns = state(), []
        for more in ({{}}, {{"timeout": 60}}, {{"python": {{"act": {str(bare)!r}}}}}):
            for policy in ("a/my.py:act", "b/my.py:act"):
                report = evaluate(env="CartPole-v1", policy=policy, seeds=[0], **more)
                returns.append(report.scalars()["return"])
                assert state() == before
        assert returns[0] != returns[1] and returns == returns[:2] * 3
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_object_cannot_move_to_another_python(bare):
    with pytest.raises(WorldForgeError, match="is an object"):
        evaluate(env="CartPole-v1", policy={"f": lambda _: 0}, python={"f": bare})
