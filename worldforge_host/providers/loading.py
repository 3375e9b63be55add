"""From a plugin's entry to a live provider."""

import inspect
from collections.abc import Mapping

from worldforge_host.discovery.entries import Entry, PluginError, plugin_code
from worldforge_host.discovery.factories import Factory, refuse_unknown_options
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.providers.instances import Provider, adopt, require_configured
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.operations import METHOD_OF


def build_provider(entry: Entry, options: Mapping[str, str]) -> Provider:
    """Import and build a provider, configured or not. Raise `PluginError` if that fails."""
    target = entry.load()
    is_provider = any(hasattr(target, method) for method in METHOD_OF.values())
    if inspect.isclass(target) or (callable(target) and not is_provider):
        factory = Factory(entry.name, target, options)
    else:
        refuse_unknown_options(entry.name, options, [])
        factory = Factory(entry.name, lambda: target, {})

    def build() -> Provider:
        notes = NoteCollector()
        made = factory(notes)
        with plugin_code():
            try:
                provider = adopt(made, notes)
            except WorldForgeError as error:
                raise PluginError(str(error)) from error
        provider.entry, provider.options, provider.rebuild = entry, factory.options, build
        return provider

    return build()


def check_configured(provider: Provider) -> None:
    with plugin_code():
        for target in provider.targets:
            require_configured(target)
