"""Suites and their results, where WorldForge 0.5 has them."""

from worldforge._retired import attribute_errors
from worldforge.evaluation.suites import (
    EvalReport,
    EvalResult,
    EvalScenario,
    EvalSuite,
    EvaluationContext,
    EvaluationFailureCase,
    EvaluationFailureGallery,
    EvaluationReport,
    EvaluationResult,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    PhysicsEval,
    PhysicsEvaluationSuite,
    PlanningEval,
    PlanningEvaluationSuite,
    ProviderSummary,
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
