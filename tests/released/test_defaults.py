"""Defaults and keywords that no signature shows keep what they did in the release."""

from support.commands import wf
from support.fakes import Chooser
from support.logs import payloads
from worldforge_host import Action, BenchmarkInputs, EvaluationSuite, run_benchmark


def digests(report):
    return [report["provenance"][key][7:23] for key in ("input_digest", "result_digest")]


def test_a_bare_eval_runs_physics_on_the_mock():
    assert digests(wf("eval", "--format", "json").json) == ["50cf4c69e7d04535", "1bf3df79d0d03613"]


def test_the_planning_suite_keeps_its_digests():
    report = EvaluationSuite.from_builtin("planning").run_report("mock")
    assert digests(report.to_dict()) == ["a002f1a7e7d17025", "fc8a537485e124aa"]


def test_a_paired_benchmark_keeps_its_sizes():
    both = ("--provider", "a=mock", "--provider", "b=mock")
    wf("benchmark", *both, "--operation", "embed", "--paired")
    (header,) = payloads("run.started")
    assert (header["iterations"], header["concurrency"]) == (150, 1)
    assert (header["pairing"]["pairs"], header["pairing"]["seed"]) == (30, 0)


def test_the_benchmark_inputs_keep_their_values():
    report = run_benchmark("mock", iterations=1, inputs=BenchmarkInputs())
    assert digests(report.to_dict())[0] == "8509909a5b4cd096"


def test_planning_takes_the_released_keywords(forge):
    forge.register(Chooser())
    world = forge.create_world("table", "mock")
    scoring = {"score_provider": "chooser", "score_info": {}, "score_action_candidates": [0, 1]}
    settings = {"planner": "label", "max_steps": 1, "execution_provider": "mock", **scoring}
    candidates = [[Action.move_to(1, 0, 0)], [Action.move_to(2, 0, 0)]]
    for source in (
        {"candidate_actions": candidates},
        {"policy_provider": "chooser", "policy_info": {}},
    ):
        plan = world.plan("move", **source, **settings)
        assert (plan.planner, plan.actions) == ("label", candidates[1])
    assert world.plan("spawn a cube").planner == "cem"
