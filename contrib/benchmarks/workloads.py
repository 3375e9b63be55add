"""Suites and providers for the benchmarks to name on the command line."""

from worldforge_host import (
    Action,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
)


def many(scenarios: int) -> EvaluationSuite:
    """A suite of one prediction a scenario, of which every tenth fails."""

    def spawn(context: EvaluationContext) -> EvaluationScenarioOutcome:
        context.world.predict(Action.spawn_object(f"box-{context.index}"))
        passed = context.index % 10 > 0
        return context.outcome(score=float(passed), passed=passed, metrics={"n": context.index})

    names = (f"spawn-{index}" for index in range(scenarios))
    return EvaluationSuite(
        "Many", [EvaluationScenario(name, "A box appears.", ["predict"], spawn) for name in names]
    )
