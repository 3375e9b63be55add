"""A forge's providers by name. A plugin's is imported and built when it is first asked for."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from event_store import Redactor
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.discovery.entries import PluginError
from worldforge_host.discovery.selection import Selection
from worldforge_host.model import checks
from worldforge_host.model.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.model.json_values import JSONDict
from worldforge_host.providers.instances import Provider, adopt
from worldforge_host.providers.loading import build_provider, check_configured
from worldforge_host.recording.sources import describe_source


class Roster:
    def __init__(self, catalog: Catalog, redactor: Redactor) -> None:
        self.catalog = catalog
        self._redactor = redactor
        self._providers: dict[str, Provider] = {}
        self._unregistered: dict[int, Provider] = {}
        self._lock = threading.RLock()

    def names(self) -> list[str]:
        """Return the names of the providers that are ready. This loads every installed one."""
        for name in self.catalog.names("provider"):
            with suppress(ProviderUnavailableError):
                self.get(name)
        return sorted(self._providers)

    def get(self, name: str) -> Provider:
        with self._lock:
            if name not in self._providers:
                self._providers[name] = self._load(Selection(checks.text(name, "provider")))
            return self._providers[name]

    def resolve(self, provider: object) -> Provider:
        """Accept a name, or an object that need not be registered."""
        if isinstance(provider, str):
            return self.get(provider)
        with self._lock:
            # Remembering the object keeps an instance that was retired from being called again.
            for known in self._providers.values():
                if any(target is provider for target in known.targets):
                    return known
            if id(provider) not in self._unregistered:
                self._unregistered[id(provider)] = adopt(provider)
            return self._unregistered[id(provider)]

    def select(self, selections: Sequence[Selection]) -> list[str]:
        """Build the command line's providers, and return the names that they run under."""
        providers = [self._load(selection) for selection in selections]
        names = [provider.name for provider in providers]
        checks.unique(names, "the provider")
        self._providers.update(zip(names, providers, strict=True))
        return names

    def replace(self, provider: Provider) -> None:
        self._providers[provider.name] = provider

    def extend(self, provider: Provider, operations: Sequence[str]) -> None:
        """Add operations under the provider's name, beside those that the name already has."""
        with self._lock:
            if provider.name in self.catalog.names("provider"):
                with suppress(ProviderUnavailableError):
                    self.get(provider.name)
            added = {operation: provider.instances[operation] for operation in operations}
            if (known := self._providers.get(provider.name)) is None:
                provider.instances = added
                self._providers[provider.name] = provider
            elif taken := sorted(added.keys() & known.instances.keys()):
                raise WorldForgeError(f"{provider.name!r} is already registered for {taken[0]}")
            else:
                known.instances |= added

    def describe(self, provider: Provider) -> JSONDict:
        """Return what a run records about a provider."""
        with unavailable(provider.name, provider.entry.distribution or provider.entry.reference):
            runtime = provider.runtime_manifest()
        return {
            "name": provider.name,
            **describe_source(provider.entry, provider.options, self._redactor),
            "capabilities": provider.operations,
            "model": provider.spec.default_model,
            "profile": provider.spec_as_json(),
            "runtime": runtime,
        }

    def _load(self, selection: Selection) -> Provider:
        self._redactor.learn(selection.options)
        entry = self.catalog.find("provider", selection.name)
        if entry is None:
            hint = self.catalog.hint("provider")
            raise ProviderUnavailableError(f"unknown provider {selection.name!r}. {hint}")
        with unavailable(selection.name, entry.distribution):
            provider = build_provider(entry, selection.options)
            check_configured(provider)
        # An object named by reference keeps the name that it gives itself.
        provider.name = selection.alias or (entry.name if entry.distribution else provider.name)
        return provider


@contextmanager
def unavailable(name: str, distribution: str | None = None) -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise ProviderUnavailableError(error.naming("provider", name, distribution)) from error
