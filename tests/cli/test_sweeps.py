import shutil
from pathlib import Path

import pytest

from support.commands import FAKES, wf
from support.logs import query
from worldforge_host import WorldForgeError, evaluate, replay
from worldforge_host.running.checkpoint_patterns import find_checkpoints
from worldforge_host.running.variants import parse_lists

NET = """
import weakref
from pathlib import Path

alive = weakref.WeakSet()

class Net:
    def __init__(self, checkpoint: Path):
        assert not alive, "two models are in memory"
        self.gain = float(checkpoint.read_text())
        self.myself = self  # As models with hooks have cycles.
        alive.add(self)

    def act(self, observation):
        return self.gain * observation
"""
SWEEP = ("eval", "--suite", "m.py:targets", "--policy", "net.py:Net", "--format", "json")
SWEEP += ("--checkpoints", "runs/s{seed}/{step}.pt", "--option", "targets.reports_hits=no")


def save(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture(autouse=True)
def _users_files():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")
    save("net.py", NET)
    for path, gain in {"s1/10": 1, "s1/9": 0.5, "s2/10": 0.75}.items():
        save(f"runs/{path}.pt", str(gain))


def run_count():
    return query("SELECT count(*) FROM runs")[0][0]


@pytest.mark.slow
def test_each_checkpoint_is_evaluated_once_for_each_content_and_setting():
    rows = wf(*SWEEP).json["rows"]
    assert [tuple(row["keys"].values()) for row in rows] == [("1", "9"), ("1", "10"), ("2", "10")]
    assert (rows[1]["mean"], rows[0]["mean"]) == (0, pytest.approx(2 * rows[2]["mean"]))
    assert (wf(*SWEEP).json["rows"], run_count()) == (rows, 3)

    save("runs/s1/9.pt", "1.0")
    assert (wf(*SWEEP).json["rows"][0]["mean"], run_count()) == (0, 4)
    table = wf("table", "Net", "--by", "step", "--over", "seed", "--format", "json").json
    assert [(row["mean"], row["count"]) for row in table["rows"]] == [
        (0, 1),
        (pytest.approx(rows[2]["mean"] / 2), 2),
    ]
    for _ in range(2):  # A skipped checkpoint keeps its verdict.
        wf(*SWEEP, "--require", "error == 0", expect=1)
    assert run_count() == 7


def test_a_checkpoint_that_does_not_load_fails_only_its_own_run():
    save("runs/s1/9.pt", "half written")
    done = wf(*SWEEP, expect=3)
    assert (len(done.json["rows"]), "half written" in done.errors) == (2, True)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("./odd [1]/{lr}.pt", [{"lr": "1e-4"}, {"lr": "0.01"}]),
        ("runs/s{n}/{n}0.pt", [{"n": "1"}]),
        ("runs/s2/*.pt", [{"checkpoint": "10"}]),
        ("runs/s{seed}/", [{"seed": "1"}, {"seed": "2"}]),
        ("runs/s1/9.pt", "needs fields"),
        ("runs/{a}{b}", "needs fields"),
        ("runs/{step:d}", "needs fields"),
        ("nowhere/{step}", "no file or folder matches"),
        ("odd [1]/{a}.{b}", "more than one way"),
    ],
)
def test_checkpoint_patterns(pattern, found):
    save("odd [1]/0.01.pt")
    save("odd [1]/1e-4.pt")
    if isinstance(found, str):
        with pytest.raises(WorldForgeError, match=found):
            find_checkpoints(pattern)
    else:
        assert list(find_checkpoints(pattern).values()) == found


def test_no_checkpoint_is_skipped_for_an_option_that_only_looks_the_same():
    net = NET.replace("checkpoint: Path", "checkpoint: Path, url: str")
    save("net.py", net.replace("read_text())", "read_text()) * int(url[-1])"))
    first, second = (
        wf(*SWEEP, "--option", f"Net.url=model://act?gain={gain}").json["rows"] for gain in (1, 2)
    )
    assert (first[0]["mean"] > 0, second[0]["mean"]) == (True, 0)


PENDULUM = ("eval", "--env", "Pendulum-v1", "--policy", "p.py:still", "--episodes", 2)
PENDULUM += ("--option", "control.max_steps=5", "--format", "json")


@pytest.fixture
def still():
    save("p.py", "import numpy as np\n\ndef still(observation):\n    return np.zeros(1)\n")


def test_swept_options_make_a_grid_and_a_nested_one_keeps_its_neighbours(still):
    flags = ["--sweep", "control.env_kwargs.g=8,12", "--sweep", "control.chunk_steps=1,0"]
    done = wf(
        *PENDULUM, *flags, "--option", 'control.env_kwargs={"disable_env_checker": true}', expect=3
    )
    rows = done.json["rows"]
    assert [row["keys"] for row in rows] == [{"g": g, "chunk_steps": "1"} for g in ("8", "12")]
    assert len(done.json["gaps"]) == 2
    plain = wf(*PENDULUM, "--option", 'control.env_kwargs={"g": 12}').json
    assert rows[1]["mean"] == plain["provider_summaries"][0]["metrics"]["return"]["mean"]
    recorded = replay(rows[1]["run_ids"][0]).provenance.plugins[1]["options"]
    assert recorded["env_kwargs"] == {"disable_env_checker": True, "g": 12}
    by_option = wf(
        "table", "still", "--by", "control.env_kwargs.g", "--by", "g", "--format", "json"
    )
    assert [row["mean"] for row in by_option.json["rows"]] == [row["mean"] for row in rows]


@pytest.mark.slow
def test_every_run_of_a_sweep_rests_on_the_modules_that_the_first_one_imported(still):
    save("helper.py", "SCALE = 1")
    save(
        "env.py",
        "import gymnasium, helper\n\ndef make(g):\n"
        "    return gymnasium.make('Pendulum-v1', g=g * helper.SCALE)",
    )
    command = [*PENDULUM[:2], "env.py:make", *PENDULUM[3:], "--sweep", "control.env_kwargs.g=5,10"]
    before = wf(*command).json["rows"]
    assert wf(*command).errors.count("skipped") == 2
    save("helper.py", "SCALE = 2")
    after = wf(*command).json["rows"]
    assert before[1]["mean"] == after[0]["mean"] != after[1]["mean"]


@pytest.mark.slow
def test_sweeps_of_two_environments_under_one_name_are_both_skipped(still):
    commands = [
        [*PENDULUM[:2], env, *PENDULUM[3:], "--perturb", "delay=1"]
        for env in ("Pendulum-v1", "MountainCarContinuous-v0")
    ]
    assert [wf(*command).errors.count("skipped") for command in commands * 2] == [0, 0, 2, 2]


def test_a_config_file_holds_sweeps_and_perturbations(still):
    save("c.toml", "[perturb]\ndelay = [0, 1]\n[sweep]\ncontrol.env_kwargs.g = [8, 9.5]\n")
    rows = wf(*PENDULUM, "--config", "c.toml", "--perturb", "delay=2").json["rows"]
    assert [(row["keys"]["g"], row["keys"]["delay"]) for row in rows] == [
        (g, delay) for g in ("8", "9.5") for delay in "02"
    ]


def test_a_flag_sweeps_what_the_config_file_sets_and_sets_what_it_sweeps(still):
    save("c.toml", "[option.control]\nchunk_steps = 9\n[sweep]\ncontrol.env_kwargs.g = [8, 9]\n")
    flags = ("--sweep", "control.chunk_steps=1,2", "--option", "control.env_kwargs.g=5")
    rows = wf(*PENDULUM, "--config", "c.toml", *flags).json["rows"]
    assert [row["keys"] for row in rows] == [{"chunk_steps": "1"}, {"chunk_steps": "2"}]


def test_python_sweeps_checkpoints_and_skips_them_but_never_a_live_object():
    settings = {"suite": "m.py:targets", "options": {"targets.reports_hits": False}}
    save("runs/s1/9.pt", "half written")
    pattern = "runs/s{seed}/{step}.pt"
    with pytest.raises(WorldForgeError, match=r"9\.pt .* could not be evaluated: .*half written"):
        evaluate(policy="net.py:Net", checkpoints=pattern, **settings)
    assert run_count() == 2
    save("runs/s1/9.pt", "0.5")
    mended = evaluate(policy="net.py:Net", checkpoints=pattern, **settings)
    assert len(mended.run_ids) == run_count() == 3

    def policy(observation):
        return observation

    first, second = (
        evaluate(policy=policy, sweep={"targets.steps": [1, 2]}, **settings) for _ in range(2)
    )
    assert len({*first.run_ids, *second.run_ids}) == 4


def test_a_swept_secret_stays_out_of_the_log():
    save(
        "net.py",
        NET.replace("checkpoint", "api_key"),
    )
    done = wf(*SWEEP[:7], "--sweep", "Net.api_key=hunter2hunter2,swordfish99", expect=2)
    assert "secret" in done.errors
    assert not Path(".worldforge/events.sqlite3").exists()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a.b=1, 2", ["1", "2"]),
        ('a.b=[1,2],{"x":1,"y":"}"}', ["[1,2]", '{"x":1,"y":"}"}']),
        ("a.b=x=1,y", ["x=1", "y"]),
    ],
)
def test_commas_part_values_outside_brackets_only(text, values):
    assert parse_lists("--sweep", [text]) == {"a.b": values}
