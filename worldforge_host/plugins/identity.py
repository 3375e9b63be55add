"""What a run records about where a provider or suite came from, and how it was set up."""

import os
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import attrs

from event_store import Redactor
from worldforge_host.core.json_values import JSONDict, plain
from worldforge_host.log.origins import FileDigest, Origin
from worldforge_host.plugins.entries import Entry


class Options(dict[str, Any]):
    """A plugin's converted options. `files` has the digests of the files that they name.

    The digests date from the first use. For the user's own code, `defaults` holds the values of the
    options that were not given.
    """

    defaults: Mapping[str, Any] = {}
    files: list[FileDigest] | None = None


def describe_origin(
    entry: Entry, options: Mapping[str, object], redactor: Redactor, found: Sequence[Path] = ()
) -> Origin:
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
        files=redactor.value(_files_of(options) + _digests_of(found)),
        modules=redactor.value(_modules_of(entry)),
    )


def _files_of(options: Mapping[str, object]) -> list[FileDigest]:
    """Return the files that options name, and the code behind each reference among them."""
    if not isinstance(options, Options) or options.files is None:
        return []
    from worldforge_host.plugins.named_files import code_named_by

    return options.files + code_named_by({**options, **options.defaults})


def _digests_of(found: Sequence[Path]) -> list[FileDigest]:
    if not found:
        return []
    from worldforge_host.plugins.named_files import files_named_by

    return files_named_by({"input_files": found})


def _modules_of(entry: Entry) -> list[FileDigest]:
    if not entry.typed_source:
        return []
    from worldforge_host.plugins.local_sources import sources_of

    return sources_of(entry.typed_source, entry.typed_source.endswith(".py"))


def options_as_json(options: Mapping[str, object]) -> JSONDict:
    return {name: plain(_as_json(value), f"the option {name}") for name, value in options.items()}


def _as_json(value: Any) -> Any:
    """Convert an option's value back to JSON."""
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
