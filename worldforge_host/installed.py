"""Every installed provider, suite, preset, executor, command and hooks module, with its state."""

import inspect
from collections.abc import Callable, Collection
from functools import partial

from worldforge_host.benchmark.preset_plans import build_preset
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.commands import command_app
from worldforge_host.plugins.entries import Entry, PluginStatus, probing
from worldforge_host.portable.plugin_errors import NotConfiguredError, PluginError
from worldforge_host.providers.registry import provider_status
from worldforge_host.suites.suite import build_suite


def plugin_statuses(catalog: Catalog, own_commands: Collection[str] = ()) -> list[PluginStatus]:
    """Load each plugin to see whether it works."""
    probes: dict[str, Callable[[Entry], PluginStatus]] = {
        "provider": provider_status,
        "suite": _suite_status,
        "preset": _preset_status,
        "executor": _executor_status,
        "command": partial(_command_status, own_commands),
        "hooks": _hooks_status,
    }
    return [
        probe(entry)
        for kind, probe in probes.items()
        for entry in sorted(catalog.entries(kind), key=lambda entry: entry.name)
    ]


def _suite_status(entry: Entry) -> PluginStatus:
    with probing("suite", entry) as status:
        try:
            scenarios = build_suite(entry, {}).scenarios
        except PluginError as error:
            # Of two sources neither can be a required option, yet the suite needs one.
            if isinstance(error.__cause__, WorldForgeError) and _takes_either_source(entry):
                raise NotConfiguredError("needs --env or --dataset") from error
            raise
        status.capabilities = sorted({need for s in scenarios for need in s.required_capabilities})
    return status


def _takes_either_source(entry: Entry) -> bool:
    make = entry.load()
    return callable(make) and inspect.signature(make).parameters.keys() >= {"env", "dataset"}


def _preset_status(entry: Entry) -> PluginStatus:
    with probing("preset", entry) as status:
        status.capabilities = list(build_preset(entry).operations)
    return status


def _executor_status(entry: Entry) -> PluginStatus:
    with probing("executor", entry) as status:
        entry.load()
    return status


def _command_status(own_commands: Collection[str], entry: Entry) -> PluginStatus:
    with probing("command", entry) as status:
        command_app(entry, own_commands)
    return status


def _hooks_status(entry: Entry) -> PluginStatus:
    with probing("hooks", entry) as status:
        if entry.problem:
            raise PluginError(entry.problem)
    return status
