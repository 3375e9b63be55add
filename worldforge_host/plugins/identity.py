"""What a run records about where a provider or suite came from, and how it was set up."""

from collections.abc import Mapping

from event_store import Redactor
from worldforge_host.core.json_values import JSONDict, plain
from worldforge_host.log.origins import Origin
from worldforge_host.plugins.entries import Entry
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.option_texts import as_json


def describe_origin(
    entry: Entry, options: Mapping[str, object], inputs: Inputs, redactor: Redactor
) -> Origin:
    given = options_as_json(options)
    redactor.learn(given)
    stored, found = redactor.value(given), inputs.at_start()
    redacted = [name for name in given if stored.get(name) != given[name]]
    return Origin(
        plugin=entry.name if entry.distribution else None,
        target=entry.reference,
        distribution=entry.distribution,
        version=entry.version,
        source_digest=entry.source_digest(),
        options=stored,
        redacted_options=redacted,
        files=redactor.value(found.settled(found.files)),
        modules=redactor.value(found.settled(found.modules)),
        imports=sorted(found.imports),
        # Pairs, as a key with a telling name would have its value redacted.
        local={
            "target": entry.reference,
            "options": [
                [key, given[key]] for key in redacted if _has_no_secret(key, given[key], redactor)
            ],
            "paths": list(map(list, found.paths.items())),
            "written": found.written,
        },
    )


def _has_no_secret(key: str, value: object, redactor: Redactor) -> bool:
    if isinstance(value, str) and "/" not in value:  # In plain text, a `?` starts no query.
        value = value.replace("?", "? ")
    return bool(redactor.keeping_paths().value({key: value}) == {key: value})


def options_as_json(options: Mapping[str, object]) -> JSONDict:
    return {name: plain(as_json(value), f"the option {name}") for name, value in options.items()}
