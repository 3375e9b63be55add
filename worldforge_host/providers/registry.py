"""A session's providers by name. A plugin's provider is imported and built on first use."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import attrs

from event_store import Redactor
from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.identity import describe_origin
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.generators import (
    BUILDING_SEED,
    import_seed_scope,
    seed_generators,
    seeded_for_building,
)
from worldforge_host.portable.loading import (
    folders_clash,
    remember_imports,
    searching,
    unload_since,
)
from worldforge_host.portable.plugin_errors import PluginError
from worldforge_host.portable.process import working_directory
from worldforge_host.portable.time_limits import TimeLimits
from worldforge_host.providers.adapters import adapt, combine
from worldforge_host.providers.building import build_provider, check_configured, entry_of
from worldforge_host.providers.instance import Instance, LoadTimeoutError
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import ACT_BATCH, ROLLOUT
from worldforge_host.providers.provider import Provider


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
                if provider.instance.is_retired
            }

    def select(self, selections: Sequence[Selection], beside: str = "") -> list[str]:
        """Build a run's providers, and return the names that they run under.

        A bare name of a provider that this registry already holds means that provider. `beside`
        is a reference that this process is about to load too.
        """
        references = [one.name for one in selections if self._is_movable(one)]
        imports, providers = remember_imports(), None
        if not (references and folders_clash([*references, beside])):
            try:
                providers = self._built(selections, are_apart=False)
            except ProviderUnavailableError:
                if not (references and folders_clash()):
                    raise
        # Their code may have put further folders on the path.
        if providers is None or (references and folders_clash()):
            for provider in providers or ():
                if provider not in self._providers.values():
                    provider.instance.close()
            unload_since(imports)
            providers = self._built(selections, are_apart=True)
        names = [provider.name for provider in providers]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise WorldForgeError(
                f"the provider {repeated[0]!r} is given more than once. Write each as ALIAS=NAME"
            )
        self._providers.update(zip(names, providers, strict=True))
        return names

    def close(self) -> None:
        """End the processes that providers run in."""
        for provider in self._providers.values():
            provider.instance.close()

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
        origin.local["python"], operations = provider.python, provider.operations
        return ProviderRecord(
            **attrs.asdict(origin, recurse=False),
            name=provider.name,
            capabilities=provider.capabilities,
            operations=None if operations == provider.capabilities else operations,
            keywords=provider.keywords,
            settings=provider.recorded_settings(),
            given_as=provider.given_as,
            queues_actions=provider.queues_actions,
            has_memory=provider.has_memory and ACT_BATCH.name in operations,
            model=provider.spec.default_model,
            profile=provider.spec_as_json(),
            runtime=runtime,
        )

    def ready_for_episodes(self, names: Sequence[str]) -> list[ProviderRecord]:
        """Build, check and describe the providers of an evaluation."""
        providers = []
        for name in names:
            with seeded_for_building():
                providers.append(self.get(name))
        for provider in providers:
            provider.check_reset()
        return list(map(self.describe, providers))

    def _built(self, selections: Sequence[Selection], *, are_apart: bool) -> list[Provider]:
        providers = {}
        # A benchmark continues from the random state that a constructor leaves.
        with import_seed_scope():
            for place, selection in sorted(enumerate(selections), key=_world_models_first):
                seed_generators(BUILDING_SEED)
                is_bare = selection == Selection(selection.name, given_as=selection.given_as)
                known = self._providers.get(selection.name) if is_bare else None
                providers[place] = known or self._load(selection, is_apart=are_apart)
        return [providers[place] for place in sorted(providers)]

    def _is_movable(self, selection: Selection) -> bool:
        """Tell whether a selection is the user's code, and would be in this process by default."""
        is_in_process = not (selection.python or any(self._limits))
        return is_in_process and ":" in selection.name and selection.is_portable

    def _load(self, selection: Selection, *, is_apart: bool = False) -> Provider:
        self._redactor.learn(selection.options)
        # Another Python has its own plugins.
        entry = None if selection.python else entry_of(selection, self._catalog)
        inputs = Inputs(f"{working_directory()} {selection.name}" if entry else None)
        inputs.own_package = entry.editable_package if entry else None
        is_limited = any(self._limits) and selection.is_portable
        if entry is None or is_limited or (is_apart and self._is_movable(selection)):
            from worldforge_host.providers.child_instance import build_in_child

            third_party = self._catalog.third_party
            build = partial(
                build_in_child, selection, inputs, self._limits, third_party=third_party
            )
        else:
            build = partial(self._build_here, entry, selection, inputs)
        with unavailable(selection.name, entry.distribution if entry else None):
            provider = build()
        inputs.add_named(provider.option_texts)
        inputs.update()
        if not provider.is_single:  # A hung function keeps changing its module's state.
            provider.rebuild = partial(_rebuilt, build, inputs)
        # An object named by reference keeps the name that it gives itself.
        plugin = provider.entry.name if provider.entry.distribution else None
        provider.name = selection.alias or plugin or provider.name
        provider.python = selection.python
        return provider

    def _build_here(self, entry: Entry, selection: Selection, inputs: Inputs) -> Provider:
        def build() -> Provider:
            provider = build_provider(entry, selection.options, selection.given_as)
            check_configured(provider)
            return provider

        instance = Instance(None, NoteCollector(), inputs)
        instance.limits = self._limits
        with (
            inputs.reads.building(),
            searching(entry.reference) if entry.typed_source else nullcontext(),
        ):
            try:
                provider = instance.load(build, "building it")
            except LoadTimeoutError as error:
                raise PluginError(str(error)) from error
        instance.target, instance.notes = provider.target, provider.instance.notes
        provider.instance = instance
        return provider

    def _limited(self, provider: Provider) -> Provider:
        provider.instance.limits = self._limits
        return provider


def _rebuilt(build: Callable[[], Provider], inputs: Inputs) -> Provider:
    if change := inputs.change_on_disk():
        raise PluginError(change)
    with seeded_for_building():
        return build()


@contextmanager
def unavailable(name: str, distribution: str | None = None) -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise ProviderUnavailableError(error.naming("provider", name, distribution)) from error


def _world_models_first(placed: tuple[int, Selection]) -> bool:
    """Sort world models first, so that a shared module is recorded as the simulator's input."""
    return placed[1].given_as != ROLLOUT.name
