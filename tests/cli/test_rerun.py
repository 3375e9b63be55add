"""`wf rerun`, and what the commands that build on a run load of it."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.commands import cut_short, new_run, trial, wf
from support.old_runs import saved
from support.own_code import write

pytestmark = pytest.mark.slow

NET = """
    import json
    from pathlib import Path

    class Net:
        def __init__(self, checkpoint: Path):
            self.gain = float(checkpoint.read_text())

        def act(self, observation, instruction=None):
            Path("instruction").write_text(json.dumps(instruction))
            return -self.gain * observation[2:]

        def act_batch(self, observations):
            return -self.gain * observations[:, 2:]
"""
NUMBERED = """
    from worldforge_host import EvaluationScenario, EvaluationSuite, Metric

    def judge(context):
        place = 100 * context.index + context.episode
        return context.outcome(metrics={"place": place, "seed": context.seed})

    scenarios = [EvaluationScenario(name, "", ["embed"], judge) for name in ("near", "far")]
    suite = EvaluationSuite("S", scenarios, metrics=[Metric("place")], episodes=4)
"""
PENDULUM = ("eval", "--env=Pendulum-v1", "--option=control.max_steps=5", "--episodes=4")
JSON = "--format=json"


@pytest.fixture
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere")


@pytest.fixture
def net(elsewhere):
    write({elsewhere / "net.py": NET, elsewhere / "w.pt": "0.1"})
    return (
        *PENDULUM,
        f"--policy={elsewhere}/net.py:Net",
        f"--option=Net.checkpoint={elsewhere}/w.pt",
    )


def test_a_rerun_finds_files_outside_the_directory_and_names_what_has_changed(net, elsewhere):
    first = wf(*net, JSON).json
    run_id = first["provenance"]["run_id"]
    again = wf("rerun", run_id, "--check", JSON)
    assert again.json["results"] == first["results"]
    assert again.json["provenance"]["rerun_of"] == run_id
    assert "recorded has changed" in again.errors
    assert f"is the same as that of run {run_id}, in 4 episodes" in again.errors
    write({elsewhere / "w.pt": "0.2", elsewhere / "net.py": NET + "    # Edited."})
    errors = wf("rerun", run_id, "--check", "--workers=1", expect=1).errors
    assert "its file <host-local:w.pt> has other content" in errors
    assert "its module <host-local:net.py> has other content" in errors
    assert re.search("differs .* in 4 of 4 episodes: in episode 0 .* return was -", errors)


def test_a_run_is_built_on_from_any_directory(elsewhere, monkeypatch):
    write({"net.py": NET, "w.pt": "0.1"})
    cut_short(*PENDULUM, "--policy=net.py:Net", "--option=Net.checkpoint=w.pt")
    workspace = f"--workspace={Path('.worldforge').absolute()}"
    monkeypatch.chdir(elsewhere)
    write({"net.py": "1 / 0", "w.pt": "9"})
    results = wf("resume", "latest", workspace, JSON).json["results"]
    for command in ("rescore", "rerun"):
        assert wf(command, "latest", workspace, JSON).json["results"] == results


@pytest.mark.parametrize("text", ["pick up the cup\nthen stop", "is it done?yes=1", "use /tmp/a"])
def test_the_printed_command_sends_the_same_instruction(net, text):
    page = wf(*net, f"--option=control.instruction={text}", "--workspace=w").text
    sent = Path("instruction").read_text()
    Path("instruction").unlink()
    command = re.search(r"Rerun: `wf (rerun \S+ --episode \d --workspace w)`", page)[1]
    assert "is the same" in wf(*shlex.split(command)).errors
    assert Path("instruction").read_text() == sent


def test_an_episode_keeps_its_number_and_its_seed():
    write({"s.py": NUMBERED})
    run_id = new_run("eval", "--suite=s.py:suite", "--provider=a=mock", "--provider=b=mock")
    whole = [one["metrics"] for one in wf("replay", run_id, JSON).json["results"]]
    done = wf("rerun", run_id, "--episode=2", "--only=b", "--check", JSON)
    assert [one["metrics"] for one in done.json["results"]] == [whole[10], whole[14]]
    done = wf("rerun", run_id, "--episode=3", "--scenario=far", "--check", JSON)
    assert [one["metrics"] for one in done.json["results"]] == [whole[7], whole[15]]
    assert "recorded has changed" in done.errors
    for command in ("rescore", "rerun"):
        assert wf(command, "latest", JSON).json["results"] == done.json["results"]
    for flag, message in (("--episode=4", "0 to 3"), ("--only=c", "a, b"), ("--scenario=x", "far")):
        assert message in wf("rerun", run_id, flag, expect=2).errors


def test_a_scenario_that_is_no_longer_played_is_a_difference():
    write({"s.py": NUMBERED})
    run_id = new_run("eval", "--suite=s.py:suite")
    write({"s.py": NUMBERED.replace('("near", "far")', '["near"]')})
    errors = wf("rerun", run_id, "--check", expect=1).errors
    assert "in 4 of 8 episodes: episode 0 of far with mock is no longer played" in errors
    assert "other ones" in wf("rerun", run_id, "--check", "--fresh-seeds", expect=2).errors


def test_an_episode_of_a_wave_is_played_with_its_wave(net):
    results = wf(*net, "--num-envs=2", JSON).json["results"]
    again = wf("rerun", "latest", "--episode=3", "--check", JSON).json["results"]
    assert [one["metrics"] for one in again] == [one["metrics"] for one in results[2:]]


def test_a_benchmark_is_made_again_with_the_inputs_that_it_had():
    inputs = saved("in.json", {"embedding_text": "0.9"})
    flags = ("--operation=embed", "--iterations=7", "--input-file", inputs)
    run_id = new_run("benchmark", "--provider", trial("Echo"), *flags)
    saved("in.json", {"embedding_text": "0.8"})
    done = wf("rerun", run_id, "--check", JSON)
    assert [one["success_count"] for one in done.json["results"]] == [7]
    assert "in.json has changed" in done.errors
    errors = wf("rerun", run_id, "--option=Echo.loss=0.5", "--check", expect=1).errors
    assert "its options went from" in errors
    assert "gave other answers to embed" in errors


MARKER = "open('was-imported', 'w').close()\ndef act(observation): return observation[2:]"


@pytest.fixture
def receive(elsewhere, monkeypatch):
    """Make a run in this folder, and then go to another that has it, and the same files."""
    write({folder / "marker.py": MARKER for folder in (Path(), elsewhere)})

    def receive(*command, route="bundle", make=new_run):
        run_id, sender = make(*command), Path.cwd()
        if route == "bundle":
            wf("runs", "bundle", run_id, "--output=bundle")
        monkeypatch.chdir(elsewhere)
        if route == "bundle":
            wf("runs", "import", sender / "bundle")
        else:
            shutil.copytree(sender / ".worldforge", ".worldforge")
        return run_id

    return receive


@pytest.mark.parametrize("route", ["bundle", "copy of the workspace"])
def test_a_run_from_elsewhere_imports_only_what_the_user_names(receive, route):
    command = (*PENDULUM[:1], "--env=marker:Pendulum-v1", *PENDULUM[2:], "--provider=random")
    run_id, flag = receive(*command, route=route), "control.env=marker:Pendulum-v1"
    for words in (["rescore"], ["rerun"], ["render", "--output=a.gif"]):
        assert wf(*words, run_id, expect=2).errors.endswith(f"again: --option {flag}\n")
    wf("drift", run_id, "--provider=random", "--check")
    assert not Path("was-imported").exists()
    wf("rerun", run_id, "--option", flag, "--check")


def test_a_rescore_does_not_make_a_strangers_provider_trusted(receive):
    wf("rescore", receive(*PENDULUM, "--policy=marker.py:act"))
    assert "--provider act=marker.py:act" in wf("rerun", "latest", expect=2).errors
    assert not Path("was-imported").exists()
    wf("rerun", "latest", "--provider=act=marker.py:act", "--check")


def test_a_resume_from_elsewhere_asks_for_its_code_and_its_checkpoint(receive, elsewhere):
    write(
        {
            folder / name: text
            for folder in (Path(), elsewhere)
            for name, text in {"net.py": NET, "weights": "0.1"}.items()
        }
    )
    flags = ("--provider", "Net=net.py:Net", "--option", "Net.checkpoint=weights")
    run_id = receive(*PENDULUM, *flags, make=cut_short)
    assert wf("resume", run_id, expect=2).errors.endswith(f"again: {' '.join(flags)}\n")
    assert wf("resume", run_id, *flags, JSON).json["complete"]
