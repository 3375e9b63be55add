"""Imports and builds a provider in this process: the host's own, a worker or a child."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.generators import restore_rng_state
from worldforge_host.portable.option_texts import as_json
from worldforge_host.portable.plugin_errors import NotConfiguredError, PluginError, plugin_code
from worldforge_host.portable.process import working_directory
from worldforge_host.providers.adapters import adapt
from worldforge_host.providers.base import BaseProvider, configuration_needed, installation_needed
from worldforge_host.providers.instance import Instance
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.providers.provider import SHAPES, Provider

_directories_of_modules: dict[str, str | None] = {}


def entry_of(selection: Selection, catalog: Catalog) -> Entry:
    if (entry := selection.entry(catalog, "provider")) is None:
        hint = catalog.hint("provider", selection.name)
        raise ProviderUnavailableError(f"unknown provider {selection.name!r}. {hint}")
    return entry


def build_provider(
    entry: Entry, options: Mapping[str, Any], given_as: str | None = None
) -> Provider:
    """Import and build a provider, configured or not. Raise `PluginError` if that fails."""
    target, named_in, directory = _loaded(entry)
    # An installed plugin's function is its factory, whichever flag names it.
    given_as = None if entry.distribution else given_as
    factory = SHAPES.factory_of(entry.name, target, options, given_as)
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
    provider.entry, provider.options, provider.given_as = entry, factory.options, given_as
    provider.option_texts, provider.is_single = factory.texts, made is target
    if not entry.distribution and provider.name != getattr(made, "name", None):
        provider.name = entry.name
    return provider


def check_configured(provider: Provider) -> None:
    with plugin_code():
        if not isinstance(target := provider.target, BaseProvider):
            return
        installation = installation_needed(target)
        if not target.configured():
            needs = filter(None, (configuration_needed(target), installation))
            raise NotConfiguredError("; ".join(needs))
        if installation:
            raise PluginError(installation)


def build_for_parent(order: Mapping[str, Any]) -> tuple[Instance, dict[str, Any]]:
    """In a child, build the provider and describe it as `build_in_child` reads it."""
    entry = entry_of(Selection(order["name"]), Catalog(third_party=order["third_party"]))
    source = entry.typed_source or ""
    path = Path(source).expanduser().resolve()  # Before the provider can change directory.
    provider = build_provider(entry, order["options"], order["given_as"])
    file = (
        str(path) if source.endswith(".py") else getattr(sys.modules.get(source), "__file__", None)
    )
    check_configured(provider)
    digest = entry.source_digest() if entry.distribution else None
    portable = attrs.evolve(entry, target=entry.reference, digest=digest)
    copied = ("name", "spec", "operations", "keywords", "option_texts", "given_as")
    return provider.instance, {
        **{key: getattr(provider, key) for key in (*copied, "raises_own_errors")},
        "entry": attrs.asdict(portable),
        "options": as_json(dict(provider.options)),
        "file": file,
    }


def _loaded(entry: Entry) -> tuple[object, ModuleType | None, str | None]:
    """Load an entry, and return the directory that importing its module changed to, if any.

    A module is imported only once, so the directory is remembered for its other providers.
    """
    before = working_directory()
    target, module = entry.load_with_module()
    source = str(getattr(module, "__name__", ""))
    if (after := working_directory()) != before:
        _directories_of_modules[source] = after
    return target, module, _directories_of_modules.get(source)
