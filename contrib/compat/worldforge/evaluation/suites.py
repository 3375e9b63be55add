"""Suites and their results, under all the names that WorldForge 0.5 has for them."""

from worldforge._retired import attribute_errors
from worldforge_host import (
    EvaluationContext,
    EvaluationFailureCase,
    EvaluationFailureGallery,
    EvaluationReport,
    EvaluationResult,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    ProviderSummary,
    WorldForgeError,
)

__all__ = [
    "EvalReport",
    "EvalResult",
    "EvalScenario",
    "EvalSuite",
    "EvaluationContext",
    "EvaluationFailureCase",
    "EvaluationFailureGallery",
    "EvaluationReport",
    "EvaluationResult",
    "EvaluationScenario",
    "EvaluationScenarioOutcome",
    "EvaluationSuite",
    "PhysicsEval",
    "PhysicsEvaluationSuite",
    "PlanningEval",
    "PlanningEvaluationSuite",
    "ProviderSummary",
]
__getattr__ = attribute_errors(__name__)


class _BuiltinSuite(EvaluationSuite):
    _builtin_name: str

    def __init__(self) -> None:
        if type(self).evaluate_scenario is not EvaluationSuite.evaluate_scenario:
            raise WorldForgeError(
                "a built-in suite's scenarios have their own evaluators, so an overridden "
                "evaluate_scenario would never be called. Subclass EvaluationSuite instead"
            )
        vars(self).update(vars(EvaluationSuite.from_builtin(self._builtin_name)))


class PhysicsEvaluationSuite(_BuiltinSuite):
    """The built-in suite `physics`."""

    _builtin_name = "physics"


class PlanningEvaluationSuite(_BuiltinSuite):
    """The built-in suite `planning`."""

    _builtin_name = "planning"


EvalReport = EvaluationReport
EvalResult = EvaluationResult
EvalScenario = EvaluationScenario
EvalSuite = EvaluationSuite
PhysicsEval = PhysicsEvaluationSuite
PlanningEval = PlanningEvaluationSuite
