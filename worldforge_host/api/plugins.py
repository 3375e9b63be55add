"""Every installed provider, suite, preset, executor and hooks module, with its state."""

from worldforge_host.api.suites import build_suite
from worldforge_host.benchmark.presets import build_preset
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.discovery.entries import Entry, PluginError
from worldforge_host.providers.status import PluginStatus, probing, provider_status


def plugin_statuses(catalog: Catalog) -> list[PluginStatus]:
    """Load each plugin to see whether it works."""
    probes = {
        "provider": provider_status,
        "suite": _suite_status,
        "preset": _preset_status,
        "executor": _executor_status,
        "hooks": _hooks_status,
    }
    return [
        probe(entry)
        for kind, probe in probes.items()
        for entry in sorted(catalog.entries(kind), key=lambda entry: entry.name)
    ]


def _suite_status(entry: Entry) -> PluginStatus:
    with probing("suite", entry) as status:
        scenarios = build_suite(entry, {}).scenarios
        status.capabilities = sorted({need for s in scenarios for need in s.required_capabilities})
    return status


def _preset_status(entry: Entry) -> PluginStatus:
    with probing("preset", entry) as status:
        status.capabilities = list(build_preset(entry).operations)
    return status


def _executor_status(entry: Entry) -> PluginStatus:
    with probing("executor", entry) as status:
        entry.load()
    return status


def _hooks_status(entry: Entry) -> PluginStatus:
    with probing("hooks", entry) as status:
        if entry.problem:
            raise PluginError(entry.problem)
    return status
