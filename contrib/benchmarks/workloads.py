"""Suites and providers for the benchmarks to name on the command line."""

import time

from worldforge_host import (
    Action,
    EmbeddingResult,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    PredictionPayload,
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


class Spinner:
    """Keeps the processor busy for exactly `ms`, from the first line of a call to its last."""

    name = "spinner"
    profile = None

    def __init__(self, ms: float = 1.0) -> None:
        self._seconds = ms / 1000

    def embed(self, *, text: str) -> EmbeddingResult:
        end = time.perf_counter() + self._seconds
        result = EmbeddingResult(self.name, "none", [0.0])
        _spin_until(end)
        return result

    def predict(self, world_state: JSONDict, action: Action, steps: int) -> PredictionPayload:
        end = time.perf_counter() + self._seconds
        result = PredictionPayload(world_state, 1.0, 1.0, [], {}, 0.0)
        _spin_until(end)
        return result


class Worker:
    """Does a fixed amount of work, so that a busy machine slows it as it would a model."""

    name = "worker"
    profile = None

    def __init__(self, steps: int = 20_000) -> None:
        self._steps = steps

    def embed(self, *, text: str) -> EmbeddingResult:
        total = sum(step * 0.5 for step in range(self._steps))
        return EmbeddingResult(self.name, "none", [total])


class Sleeper:
    name = "sleeper"
    profile = None

    def embed(self, *, text: str) -> EmbeddingResult:
        time.sleep(0.01)
        return EmbeddingResult(self.name, "none", [0.0])


def _spin_until(end: float) -> None:
    while time.perf_counter() < end:
        pass
