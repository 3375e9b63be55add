"""What a run records about where a provider or suite came from, and how it was set up."""

import os
import reprlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

import attrs

from event_store import Redactor
from worldforge_host.core.json_values import JSONDict, plain
from worldforge_host.log.converter import to_stored
from worldforge_host.log.headers import Origin, ProviderRecord, SuiteRecord
from worldforge_host.plugins.entries import Entry

_OF_THE_MACHINE = ("device", "threads")


def describe_origin(entry: Entry, options: Mapping[str, object], redactor: Redactor) -> Origin:
    given = options_as_json(options)
    redactor.learn(given)
    stored = redactor.value(given)
    return Origin(
        plugin=entry.name if entry.distribution else None,
        target=entry.reference,
        distribution=entry.distribution,
        version=entry.version,
        source_digest=entry.source_digest(),
        options=stored,
        redacted_options=[name for name in given if stored.get(name) != given[name]],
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
        **{f"runtime {key}": runtime[key] for key in runtime if key not in _OF_THE_MACHINE},
    }


def _software(origin: Origin) -> JSONDict:
    return {
        "distribution": origin.distribution,
        "version": origin.version,
        "source_digest": origin.source_digest,
        "options": origin.options,
    }


def placement_of(provider: ProviderRecord) -> JSONDict:
    """Return where a provider runs, which its timings depend on."""
    return {key: (provider.runtime or {}).get(key) for key in _OF_THE_MACHINE}


def first_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
    if (key := next(changed, None)) is None:
        return None
    was, now = (reprlib.repr(side.get(key)) for side in (old, new))
    return f"its {key.replace('_', ' ')} went from {was} to {now}"


def options_as_json(options: Mapping[str, object]) -> JSONDict:
    return {name: plain(_as_json(value), f"the option {name}") for name, value in options.items()}


def _as_json(value: Any) -> Any:
    """Undo the conversion of an option from its text."""
    if isinstance(value, Enum):
        return _as_json(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [_as_json(item) for item in items]
    if attrs.has(type(value)):
        return _as_json(attrs.asdict(value))
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    return value if isinstance(value, str | int | float | None) else repr(value)
