"""Names what has changed between an earlier run and the one that is about to repeat its work."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.core.content import digest_content
from worldforge_host.core.version import __version__
from worldforge_host.log.git import git_state
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.identity import (
    changes_between,
    file_changes,
    provider_identity,
    suite_identity,
    version_changes,
    versions,
)
from worldforge_host.log.journal import describe_host
from worldforge_host.log.local import LocalPart
from worldforge_host.log.origins import FileDigest, Origin, ProviderRecord, SuiteRecord
from worldforge_host.log.runs import header_type_of, info_of
from worldforge_host.plugins.catalog import package_versions
from worldforge_host.portable.libraries import imported_versions
from worldforge_host.providers.behaviour import Behaviour, Sample, sample_of


class Change(NamedTuple):
    what: str
    how: str

    def __str__(self) -> str:
        return f"{self.what} has changed: {self.how}"


def changes_since(
    run: StoredRun, planned: RunHeader, source: StoredRun | None = None
) -> Iterator[Change]:
    """Compare the suite and the providers of a header, as the log would store it, with a run's.

    For a rescored run, `source` is the run that called the providers.
    """
    old, local = info_of(run, header_type_of(run)).header, LocalPart.of(run)
    if source and source is not run:
        local = local._replace(paths=LocalPart.of(source).paths | local.paths)
    providers = {provider.name: provider for provider in old.built_providers}
    pairs: list[tuple[Origin, Origin]] = list(zip(old.suites, planned.suites, strict=False))
    pairs += [
        (providers[now.name], now) for now in planned.built_providers if now.name in providers
    ]
    # Whichever plugin first imports a shared module gets its digest, so look in all of them.
    known = {name for origin in old.origins for name in origin.digests}
    written = {name for origin in local.origins for name in origin.get("written", ())}
    for then, now in pairs:
        what = f"the provider {now.name!r}" if isinstance(now, ProviderRecord) else "the suite"
        # Other options name other files, which would say nothing more.
        found = list(_changed_files(then, now, local)) if then.options == now.options else []
        if local.directory and then.options == now.options:
            found += _new_files(now, {*known, *(f"file {name}" for name in written)})
        was, has = _identity(then), _identity(now)
        if found and was["source_digest"] and not then.distribution:
            has["source_digest"] = was["source_digest"]  # Its module is named already.
        found += [*changes_between(was, has), *version_changes(then, _versions_now(then, now))]
        yield from (Change(what, how) for how in found)


def changes_around(run: StoredRun) -> Iterator[Change]:
    """Name the changes that stop no resume, but that may explain another result."""
    old = info_of(run, header_type_of(run)).header
    imported = versions(imported_versions())
    of_plugins = versions(name for origin in old.origins for name in origin.imports)
    was: dict[str, str | None] = {"version": old.worldforge_version}
    has = {"version": __version__}
    for name, version in versions(old.packages).items():
        if name in imported and name not in of_plugins:
            was[f"package {name}"], has[f"package {name}"] = version, imported[name]
    yield from (Change("the host", how) for how in changes_between(was, has))
    yield from (
        Change("the machine", how) for how in changes_between(old.host or {}, describe_host())
    )
    if old.git and (now := git_state()[0]) and now["commit"] != old.git["commit"]:
        yield Change("the git commit", f"it was {old.git['commit']}, and is {now['commit']}")
    for cited in old.cited_files():
        is_plain = cited.kind != "dataset-manifest"  # A manifest's digest is that of its content.
        if is_plain and _digest_of(cited.path or "") not in (None, f"sha256:{cited.sha256}"):
            yield Change(str(cited.path), "the log's copy of it is used")


def behaviours(
    run: StoredRun, planned: RunHeader, check: Callable[[Sample], Behaviour]
) -> dict[str, Behaviour]:
    """Have each provider that the run has called answer a few of its requests again."""
    recorded = info_of(run, header_type_of(run)).header.built_providers
    return {
        now.name: check(sample_of(run, then, now))
        for then, now in zip(recorded, planned.built_providers, strict=True)
        if run.select("1", "kind = 'provider.call' AND provider = ?", then.name).fetchone()
    }


def _identity(origin: Origin) -> dict[str, object]:
    if isinstance(origin, SuiteRecord):
        return suite_identity(origin)
    assert isinstance(origin, ProviderRecord)
    return provider_identity(origin)


def _changed_files(then: Origin, now: Origin, local: LocalPart) -> Iterator[str]:
    """Describe each input that has changed. Files that are not open yet are read from disk."""
    digests = now.digests
    old = then.digests
    for kind, file in _listed(then):
        name = f"{kind} {file['path']}"
        if name not in digests or file["path"].startswith("<"):
            found = [*filter(None, map(_digest_of, _places_of(file["path"], local)))]
            # Several paths may share a name, and earlier releases named modules otherwise.
            if file["digest"] in (*found, *digests.values()):
                old = {key: old[key] for key in old if old[key] != file["digest"]}
            elif found:
                digests[name] = found[0]
    return file_changes(old, digests)


def _new_files(now: Origin, known: set[str]) -> Iterator[str]:
    """Describe each newly read file. Files that options name are skipped: they may be outputs."""
    for kind, file in _listed(now):
        names = {f"file {file['path']}", f"module {file['path']}"}
        if "option" not in file and not names & known:
            yield f"its {kind} {file['path']} is new"


def _listed(origin: Origin) -> list[tuple[str, FileDigest]]:
    return [("file", one) for one in origin.files] + [("module", one) for one in origin.modules]


def _places_of(name: str, local: LocalPart) -> list[str]:
    if paths := [path for path, recorded in local.paths.items() if recorded == name]:
        return paths
    return [name, *(os.path.join(root, name) for root in sys.path if name.endswith(".py"))]


def _digest_of(path: str) -> str | None:
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            return digest_content(Path(path)).digest
    return None


def _versions_now(then: Origin, now: Origin) -> dict[str, str]:
    imported = versions(now.imports)
    later = () if now.local.get("python") else versions(then.imports).keys() - imported.keys()
    return package_versions(later) | imported
