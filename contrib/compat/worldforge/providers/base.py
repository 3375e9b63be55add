"""What a provider is built from."""

from worldforge_host import (
    BaseProvider as BaseProvider,
    PredictionPayload as PredictionPayload,
    ProviderError as ProviderError,
    ProviderProfileSpec as ProviderProfileSpec,
)
