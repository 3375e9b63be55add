"""The state of installed plugins: ready, not configured, or broken, and why."""

from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from worldforge_host.discovery.catalog import HOST_DISTRIBUTION, Catalog
from worldforge_host.discovery.entries import Entry, PluginError
from worldforge_host.providers.loading import build_provider, check_configured


@attrs.define
class PluginStatus:
    """`value` is what the entry point names. A suite's `capabilities` are those that it needs."""

    kind: str
    name: str
    value: str
    distribution: str | None
    version: str | None
    capabilities: list[str] = attrs.Factory(list)
    state: str = "ready"
    reason: str | None = None


@attrs.frozen
class EntryPointDiscovery:
    entries: tuple[PluginStatus, ...]
    skipped: tuple[PluginStatus, ...]


@contextmanager
def probing(kind: str, entry: Entry) -> Iterator[PluginStatus]:
    """Yield a ready status, and note in it any `PluginError` that the block raises."""
    status = PluginStatus(kind, entry.name, entry.reference, entry.distribution, entry.version)
    try:
        yield status
    except PluginError as error:
        status.state, status.reason = error.state, str(error)


def provider_status(entry: Entry) -> PluginStatus:
    with probing("provider", entry) as status:
        provider = build_provider(entry, {})
        status.capabilities = provider.operations
        check_configured(provider)
    return status


def discover_providers(catalog: Catalog) -> EntryPointDiscovery:
    entries = catalog.entries("provider")
    found = [provider_status(entry) for entry in entries if entry.distribution != HOST_DISTRIBUTION]
    return EntryPointDiscovery(
        tuple(status for status in found if status.reason is None),
        tuple(status for status in found if status.reason is not None),
    )
