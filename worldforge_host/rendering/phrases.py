"""Values spelt for people. The templates use these as filters."""

import json
import shlex
from collections.abc import Callable, Mapping
from typing import Any


def value(item: object) -> str:
    """Spell a metric or an option: short numbers, bare text, JSON for the rest."""
    if isinstance(item, float):
        return f"{item:.4g}" if abs(item) < 1e4 else f"{item:.0f}"
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, sort_keys=True)


def pairs(items: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value(item)}" for name, item in items.items())


def origin(plugin: Mapping[str, Any]) -> str:
    """Say where a provider or suite came from, and how it was set up."""
    installed = plugin["distribution"] and f"{plugin['distribution']} {plugin['version']}"
    model = plugin["model"] and f"model {plugin['model']}"
    return ", ".join(filter(None, (installed or plugin["target"], model, pairs(plugin["options"]))))


def machine(host: Mapping[str, object]) -> str:
    return f"{host['python']}, {host['platform']}, {host['processor']}, {host['cores']} cores"


FILTERS: dict[str, Callable[..., str]] = {
    "value": value,
    "pairs": pairs,
    "origin": origin,
    "machine": machine,
    "shell": shlex.join,
}
