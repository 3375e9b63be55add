"""Decides from their headers whether two runs used the same suite or provider."""

import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import to_stored
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import Origin, ProviderRecord, SuiteRecord, named_digests

_PLACEMENT_KEYS = ("device", "threads")


def file_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """Describe each of the `old` digests that has changed. A folder's files speak for it."""
    changed = [name for name in old if old[name] != new.get(name)]
    for name in sorted(changed, key=lambda name: name not in new):
        start = name.partition("*")[0] if "*" in name else f"{name}/"
        if added := [other for other in new if other.startswith(start) and other not in old]:
            yield f"its {added[0]} is new"
        elif not any(other != name and other.startswith(start) for other in changed):
            yield f"its {name} {'has other content' if name in new else 'is missing'}"


def versions(packages: Iterable[str]) -> dict[str, str]:
    return dict(package.partition(" ")[::2] for package in packages)


def version_changes(old: Origin, now: Mapping[str, str]) -> Iterator[str]:
    for name, version in versions(old.imports).items():
        if now.get(name, version) != version:
            yield f"its package {name} went from {version} to {now[name]}"


def suite_change(
    old: EvaluationHeader, new: EvaluationHeader, varied: Collection[str]
) -> str | None:
    """Describe how the suites of two runs used other files, modules, versions or world models."""
    if change := _simulator_change(old.simulator, new.simulator, varied):
        return change
    before, now = named_digests(old.suite.files), named_digests(new.suite.files)
    has_same_options, later = old.suite.options == new.suite.options, new.suite.digests
    found = [
        f"{name} is {digest} in one run, and {later[name]} in the other"
        for name, digest in old.suite.digests.items()
        if later.get(name, digest) != digest and (has_same_options or "<" not in name)
    ]
    # A policy that gets further may make an environment read more, but nothing else instead.
    gone, added = (
        [name for name in ours if ours[name] not in theirs.values()]
        for ours, theirs in ((before, now), (now, before))
    )
    if gone and added and has_same_options and (old.seed, old.seeds) == (new.seed, new.seeds):
        found.append(f"{gone[0]} was read in one run, and its {added[0]} in the other")
    if found and "files" not in varied:
        return f"the suite's {found[0]} (to allow that, give --vary files)"
    change = next(version_changes(old.suite, versions(new.suite.imports)), None)
    if change and "packages" not in varied:
        return f"the suite's {change.removeprefix('its ')} (to allow that, give --vary packages)"
    return None


def _simulator_change(
    old: ProviderRecord | None, new: ProviderRecord | None, varied: Collection[str]
) -> str | None:
    if not (old and new):
        is_mixed = old or new
        return "one is imagined and the other real (use `wf agreement`)" if is_mixed else None
    change = first_change(
        *({"name": one.name, **provider_identity(one)} for one in (old, new))
    ) or next(file_changes(old.digests, new.digests), None)
    if change and "model" not in varied:
        return f"their world models differ: {change} (to allow that, give --vary model)"
    return None


def may_pool(old: EvaluationHeader, new: EvaluationHeader, name: str) -> bool:
    """Tell whether two runs are known to have run one model under a provider's name."""
    before, now = ({one.name: one for one in run.providers}.get(name) for run in (old, new))
    # Nothing identifies a live object, which may have been trained in between.
    if not (before and now and (now.distribution or now.source_digest or new.imported)):
        return False
    # Whichever plugin first imports a shared module gets its digest, so look in all of them.
    ours, theirs = (
        {key: digest for origin in run.origins for key, digest in origin.digests.items()}
        for run in (old, new)
    )
    return (
        (provider_identity(before), before.digests) == (provider_identity(now), now.digests)
        and all(theirs.get(key, digest) == digest for key, digest in ours.items())
        and not any(version_changes(before, versions(now.imports)))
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


def changes_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            was, now = (reprlib.repr(side.get(key)) for side in (old, new))
            yield f"its {key.replace('_', ' ')} went from {was} to {now}"


def first_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    return next(changes_between(old, new), None)
