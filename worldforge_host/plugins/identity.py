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
from worldforge_host.log.origins import FileDigest, Origin, ProviderRecord, SuiteRecord
from worldforge_host.plugins.entries import Entry

_OF_THE_MACHINE = ("device", "threads")


class Options(dict[str, Any]):
    """Converted options. `files` are the digests of what they named when they were first used.

    `defaults` holds the values of the options that were not given, for the user's own code.
    """

    defaults: Mapping[str, Any] = {}
    files: list[FileDigest] | None = None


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
        files=redactor.value(_files_of(options)),
        modules=redactor.value(_modules_of(entry)),
    )


def _files_of(options: Mapping[str, object]) -> list[FileDigest]:
    """Return the files that options name, and the code behind each reference among them."""
    if not isinstance(options, Options) or options.files is None:
        return []
    from worldforge_host.plugins.named_files import code_named_by

    return options.files + code_named_by({**options, **options.defaults})


def _modules_of(entry: Entry) -> list[FileDigest]:
    if not entry.typed_source:
        return []
    from worldforge_host.plugins.local_sources import sources_of

    return sources_of(entry.typed_source, entry.typed_source.endswith(".py"))


def file_change(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """Name the first of the `old` digests that no longer holds.

    What only `new` has is no change: the plugin may have written it, or an earlier release of the
    host did not record it. A file that is added to a folder changes the folder's digest.
    """
    name = next((name for name in old if old[name] != new.get(name)), None)
    if name is None:
        return None
    if name not in new:
        # An edit that drops an import is the cause, and the module that is gone only its effect.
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
