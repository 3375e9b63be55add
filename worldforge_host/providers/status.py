"""Whether a provider is ready to be called and, if not, what it lacks."""

import time

import attrs

from worldforge_host.core.errors import ProviderUnavailableError
from worldforge_host.log.failures import describe_safely
from worldforge_host.plugins.catalog import HOST_DISTRIBUTION, Catalog
from worldforge_host.plugins.entries import Entry, PluginStatus, probing
from worldforge_host.portable.process import OwnDirectory
from worldforge_host.providers.base import BaseProvider
from worldforge_host.providers.building import build_provider, check_configured
from worldforge_host.providers.profiles import ProviderHealth
from worldforge_host.providers.session import Session


@attrs.frozen
class EntryPointDiscovery:
    """Third parties' providers: those that load, and those that do not, each with its `reason`."""

    entries: tuple[PluginStatus, ...]
    skipped: tuple[PluginStatus, ...]
    enabled: bool = True


def provider_status(entry: Entry) -> PluginStatus:
    with probing("provider", entry) as status:
        provider = OwnDirectory().run(build_provider, entry, {})
        status.capabilities = provider.capabilities
        check_configured(provider)
    return status


def discover_providers(catalog: Catalog) -> EntryPointDiscovery:
    entries = catalog.entries("provider")
    found = [provider_status(entry) for entry in entries if entry.distribution != HOST_DISTRIBUTION]
    return EntryPointDiscovery(
        tuple(status for status in found if status.reason is None),
        tuple(status for status in found if status.reason is not None),
        catalog.third_party,
    )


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
