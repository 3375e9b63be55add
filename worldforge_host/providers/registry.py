"""A session's providers by name. A plugin's provider is imported and built on first use."""

import inspect
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import TypeVar

import attrs

from event_store import Redactor
from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.plugins.catalog import HOST_DISTRIBUTION, Catalog
from worldforge_host.plugins.entries import Entry, PluginError, PluginStatus, plugin_code, probing
from worldforge_host.plugins.factories import Factory, refuse_unknown_options
from worldforge_host.plugins.identity import describe_origin
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.process import OwnDirectory, working_directory
from worldforge_host.providers.adapters import (
    adapt,
    combine,
    function_operation,
    has_any_method,
    require_configured,
)
from worldforge_host.providers.generators import (
    BUILDING_SEED,
    restore_rng_state,
    seed_generators,
    seeded_for_building,
    watching_imports,
)
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import ACT_BATCH
from worldforge_host.providers.placement import LoadTimeoutError, Placement
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.time_limits import TimeLimits

T = TypeVar("T")

_directories_of_modules: dict[str, str | None] = {}


class ProviderRegistry:
    def __init__(self, catalog: Catalog, redactor: Redactor, limits: TimeLimits) -> None:
        self._catalog = catalog
        self._redactor = redactor
        self._limits = limits
        self._providers: dict[str, Provider] = {}
        self._unregistered: dict[int, Provider] = {}
        self._lock = threading.RLock()

    def names(self) -> list[str]:
        """Return the names of the providers that are ready. This loads every installed one."""
        for name in self._catalog.names("provider"):
            with suppress(ProviderUnavailableError):
                self.get(name)
        return sorted(self._providers)

    def get(self, name: str) -> Provider:
        with self._lock:
            if name not in self._providers:
                self._providers[name] = self._load(Selection(checks.text(name, "provider")))
            return self._providers[name]

    def resolve(self, provider: object, wanted: str | None = None) -> Provider:
        """Accept a name, or an object that need not be registered."""
        if isinstance(provider, str):
            return self._providers.get(provider) or self.get(provider)
        with self._lock:
            # Remembering the object keeps an instance that was retired from being called again.
            for known in self._providers.values():
                if known.target is provider:
                    return known
            if id(provider) not in self._unregistered:
                self._unregistered[id(provider)] = self._limited(adapt(provider, wanted=wanted))
            return self._unregistered[id(provider)]

    def release_unregistered(self) -> None:
        """Forget the unregistered objects that calls were given, except the retired ones."""
        with self._lock:
            self._unregistered = {
                key: provider
                for key, provider in self._unregistered.items()
                if provider.instance.retired
            }

    def select(self, selections: Sequence[Selection]) -> list[str]:
        """Build a run's providers, and return the names that they run under.

        A bare name of a provider that this registry already holds means that provider.
        """
        providers = []
        # A benchmark continues from the random state that a constructor leaves.
        with watching_imports():
            for selection in selections:
                seed_generators(BUILDING_SEED)
                is_bare = not (selection.alias or selection.options) and selection.target is None
                known = self._providers.get(selection.name) if is_bare else None
                providers.append(known or self._load(selection))
        names = [provider.name for provider in providers]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise WorldForgeError(
                f"the provider {repeated[0]!r} is given more than once. Write each as ALIAS=NAME"
            )
        self._providers.update(zip(names, providers, strict=True))
        return names

    def replace(self, provider: Provider) -> None:
        self._providers[provider.name] = self._limited(provider)

    def extend(self, provider: Provider) -> None:
        """Add a provider's operations to those that its name already has."""
        with self._lock:
            if provider.name in self._catalog.names("provider"):
                with suppress(ProviderUnavailableError):
                    self.get(provider.name)
            known = self._providers.get(provider.name)
            self.replace(combine(known, provider) if known else provider)

    def describe(self, provider: Provider) -> ProviderRecord:
        """Return what a run records about a provider."""
        with unavailable(provider.name, provider.entry.distribution or provider.entry.reference):
            runtime = provider.runtime_manifest()
        origin = describe_origin(provider.entry, provider.options, provider.inputs, self._redactor)
        return ProviderRecord(
            **attrs.asdict(origin, recurse=False),
            name=provider.name,
            capabilities=provider.capabilities,
            operations=None
            if provider.operations == provider.capabilities
            else provider.operations,
            keywords=provider.keywords,
            settings=provider.recorded_settings(),
            given_as=provider.given_as,
            queues_actions=provider.queues_actions,
            has_memory=provider.has_memory and ACT_BATCH.name in provider.operations,
            model=provider.spec.default_model,
            profile=provider.spec_as_json(),
            runtime=runtime,
        )

    def ready_for_episodes(self, names: Sequence[str]) -> list[ProviderRecord]:
        """Build, check and describe the providers of an evaluation."""
        providers = [_seeded(self.get, name) for name in names]
        for provider in providers:
            provider.check_reset()
        return list(map(self.describe, providers))

    def _load(self, selection: Selection) -> Provider:
        self._redactor.learn(selection.options)
        entry = selection.entry(self._catalog, "provider")
        if entry is None:
            hint = self._catalog.hint("provider", selection.name)
            raise ProviderUnavailableError(f"unknown provider {selection.name!r}. {hint}")

        def build() -> Provider:
            provider = build_provider(entry, selection.options, selection.given_as)
            check_configured(provider)
            return provider

        inputs = Inputs(f"{working_directory()} {entry.reference}")
        inputs.own_package = entry.editable_package
        with unavailable(selection.name, entry.distribution), inputs.reads.building():
            provider = self._placed(inputs, build)
        inputs.add_named(provider.option_texts)
        inputs.update()
        if rebuild := provider.rebuild:
            provider.rebuild = partial(_seeded, partial(self._placed, inputs), rebuild)
        # An object named by reference keeps the name that it gives itself.
        provider.name = selection.alias or (entry.name if entry.distribution else provider.name)
        return provider

    def _placed(self, inputs: Inputs, build: Callable[[], Provider]) -> Provider:
        """Build a provider where its calls will run."""
        if change := inputs.change_on_disk():
            raise PluginError(change)
        placement = Placement(inputs)
        try:
            provider = placement.load(build, self._limits, "building it")
        except LoadTimeoutError as error:
            raise PluginError(str(error)) from error
        provider.instance.placement = placement
        return self._limited(provider)

    def _limited(self, provider: Provider) -> Provider:
        provider.limits = self._limits
        return provider


def _seeded(build: Callable[[T], Provider], source: T) -> Provider:
    with seeded_for_building():
        return build(source)


@contextmanager
def unavailable(name: str, distribution: str | None = None) -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise ProviderUnavailableError(error.naming("provider", name, distribution)) from error


def build_provider(
    entry: Entry, options: Mapping[str, str], given_as: str | None = None
) -> Provider:
    """Import and build a provider, configured or not. Raise `PluginError` if that fails."""
    target, named_in, directory = _loaded(entry)
    is_provider = has_any_method(target)
    # An installed plugin's function is its factory, whichever flag names it.
    given_as = None if entry.distribution else given_as
    is_provider = is_provider or function_operation(target, given_as) is not None
    if inspect.isclass(target) or (callable(target) and not is_provider):
        factory = Factory(entry.name, target, options)
    else:
        refuse_unknown_options(entry.name, options, [])
        factory = Factory(entry.name, lambda: target, {})

    def build() -> Provider:
        notes = NoteCollector()
        if directory:
            with plugin_code():
                os.chdir(directory)
        if entry.typed_source:
            restore_rng_state(named_in)
        made = factory(notes)
        with plugin_code():
            try:
                provider = adapt(made, notes, given_as, named_in if made is target else None)
            except WorldForgeError as error:
                raise PluginError(str(error)) from error
        provider.entry, provider.options = entry, factory.options
        provider.option_texts = factory.texts
        # A function cannot be rebuilt either: a hung call keeps changing its module's state.
        provider.rebuild = None if made is target else build
        provider.given_as = given_as
        if not entry.distribution and provider.name != getattr(made, "name", None):
            provider.name = entry.name
        return provider

    return build()


def _loaded(entry: Entry) -> tuple[object, ModuleType | None, str | None]:
    """Load an entry, and return the directory that importing its module changed to, if any.

    A module is imported only once, so the directory is remembered for its other providers.
    """
    before = working_directory()
    target, module = entry.load_with_module()
    source = entry.reference.rpartition(":")[0]
    if (after := working_directory()) != before:
        _directories_of_modules[source] = after
    return target, module, _directories_of_modules.get(source)


def check_configured(provider: Provider) -> None:
    with plugin_code():
        require_configured(provider.target)


@attrs.frozen
class EntryPointDiscovery:
    """Third parties' providers: those that load, and those that do not, each with its `reason`."""

    entries: tuple[PluginStatus, ...]
    skipped: tuple[PluginStatus, ...]
    enabled: bool = True

    @property
    def discovered_count(self) -> int:
        """The number of `entries`."""
        return len(self.entries)

    @property
    def skipped_count(self) -> int:
        """The number of `skipped`."""
        return len(self.skipped)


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
