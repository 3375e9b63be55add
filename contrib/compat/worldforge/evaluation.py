"""Suites and reports, where WorldForge 0.5 has them."""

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
)

__all__ = [
    "EvaluationContext",
    "EvaluationFailureCase",
    "EvaluationFailureGallery",
    "EvaluationReport",
    "EvaluationResult",
    "EvaluationScenario",
    "EvaluationScenarioOutcome",
    "EvaluationSuite",
    "ProviderSummary",
]
