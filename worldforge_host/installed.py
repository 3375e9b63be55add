"""Every installed provider, suite, preset, executor, command and hooks module, with its state."""

import inspect
from collections.abc import Collection

from worldforge_host.benchmark.preset_loading import build_preset
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.commands import command_app
from worldforge_host.plugins.entries import Entry, PluginStatus, probing
from worldforge_host.portable.plugin_errors import NotConfiguredError, PluginError
from worldforge_host.providers.status import provider_status
from worldforge_host.suites.suite import build_suite


def plugin_statuses(catalog: Catalog, own_commands: Collection[str] = ()) -> list[PluginStatus]:
    """Load each plugin to see whether it works."""
    return [
        _status(kind, entry, own_commands)
        for kind in ("provider", "suite", "preset", "executor", "command", "hooks")
        for entry in sorted(catalog.entries(kind), key=lambda entry: entry.name)
    ]


def _status(kind: str, entry: Entry, own_commands: Collection[str]) -> PluginStatus:
    if kind == "provider":
        return provider_status(entry)
    with probing(kind, entry) as status:
        if kind == "suite":
            status.capabilities = _needs_of_suite(entry)
        elif kind == "preset":
            status.capabilities = list(build_preset(entry).operations)
        elif kind == "command":
            command_app(entry, own_commands)
        else:
            entry.load()
    return status


def _needs_of_suite(entry: Entry) -> list[str]:
    try:
        scenarios = build_suite(entry, {}).scenarios
    except PluginError as error:
        # Of two sources neither can be a required option, yet the suite needs one.
        if isinstance(error.__cause__, WorldForgeError) and _takes_either_source(entry):
            raise NotConfiguredError("needs --env or --dataset") from error
        raise
    return sorted({need for scenario in scenarios for need in scenario.required_capabilities})


def _takes_either_source(entry: Entry) -> bool:
    make = entry.load()
    return callable(make) and inspect.signature(make).parameters.keys() >= {"env", "dataset"}
