"""Presets in each format. `rows` are the values of `to_dict()`."""

from collections.abc import Sequence

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.reports.phrases import value
from worldforge_host.reports.text import csv_table, markdown_table

_COLUMNS = (
    *("name", "category", "providers", "operations"),
    *("iterations", "budget_file", "failure_tolerance"),
)


def preset_list(presets: Sequence[JSONDict], output_format: str) -> str:
    if output_format == "json":
        return indented_json({"presets": presets})
    rows = [
        [
            "+".join(preset[key]) if isinstance(preset[key], list) else preset[key]
            for key in _COLUMNS
        ]
        for preset in presets
    ]
    return _table(_COLUMNS, rows, output_format)


def preset_page(details: JSONDict, output_format: str) -> str:
    if output_format == "json":
        return indented_json(details)
    fields = details["preset"] | {key: item for key, item in details.items() if key != "preset"}
    rows = [
        (
            key,
            ", ".join(item) if isinstance(item, list) and key != "budget_payload" else value(item),
        )
        for key, item in fields.items()
        if item
    ]
    return _table(("field", "value"), rows, output_format)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], output_format: str) -> str:
    if output_format not in ("markdown", "csv"):
        raise WorldForgeError(f"presets are shown as markdown, json or csv, not {output_format}")
    return (csv_table if output_format == "csv" else markdown_table)(header, rows)
