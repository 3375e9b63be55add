"""Providers."""

from worldforge_builtin.mock import MockProvider as MockProvider
from worldforge_host import (
    BaseProvider as BaseProvider,
    PredictionPayload as PredictionPayload,
    ProviderBudgetExceededError as ProviderBudgetExceededError,
    ProviderError as ProviderError,
    ProviderEvent as ProviderEvent,
    ProviderProfileSpec as ProviderProfileSpec,
)
