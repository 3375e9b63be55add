"""What a provider is built from, where WorldForge 0.5 has it."""

from worldforge_host import (
    BaseProvider,
    PredictionPayload,
    ProviderError,
    ProviderProfileSpec,
)

__all__ = [
    "BaseProvider",
    "PredictionPayload",
    "ProviderError",
    "ProviderProfileSpec",
]
