"""Suites and their results."""

from worldforge_host import (
    EvaluationContext as EvaluationContext,
    EvaluationFailureCase as EvaluationFailureCase,
    EvaluationFailureGallery as EvaluationFailureGallery,
    EvaluationReport as EvaluationReport,
    EvaluationResult as EvaluationResult,
    EvaluationScenario as EvaluationScenario,
    EvaluationScenarioOutcome as EvaluationScenarioOutcome,
    EvaluationSuite as EvaluationSuite,
    ProviderSummary as ProviderSummary,
)
