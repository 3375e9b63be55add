"""What a provider is built from, where WorldForge 0.5 has it."""

from worldforge._retired import attribute_errors
from worldforge_host import (
    BaseProvider,
    PredictionPayload,
    ProviderError,
    ProviderProfileSpec,
)
from worldforge_host.providers.base import configuration_needed

__all__ = [
    "BaseProvider",
    "PredictionPayload",
    "ProviderError",
    "ProviderProfileSpec",
    "RemoteProvider",
]
__getattr__ = attribute_errors(__name__)


class RemoteProvider(BaseProvider):
    """A provider behind a service, whose methods begin by checking for its credentials."""

    def _require_credentials(self) -> None:
        if not self.configured():
            raise ProviderError(f"provider {self.name!r} {configuration_needed(self)}")

    def _require_request_policy(self) -> object:
        if self.request_policy is None:
            raise ProviderError(f"provider {self.name!r} was given no request_policy")
        return self.request_policy
