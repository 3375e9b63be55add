import hashlib
import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.fakes import Chooser, Exact, FailsToSpawn, passing, suite_of
from support.logs import LOG, payloads, query
from worldforge_host import (
    Action,
    BBox,
    EvaluationResult,
    EvaluationScenario,
    EvaluationSuite,
    LogError,
    Position,
    SceneObject,
    WorldForgeError,
    replay,
)


def returning(**fields):
    return lambda context: {"score": 1, "passed": True} | fields


def test_a_unit_and_conditions_count_even_after_the_start_was_marked(forge):
    def marking(*marks):
        def evaluator(context):
            for start, keywords in marks:
                context.mark_start(start, **keywords)
            return context.outcome(score=1, passed=True)

        return evaluator

    given = {"unit": 7, "conditions": {"stride": 2}}
    for marks in ([("a", given), ("b", {})], [("a", {}), ("b", given)]):
        scenario = EvaluationScenario("marked", "", evaluator=marking(*marks))
        EvaluationSuite("Marks", [scenario]).run_report("mock", forge=forge)
    early, late = (
        (outcome["start"], outcome.get("unit"), outcome.get("conditions"))
        for outcome in payloads("scenario.outcome")
    )
    assert early == late == (early[0], "7", {"stride": 2})


def test_an_evaluator_may_return_any_of_three_things(forge):
    metrics = {"n": np.int64(3), "x": [np.float32(0.5)]}
    results = (
        suite_of(
            outcome=lambda c: c.outcome(score=np.float32(0.5), passed=np.True_, metrics=metrics),
            mapping=returning(score=0.5, metrics=metrics),
            result=lambda c: EvaluationResult(
                c.suite_id, c.suite, "result", "mock", 0.5, True, metrics
            ),
        )
        .run_report("mock", forge=forge)
        .results
    )
    assert [(each.score, each.passed, each.metrics) for each in results] == [
        (0.5, True, {"n": 3, "x": [0.5]})
    ] * 3


@pytest.mark.parametrize(
    ("evaluator", "field"),
    [
        (returning(metrics={"pair": (1, 2)}), r"metrics\.pair must be JSON-native"),
        (returning(metrics={"a": [object()]}), r"metrics\.a\[0\]"),
        (returning(metrics={"a": math.inf}), r"metrics\.a must be finite"),
        (returning(metrics={1: 2}), "metrics has the key 1"),
        (returning(score=1.5), "score must be between 0 and 1"),
        (returning(score=True), "score must be a finite number"),
        (returning(passed=1), "passed must be true or false"),
        (returning(metric={}), "'metric' is not one of"),
        (lambda c: {"score": 1}, "passed is missing"),
        (lambda c: (1.0, True), "the evaluator must return"),
        (lambda c: c.outcome(score=math.nan, passed=True), "score must be a finite number"),
        (lambda c: EvaluationResult("made", "Made", "bad", "other", 1, True), "provider must be"),
    ],
)
def test_an_invalid_outcome_raises_only_after_the_run_is_in_the_log(forge, evaluator, field):
    with pytest.raises(WorldForgeError, match=f"scenario 'bad': {field}"):
        suite_of(bad=evaluator, good=passing).run_report("mock", forge=forge)
    report = replay()
    assert report.complete
    assert [each.passed for each in report.results] == [False, True]


def test_exception_fails_one_scenario_and_names_its_source(forge):
    forge.register(FailsToSpawn())
    report = suite_of(
        bug=lambda c: {}["absent"],
        spawn=lambda c: c.world.predict(Action.spawn_object("a")) and passing(c),
    ).run_report(["fails-to-spawn", "mock"], forge=forge)
    assert [each.passed for each in report.results] == [False, False, False, True]
    assert "out of cubes" in report.results[1].error
    sources = [each.get("error_source") for each in payloads("scenario.outcome")]
    assert sources == ["suite", "provider", "suite", None]
    assert [(each.scenario_count, each.pass_rate) for each in report.provider_summaries] == [
        (2, 0.0),
        (2, 0.5),
    ]


def test_a_missing_capability_raises_before_anything_runs(forge):
    forge.register(Chooser())
    with pytest.raises(WorldForgeError, match=r"'chooser' .* lacks the capability predict"):
        EvaluationSuite.from_builtin("physics").run_report(["mock", "chooser"], forge=forge)
    assert not LOG.exists()


def world_with(forge, *names):
    world, origin = forge.create_world("start"), Position(0, 0, 0)
    for name in names:
        world.add_object(SceneObject(name, origin, BBox.around(origin)))
    return world


def test_each_scenario_gets_its_own_copy_of_the_world(forge):
    def spawn(context):
        context.world.predict(Action.spawn_object("b"))
        return context.outcome(score=1, passed=True, metrics={"n": context.world.object_count})

    forge.register(Exact())
    world = world_with(forge, "a")
    report = suite_of(one=spawn, two=spawn).run_report(["mock", "exact"], world=world)
    assert [each.metrics["n"] for each in report.results] == [2] * 4
    assert world.object_count == 1
    calls = query("SELECT provider FROM events WHERE kind = 'provider.call'")
    assert calls == [("mock",), ("mock",), ("exact",), ("exact",)]


def test_calls_from_an_evaluators_threads_belong_to_its_scenario(forge):
    def threaded(context):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda text: context.forge.embed("mock", text=text), "abc"))
        return passing(context)

    report = suite_of(threaded=threaded).run_report("mock", forge=forge)
    calls = query("SELECT run_id, scenario FROM events WHERE kind = 'provider.call'")
    assert calls == [(report.run_id, "threaded")] * 3


def test_the_input_digest_covers_the_work_and_leaves_out_the_providers(forge):
    forge.register(Exact())

    def digest(provider="mock", suite=None, **options):
        suite = suite or suite_of(a=passing)
        return suite.run_report(provider, forge=forge, **options).provenance.input_digest

    assert digest() == digest("exact")
    assert digest(world=world_with(forge, "a", "b")) == digest(world=world_with(forge, "a", "b"))
    others = [
        digest(),
        digest(seed=1),
        digest(suite=suite_of(b=passing)),
        digest(world=world_with(forge, "a", "b")),
        digest(world=world_with(forge, "b", "a")),
    ]
    assert len(set(others)) == len(others)


def test_equal_runs_make_equal_calls(forge):
    suite = EvaluationSuite.from_builtin("planning")
    for seed in (0, 0, 1):
        suite.run_report("mock", forge=forge, seed=seed)
    blobs = [call["blobs"] for call in payloads("provider.call")]
    assert blobs[:10] == blobs[10:20] != blobs[20:]


def test_the_provenance_can_be_checked_against_the_log(forge):
    report = json.loads(EvaluationSuite.from_builtin("physics").run_report("mock").to_json())
    results = json.dumps(report["results"], sort_keys=True, separators=(",", ":")).encode()
    provenance = report["provenance"]
    assert provenance["result_digest"] == f"sha256:{hashlib.sha256(results).hexdigest()}"
    head = query("SELECT run_id, seq, hash FROM events ORDER BY seq DESC LIMIT 1")
    assert [(provenance["run_id"], provenance["event_count"], provenance["log_head"])] == head
    assert (provenance["schema_version"], provenance["command"]) == (2, [])


def test_suites_are_registered_for_the_process():
    EvaluationSuite.register("own", lambda: suite_of(a=passing))
    with pytest.raises(WorldForgeError, match="already registered"):
        EvaluationSuite.register("own", lambda: None)
    EvaluationSuite.register("own", lambda: suite_of(b=passing), replace=True)
    assert EvaluationSuite.from_registered("own").scenarios[0].name == "b"
    with pytest.raises(WorldForgeError, match="unknown suite"):
        EvaluationSuite.from_registered("mine")
    with pytest.raises(WorldForgeError, match="built-in"):
        EvaluationSuite.register("physics", lambda: None, replace=True)
    assert EvaluationSuite.from_registered("physics").suite_version == "evaluation:2"


@pytest.mark.parametrize(("count", "message"), [(0, "must not be empty"), (2, "more than once")])
def test_suite_needs_scenarios_with_unique_names(count, message):
    with pytest.raises(WorldForgeError, match=message):
        EvaluationSuite("Suite", [EvaluationScenario("a", "", (), passing)] * count)


def test_error_from_another_log_fails_only_its_scenario(forge):
    def elsewhere(context):
        raise LogError("another log is full")

    results = (
        suite_of(a=elsewhere, b=returning(metrics={"x": np.longdouble(2)}))
        .run_report("mock")
        .results
    )
    assert [(each.passed, each.metrics) for each in results] == [(False, {}), (True, {"x": 2.0})]


def test_run_report_takes_what_evaluate_takes():
    report = suite_of(a=passing).run_report({"mine": Exact()}, name="nightly", baseline="mine")
    assert (report.provenance.providers, report.provenance.name) == (["mine"], "nightly")
