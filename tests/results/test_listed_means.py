"""What a list of runs, or of episodes, says in place of a whole report."""

import itertools

from support.commands import wf
from worldforge_host import (
    EvaluationScenario,
    EvaluationSuite,
    Metric,
    ProviderError,
    evaluate,
    reading,
)


def run(judge, episodes, **declared):
    suite = EvaluationSuite("Toy", [EvaluationScenario("only", "Toy.", [], judge)], **declared)
    evaluate(suite=suite, provider="mock", episodes=episodes, name="toy")
    return reading.Log().run("toy")


def test_a_mean_is_marked_if_episodes_have_no_value_in_it():
    numbers = itertools.count()

    def judge(context):
        if (number := next(numbers)) == 1:
            raise ProviderError("it fell over")
        return context.outcome(metrics={"steps": 1} if number else {"loss": 0.1})

    entry = run(judge, 4, metrics=[Metric("loss", higher_is_better=False), Metric("steps")]).entry
    assert entry.caveat == "mock: 2 left out; mock: 1 failed, so it has no mean"
    assert f"loss n/a ({entry.caveat})" in wf("runs", "list", "--format", "markdown").text


def test_a_suites_verdict_outranks_a_metric_named_success():
    passed = run(lambda c: c.outcome(score=1, passed=True, metrics={"success": False}), 1)
    assert [episode.is_failure for episode in passed.episodes] == [False]
