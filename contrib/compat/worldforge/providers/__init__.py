"""Providers, where WorldForge 0.5 has them."""

from typing import TYPE_CHECKING

from worldforge._retired import no_attribute
from worldforge.providers.base import RemoteProvider
from worldforge_host import (
    BaseProvider,
    PredictionPayload,
    ProviderBudgetExceededError,
    ProviderError,
    ProviderEvent,
    ProviderProfileSpec,
)
from worldforge_host.plugins.catalog import DISABLE_VARIABLE
from worldforge_host.providers.registry import EntryPointDiscovery

if TYPE_CHECKING:
    from worldforge_builtin.mock import MockProvider

__all__ = [
    "ENTRY_POINT_DISABLE_ENV_VAR",
    "ENTRY_POINT_GROUP",
    "BaseProvider",
    "EntryPointDiscoveryReport",
    "MockProvider",
    "PredictionPayload",
    "ProviderBudgetExceededError",
    "ProviderError",
    "ProviderEvent",
    "ProviderProfileSpec",
    "RemoteProvider",
]

ENTRY_POINT_GROUP = "worldforge.providers"
ENTRY_POINT_DISABLE_ENV_VAR = DISABLE_VARIABLE
EntryPointDiscoveryReport = EntryPointDiscovery


def __getattr__(name: str) -> object:
    # A third party's provider imports this package, and should not load the built-in plugin by it.
    if name == "MockProvider":
        from worldforge_builtin.mock import MockProvider

        return MockProvider
    return no_attribute(__name__, name)
