"""Decides from their headers whether two runs used the same suite or provider."""

import reprlib
from collections.abc import Mapping
from typing import Any

from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import to_stored
from worldforge_host.log.origins import Origin, ProviderRecord, SuiteRecord

_PLACEMENT_KEYS = ("device", "threads")


def file_change(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """Describe the first of the `old` digests that has changed, or return `None`.

    An entry that only `new` has is not a change: the plugin may have written the file, or an
    earlier release did not record it. Adding a file to a folder changes the folder's digest.
    """
    name = next((name for name in old if old[name] != new.get(name)), None)
    if name is None:
        return None
    if name not in new:
        # If an edit dropped an import, report the edited module rather than the missing one.
        edited = (other for other in old if other.startswith("module ") and other in new)
        rest = {other: old[other] for other in edited if name.startswith("module ")}
        return file_change(rest, new) or f"its {name} is missing"
    start = name.partition("*")[0] if "*" in name else f"{name}/"
    added = (other for other in new if other.startswith(start) and other not in old)
    return (
        f"its {extra} is new" if (extra := next(added, None)) else f"its {name} has other content"
    )


def suite_identity(suite: SuiteRecord) -> JSONDict:
    """Return what must be equal for two suites to count as the same one."""
    return {
        "id": suite.id,
        "suite_version": suite.suite_version,
        **_software(suite),
        "digest of scenarios": suite.scenarios_digest,
        "metrics": list(map(to_stored, suite.metrics)),
        **{f"version of {name}": version for name, version in suite.packages.items()},
    }


def provider_identity(provider: ProviderRecord) -> JSONDict:
    """Return what must be equal for two providers to count as the same one."""
    runtime = provider.runtime or {}
    return {
        **_software(provider),
        "model": provider.model,
        "capabilities": provider.capabilities,
        **{name: count for counts in provider.settings.values() for name, count in counts.items()},
        **{f"runtime {key}": runtime[key] for key in runtime if key not in _PLACEMENT_KEYS},
    }


def _software(origin: Origin) -> JSONDict:
    return {
        "distribution": origin.distribution,
        "version": origin.version,
        "source_digest": origin.source_digest,
        "options": origin.options,
    }


def placement_of(provider: ProviderRecord) -> JSONDict:
    """Return a provider's device and thread count, which its timings depend on."""
    return {key: (provider.runtime or {}).get(key) for key in _PLACEMENT_KEYS}


def first_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
    if (key := next(changed, None)) is None:
        return None
    was, now = (reprlib.repr(side.get(key)) for side in (old, new))
    return f"its {key.replace('_', ' ')} went from {was} to {now}"
