"""Providers, where WorldForge 0.5 has them."""

from typing import TYPE_CHECKING

from worldforge_host import (
    BaseProvider,
    PredictionPayload,
    ProviderBudgetExceededError,
    ProviderError,
    ProviderEvent,
    ProviderProfileSpec,
)

if TYPE_CHECKING:
    from worldforge_builtin.mock import MockProvider

__all__ = [
    "BaseProvider",
    "MockProvider",
    "PredictionPayload",
    "ProviderBudgetExceededError",
    "ProviderError",
    "ProviderEvent",
    "ProviderProfileSpec",
]


def __getattr__(name: str) -> object:
    # A third party's provider imports this package, and should not load the built-in plugin by it.
    if name == "MockProvider":
        from worldforge_builtin.mock import MockProvider

        return MockProvider
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
