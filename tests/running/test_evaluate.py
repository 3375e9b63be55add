import html
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support import measuring
from support.commands import FAKES, wf
from worldforge_host import EvaluationSuite, WorldForgeError, evaluate, replay, run_benchmark


def test_evaluate_matches_the_command():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")
    flags = "--policy m.py:half --policy low=m.py:Scaled --option low.gain=0.25 --seeds 0-4"
    by_command = wf("eval", "--suite", "m.py:targets", *flags.split(), "--format", "json").json
    report = evaluate(
        suite="m.py:targets",
        policy={"half": measuring.half, "low": measuring.Scaled},
        options={"low.gain": 0.25},
        seeds=range(5),
        require="error < 0.01",
        name="net",
        tags={"step": 100},
    )
    assert report.to_dict()["results"] == by_command["results"]
    assert report.provenance.input_digest == by_command["provenance"]["input_digest"]
    assert not report.requirements[0]["passed"]
    assert replay("net").provenance.tags == {"step": "100"}


def test_evaluate_keeps_the_callers_random_state_and_model_object():
    model = measuring.Scaled()
    random.seed(1)
    np.random.seed(1)
    means = []
    for model.gain in (0.5, 1.0):
        report = evaluate(
            suite=measuring.targets(), policy=[model, lambda observation: 0 * observation]
        )
        means.append(report.provider_summaries[0].metrics["error"]["mean"])
    assert report.provenance.providers == ["Scaled", "lambda"]
    assert means[1] == 0 < means[0]
    assert (random.random(), np.random.random()) == (
        random.Random(1).random(),
        np.random.RandomState(1).random(),
    )


def test_bad_arguments_are_named():
    with pytest.raises(WorldForgeError, match="has no option 'gian'"):
        evaluate(suite=measuring.targets(), policy=measuring.Scaled, options={"Scaled.gian": 1})


def test_reports_display_in_a_notebook():
    report = evaluate(suite=measuring.targets(), policy=measuring.half, seeds="3-5")
    frame = report.to_dataframe()
    assert frame["seed"].tolist() == [3, 4, 5]
    assert frame["error"].mean() == pytest.approx(
        report.provider_summaries[0].metrics["error"]["mean"]
    )
    assert html.escape(report.to_html()) in report._repr_html_()
    assert run_benchmark("mock", operations=["embed"]).to_dataframe()["success_count"].tolist() == [
        5
    ]


def test_a_suite_object_gives_the_same_run_by_every_route():
    suite, settings = EvaluationSuite.from_builtin("planning"), {"seed": 3, "episodes": 2}
    printed = wf("eval", "--suite", "planning", "--seed", 3, "--episodes", 2, "--format", "json")
    reports = suite.run_report("mock", **settings), evaluate(suite=suite, **settings)
    for report in reports:
        for key in ("plugins", "input_digest", "result_digest"):
            assert report.to_dict()["provenance"][key] == printed.json["provenance"][key]


def test_a_run_in_an_environment_imports_nothing_of_the_world_of_boxes():
    script = (
        "import sys, worldforge_host\n"
        "worldforge_host.evaluate(env='Pendulum-v1', episodes=1).to_markdown()\n"
        "print([name for name in sys.modules if name.startswith('worldforge_host.boxes')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_scalars_are_flat_floats_and_leave_out_what_is_unknown():
    def crashing(observation):
        raise RuntimeError("no action")

    report = evaluate(env="Pendulum-v1", policy="random", episodes=3)
    scalars, mean = report.scalars(), report.provider_summaries[0].metrics["return"]
    assert {type(value) for value in scalars.values()} == {float}
    assert scalars["return"] == mean["mean"]
    assert [scalars["return_ci_low"], scalars["return_ci_high"]] == mean["interval"]
    both = evaluate(env="Pendulum-v1", policy=["random", crashing], episodes=3).scalars()
    assert both["random/return"] == scalars["return"]
    assert "crashing/return" not in both
    assert both["crashing/error_count"] == both["crashing/episode_count"] == 3
    assert evaluate(suite="physics").scalars()["pass_rate"] == 1
