"""Whether a provider is ready to be called."""

import time

from worldforge_host.core.errors import ProviderUnavailableError
from worldforge_host.log.failures import describe_safely
from worldforge_host.providers.base import BaseProvider
from worldforge_host.providers.profiles import ProviderHealth
from worldforge_host.providers.session import Session


def health_of(session: Session, name: str) -> ProviderHealth:
    """Ask a provider's `health()`. An installed one that cannot be built is unhealthy."""
    started, redactor = time.perf_counter(), session.journal.redactor
    is_healthy, details = True, "configured"
    try:
        provider = session.providers.get(name)
        if provider.raises_own_errors or isinstance(provider.target, BaseProvider):
            reported = provider.instance.target.health()
            is_healthy, details = reported.healthy, reported.details
    except ProviderUnavailableError as error:
        if name not in session.catalog.names("provider"):
            raise
        is_healthy, details = False, str(error)
    except Exception as error:
        is_healthy, details = False, describe_safely(error, redactor)
    milliseconds = (time.perf_counter() - started) * 1000
    return ProviderHealth(name, is_healthy, milliseconds, redactor.text(details))
