"""Tables of a name under which several sweeps were run, with edits in between."""

from pathlib import Path

import numpy as np

from support.commands import wf
from support.environments import Line
from worldforge_host import evaluate

POLICY = "import numpy as np\n\ndef push(observation):\n    return np.array([{}])\n"
WRAPPER = "def heavy(env, level):\n    env.unwrapped.g = {} * level\n    return env\n"
SWEEP = ("eval", "--env", "Pendulum-v1", "--policy", "p.py:push", "--episodes", 2)
SWEEP += ("--option", "control.max_steps=3", "--format", "json")
LINE = {"env": Line, "options": {"control.max_steps": 1}, "episodes": 2, "name": "push"}


def table(*flags, **options):
    return wf("table", "push", *flags, "--format", "json", **options).json


def test_a_curve_leaves_out_the_levels_of_an_earlier_model():
    Path("p.py").write_text(POLICY.format(1.0))
    wf(*SWEEP, "--perturb", "delay=1,4")
    wf(*SWEEP, "--perturb", "delay=2")
    assert [row["keys"]["delay"] for row in table()["rows"]] == ["0", "1", "2", "4"]

    Path("p.py").write_text(POLICY.format(-0.5))
    edited = wf(*SWEEP, "--perturb", "delay=1").json
    found = table()
    assert found["rows"] == edited["rows"]
    assert sum("its code has changed" in note for note in found["notes"]) == 2


def test_the_runs_of_an_edited_factor_are_replaced_but_not_those_of_other_options():
    Path("p.py").write_text(POLICY.format(1.0))
    sweeps = []
    for gravity in (2, 30):
        Path("stress.py").write_text(WRAPPER.format(gravity))
        sweeps.append(wf(*SWEEP, "--perturb", "stress.py:heavy=1").json["rows"])
    assert table()["rows"] == sweeps[1] != sweeps[0]

    wf(*SWEEP, "--perturb", "stress.py:heavy=1", "--option", "control.env_kwargs.g=1")
    assert "its option env" in wf("table", "push", expect=2).errors


def test_a_tag_of_zero_is_not_taken_for_a_clean_level():
    for seed in (0, 1):
        evaluate(policy=lambda _, push=seed / 2: np.full(1, push), tags={"seed": seed}, **LINE)
    evaluate(policy=lambda _: np.ones(1), perturb={"delay": [1]}, **LINE)
    means = {row["keys"]["seed"]: row["mean"] for row in table()["rows"]}
    assert means == {"": 1, "0": 0, "1": 0.5}


def test_the_clean_run_chooses_the_best_checkpoint_for_all_levels():
    def fading(env, level):
        step = env.step
        env.step = lambda action: step(1 - action)
        return env

    for step, push in {1: 0.75, 2: 0.25}.items():
        policy = {"net": lambda _, push=push: np.full(1, push)}
        evaluate(policy=policy, tags={"step": step}, perturb={fading: [1]}, **LINE)
    evaluate(policy={"net": lambda _: np.ones(1)}, tags={"step": 3}, **LINE)
    clean, faded = table("--best", "step")["rows"]
    assert (clean["chosen"], faded["chosen"], faded["drop"]) == ("1", "1", 0.5)


def test_a_model_has_not_failed_at_a_horizon_that_its_run_did_not_have():
    steps = np.arange(12.0).reshape(1, -1, 1) ** 2
    np.savez("data.npz", observations=steps, actions=steps[:, 1:])
    done = evaluate(dataset="data.npz", episodes=2, sweep={"prediction.horizons": [[1], [5]]})
    assert [row["count"] for row in done.to_dict()["rows"]] == [0, 2]
    assert "failed" not in done.to_markdown()
