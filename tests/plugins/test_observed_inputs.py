"""A run never pools, skips or compares across a change that it could have seen."""

import subprocess
from pathlib import Path

import pytest

from support.commands import cut_short, new_run, wf
from support.logs import every_byte, query, tamper
from support.own_code import write
from worldforge_host import evaluate

pytestmark = pytest.mark.slow

POLICIES = """
    import ctypes, os, random
    import numpy as np

    def natively(path):
        libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(16)
        libc.read(libc.open(os.fsencode(path), os.O_RDONLY), buffer, 15)
        return float(buffer.value)

    class InCode:
        def __init__(self, checkpoint: str = ""):
            with open("ck/1.data") as file:
                self.gain = float(file.read())

        def act(self, observation):
            return np.float32([self.gain])

    class Native(InCode):
        def __init__(self, checkpoint: str = ""):
            self.gain = natively("ck/1.data")

    class Newest(InCode):
        def __init__(self):
            with open("ck/" + max(os.listdir("ck"))) as file:
                self.gain = len(file.read())

    def late(observation):
        return np.float32([np.loadtxt("ck/1.data") * 0])

    def unseeded(observation):
        return np.float32([random.SystemRandom().random()])

    def noisy(observation):
        return np.float32([np.random.rand()])

    def fixed(observation):
        return np.float32([0])
"""
ENVIRONMENTS = """
    import glob, pathlib
    import gymnasium, numpy as np

    def make():
        scene = pathlib.Path(max(glob.glob("*.xml")))
        return gymnasium.make("Pendulum-v1", g=float(scene.read_text()))

    def drawing():
        noise = lambda reward: reward + 0 * np.random.rand()
        env = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), noise)
        return gymnasium.wrappers.RecordEpisodeStatistics(env)

    def late():
        def seen(observation):
            import engine
            return observation
        return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), seen, None)
"""


@pytest.fixture(autouse=True)
def project(in_a_new_folder):
    write({"p.py": POLICIES, "e.py": ENVIRONMENTS, "ck/1.data": "0.5", "a.xml": "10"})


def command(policy, env="Pendulum-v1"):
    short = ("--option=control.max_steps=3", "--episodes=3")
    return ("eval", "--env", env, f"--policy=p.py:{policy}", *short)


def killed_after_an_episode(*arguments):
    run_id = new_run(*arguments)
    ((seq,),) = query("SELECT min(seq) FROM scenario_outcomes WHERE run_id = ?", run_id)
    tamper(f"DELETE FROM events WHERE run_id = '{run_id}' AND seq > {seq}")


@pytest.mark.parametrize(
    ("policy", "flags", "reason"),
    [
        ("InCode", (), "its file ck/1.data has other content"),
        ("late", (), "its file ck/1.data has other content"),
        ("Native", (), "action[0] was 0.5, and is now 0.25"),
        ("Native", ("--workers=1",), "action[0] was 0.5, and is now 0.25"),
    ],
)
def test_a_resume_refuses_other_weights_and_accepts_the_old_ones(policy, flags, reason):
    killed_after_an_episode(*command(policy), *flags)
    write({"ck/1.data": "0.25"})
    assert reason in wf("resume", "latest", *flags, expect=2).errors
    write({"ck/1.data": "0.5"})
    assert "Only digests" not in wf("resume", "latest", *flags).text


def test_a_resume_refuses_a_provider_that_now_reads_another_file():
    killed_after_an_episode(*command("Newest"))
    write({"ck/2.data": "0.7"})
    assert "its file ck/2.data is new" in wf("resume", "latest", expect=2).errors


@pytest.mark.parametrize(
    ("policy", "env"), [("unseeded", "Pendulum-v1"), ("noisy", "e.py:drawing")]
)
def test_a_provider_that_disagrees_with_itself_is_resumed_by_its_digests(policy, env):
    killed_after_an_episode(*command(policy, env))
    assert f"Only digests show that {policy} is the same model" in wf("resume", "latest").text


@pytest.mark.parametrize("policy", ["InCode", "Native"])
def test_a_sweep_skips_a_checkpoint_only_while_the_model_is_the_same(policy):
    write({"ck/1.onnx": "graph"})
    sweep = (*command(policy), "--checkpoints=ck/{step}.onnx")
    first = wf(*sweep).text
    assert "skipped" in wf(*sweep).errors
    assert "skipped" not in wf(*sweep, "--force").errors
    write({"ck/1.data": "2"})
    assert wf(*sweep).text != first


def test_a_sweep_gives_every_checkpoint_what_its_module_read_at_import():
    write({"p.py": POLICIES + "\n    UNUSED = np.loadtxt('a.xml')", "ck/1.pt": "", "ck/2.pt": ""})
    sweep = (*command("InCode"), "--checkpoints=ck/{step}.pt")
    wf(*sweep)
    assert wf(*sweep).errors.count("skipped") == 2
    write({"a.xml": "9"})
    assert "skipped" not in wf(*sweep).errors


@pytest.mark.parametrize(
    ("scene", "reason"),
    [("a.xml", "file a.xml is sha256:"), ("b.xml", "its file b.xml in the other")],
)
def test_runs_in_another_scene_are_not_compared_unless_that_is_meant(scene, reason):
    old = new_run(*command("fixed", "e.py:make"))
    write({scene: "1"})
    new = new_run(*command("fixed", "e.py:make"))
    for compare in (("runs", "compare"), ("table",)):
        assert reason in wf(*compare, old, new, expect=2).errors
        wf(*compare, old, new, "--vary=files")


def test_a_file_that_changes_during_a_run_ends_it():
    changes = "os.system('echo 1 > a.xml')\n        return np.float32([0])"
    write({"p.py": POLICIES.replace("return np.float32([0])", changes)})
    errors = wf(*command("fixed", "e.py:make"), expect=2).errors
    assert "its file a.xml changed during the run" in errors
    assert query("SELECT count(*) FROM scenario_outcomes") == [(0,)]


def test_a_package_that_is_imported_late_is_recorded_and_its_upgrade_is_noticed(site):
    (info := site.folder / "engine-1.0.dist-info").mkdir()
    write({info / "METADATA": "Name: engine\nVersion: 1.0", site.folder / "engine.py": ""})
    old = wf(*command("fixed", "e.py:late"), "--format=json").json["provenance"]
    assert (old["packages"]["engine"], "numpy" in old["packages"]) == ("1.0", True)
    killed_after_an_episode(*command("fixed", "e.py:late"))
    info = info.rename(site.folder / "engine-1.1.dist-info")
    write({info / "METADATA": "Name: engine\nVersion: 1.1"})
    change = "package engine went from 1.0 to 1.1"
    assert change in wf("resume", "latest", expect=2).errors
    new = new_run(*command("fixed", "e.py:late"))
    assert change in wf("runs", "compare", old["run_id"], new, expect=2).errors
    wf("runs", "compare", old["run_id"], new, "--vary=packages")


def test_live_models_are_not_pooled():
    for seed in (0, 1):
        evaluate(env="CartPole-v1", policy=lambda _, action=seed: action, seeds=[seed], name="live")
    assert "is replaced by" in wf("table", "live").errors


def test_the_commit_is_recorded_and_the_diff_and_real_paths_stay_out_of_a_bundle(tmp_path):
    git = ("git", "-c", "user.name=A", "-c", "user.email=a@example.org")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert f"Git: commit {commit}\n" in wf(*command("fixed")).text
    write({"a.xml": "an unpublished idea\npassword=sesame123"})
    provenance = wf(*command("late"), "--format=json").json["provenance"]
    assert provenance["git"] == {"commit": commit, "dirty": True}
    assert b"an unpublished idea" in every_byte()
    assert b"sesame123" not in every_byte()
    wf("runs", "bundle", "latest", "--output=bundle")
    wf("verify", "--bundle=bundle")
    shared = "".join(file.read_text() for file in Path("bundle").rglob("*") if file.is_file())
    assert "an unpublished idea" not in shared
    assert str(tmp_path) not in shared


def test_a_benchmark_of_a_provider_with_a_queue_is_resumed_only_with_its_weights():
    queued = """
    class Queued(Native):
        queues_actions = True

        def reset(self):
            self.steps = 0

        def act(self, observation):
            self.steps += 1
            return np.float32([self.gain * self.steps])
    """
    write({"p.py": POLICIES + queued})
    cut_short("benchmark", "--env=Pendulum-v1", "--policy=p.py:Queued", last_seq=6)
    write({"ck/1.data": "0.25"})
    assert "was 0.5, and is now 0.25" in wf("resume", "latest", expect=2).errors
    write({"ck/1.data": "0.5"})
    wf("resume", "latest")
