"""The catalog of installed plugins, read without importing any provider or suite."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import importlib_metadata
import pluggy

from worldforge_host.core import checks
from worldforge_host.core.distributions import distributions
from worldforge_host.core.errors import describe
from worldforge_host.plugins import hookspecs
from worldforge_host.plugins.entries import Entry, entry_for_reference
from worldforge_host.portable.plugin_errors import PluginError, plugin_code

HOST_DISTRIBUTION = "worldforge-host"
DISABLE_VARIABLE = "WORLDFORGE_DISABLE_ENTRY_POINTS"
SB3_ADVICE = (
    "A Stable-Baselines3 model needs the plugin worldforge-provider-sb3. Install it from a clone "
    "of the host, with `pip install ./plugins/provider-sb3`."
)

_HOOKS_GROUP = "worldforge"
_KIND_OF_GROUP = {
    "worldforge.providers": "provider",
    "worldforge.suites": "suite",
    _HOOKS_GROUP: "hooks",
}
_KIND_OF_HOOK = {
    "register_providers": "provider",
    "register_suites": "suite",
    "register_presets": "preset",
    "register_executors": "executor",
    "register_commands": "command",
}


class Observer(NamedTuple):
    plugin: str
    notify: Callable[[Any], object]


class Catalog:
    """Plugin entries by kind: `provider`, `suite`, `preset`, `executor`, `command` and `hooks`.

    If two entries share a name, the first wins: the host's own, then entry points ordered by
    distribution name, then hooks. The loser is kept, with the clash as its `problem`.
    """

    def __init__(self, *, third_party: bool | None = None) -> None:
        if third_party is None:
            third_party = not os.environ.get(DISABLE_VARIABLE, "").strip()
        self.third_party = third_party

    def entries(self, kind: str) -> list[Entry]:
        return self._registry.entries.get(kind, [])

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries(kind)})

    def find(self, kind: str, name: str) -> Entry | None:
        """Look up a registered name, or make an entry of `module:attr` or `file.py:attr`."""
        registered = next((entry for entry in self.entries(kind) if entry.name == name), None)
        return registered or (entry_for_reference(name) if ":" in name else None)

    def hint(self, kind: str, name: str = "") -> str:
        """Return advice to append to the error about an unknown name."""
        if name.endswith(".py"):
            return f"Name the function, class or object in that file too, as in {name}:NAME."
        if kind == "provider" and name.endswith(".zip"):
            return SB3_ADVICE if os.path.isfile(name) else "There is no such file."  # noqa: PTH113
        hint = f"Installed: {', '.join(self.names(kind)) or 'none'}."
        if kind in ("provider", "suite"):
            hint += (
                f" Other {kind}s are packages of their own. Ours install from a clone of the host,"
                f" with `pip install ./plugins/{kind}-NAME`."
            )
        for entry in self.entries("hooks"):
            if entry.problem:
                hint += f" The plugin {entry.distribution} did not load: {entry.problem}"
        return hint

    def claim(self, model: object) -> tuple[str, object] | None:
        """Return the provider that a plugin has for a file or an object, and its `checkpoint`."""
        claims = (claim(model=model) for claim in self._registry.claims)
        return next(filter(None, claims), None)

    @property
    def observers(self) -> list[Observer]:
        return self._registry.observers

    @cached_property
    def _registry(self) -> "_Registry":
        registry = _Registry()
        for kind, entry in sorted(_entry_points(), key=_precedence):
            if self.third_party or entry.distribution == HOST_DISTRIBUTION:
                registry.add(kind, entry)
        return registry


class _Registry:
    def __init__(self) -> None:
        self.entries: dict[str, list[Entry]] = {}
        self.observers: list[Observer] = []
        self.claims: list[Callable[..., tuple[str, object] | None]] = []

    def add(self, kind: str, entry: Entry) -> None:
        entries = self.entries.setdefault(kind, [])
        if kind == "hooks":
            entry = self._register_hooks(entry)
        elif first := next((other for other in entries if other.name == entry.name), None):
            entry = attrs.evolve(entry, problem=f"the name is taken by {first.distribution}")
        entries.append(entry)

    def _register_hooks(self, entry: Entry) -> Entry:
        """Register all that a hooks module offers, or else return its entry with the problem."""
        try:
            with plugin_code():
                # Each plugin gets its own manager, so that its failure cannot affect other plugins.
                manager = pluggy.PluginManager(_HOOKS_GROUP)
                manager.add_hookspecs(hookspecs)
                manager.register(entry.load(), name=entry.name)
                manager.check_pending()
                offers = [offer for hook in _KIND_OF_HOOK for offer in _offers(manager, hook)]
        except PluginError as error:
            return attrs.evolve(entry, problem=str(error))
        for kind, name, target in offers:
            self.add(kind, attrs.evolve(entry, name=name, target=target))
        self.claims.append(manager.hook.claim_model)
        observe = manager.hook.event_committed
        if observe.get_hookimpls():
            self.observers.append(Observer(entry.name, lambda event: observe(event=event)))
        return entry


def _precedence(found: tuple[str, Entry]) -> tuple[bool, bool, str]:
    kind, entry = found
    return entry.distribution != HOST_DISTRIBUTION, kind == "hooks", entry.distribution or ""


def _offers(manager: pluggy.PluginManager, hook: str) -> list[tuple[str, str, object]]:
    offers = []

    def register(name: str, target: object) -> None:
        offers.append((_KIND_OF_HOOK[hook], checks.text(name, "a registered name"), target))

    getattr(manager.hook, hook)(register=register)
    return offers


def _entry_points() -> Iterator[tuple[str, Entry]]:
    seen: set[str] = set()
    for distribution in distributions():
        try:
            points = [point for point in distribution.entry_points if point.group in _KIND_OF_GROUP]
            is_editable, problem = bool(points) and _is_editable(distribution), None
        except Exception as error:
            points, problem = [], f"its entry points cannot be read: {describe(error)}"
        if not (points or problem):
            continue
        name, version = _header(distribution, "Name") or "unknown", _header(distribution, "Version")
        # A distribution can be on the path twice. Python imports from the first.
        if name in seen:
            continue
        seen.add(name)
        if problem:
            yield "hooks", Entry(name, name, name, version, problem)
        for point in points:
            target = f"{point.module}:{point.attr}" if point.attr else point.module
            entry = Entry(point.name, target, name, version, is_editable=is_editable)
            yield _KIND_OF_GROUP[point.group], entry


def _header(distribution: "importlib_metadata.IDistribution", key: str) -> str | None:
    # `distribution.metadata` would import the email package, and parse the whole README.
    text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    found = re.search(rf"(?im)^{key}:[ \t]*(\S+)", text)
    return found[1] if found else None


def _is_editable(distribution: "importlib_metadata.IDistribution") -> bool:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable"))


def package_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the versions of those distributions that are installed."""
    versions = {}
    for name in names:
        with suppress(importlib_metadata.PackageNotFoundError):
            versions[name] = importlib_metadata.version(name)
    return versions
