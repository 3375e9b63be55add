"""Rebuilds the setup that an earlier run recorded, and checks that it has not changed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from typing import Any, TypeVar

import attrs

from event_store import HOST_PATH, LogReader, StoredRun, claimed
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import JUDGING, RunHeader
from worldforge_host.log.identity import file_change, first_change, provider_identity
from worldforge_host.log.origins import Origin
from worldforge_host.log.runs import (
    Location,
    attempts_of,
    checked_run,
    find_run,
    header_of,
    info_of,
    locate_run,
)
from worldforge_host.plugins.selection import Selection, assign_options

T = TypeVar("T", bound=Origin)


def reference_of(origin: Origin, name: str, flag: str, given: str | None) -> str:
    """Return the reference for loading a provider or suite: `given`, or else the recorded one."""
    if reference := given or origin.plugin:
        return reference
    if origin.source_digest and origin.target and HOST_PATH not in origin.target:
        return origin.target
    raise WorldForgeError(
        f"the log cannot say where {name!r} came from, as that was Python code or a path of the "
        f"machine's. Name it with {flag}"
    )


def provider_selections(header: RunHeader, given: Sequence[str]) -> list[Selection]:
    """Return a run's providers under their recorded names. `given` overrides their references."""
    recorded = header.providers
    if given and len(given) != len(recorded):
        raise WorldForgeError(f"name all {len(recorded)} providers of the run in order, or none")
    references = [text.rpartition("=")[2] for text in given]
    return [
        Selection(
            reference_of(provider, provider.name, "--provider", reference),
            provider.name,
            given_as=provider.given_as,
        )
        for provider, reference in zip_longest(recorded, references)
    ]


def with_options(
    selections: Sequence[Selection], recorded: Sequence[Origin | None], options: Sequence[str]
) -> list[Selection]:
    """Give each selection the options that were recorded for it, and then those given now."""
    completed = []
    for selection, origin in zip(assign_options(selections, options), recorded, strict=True):
        kept = origin.options if origin else {}
        for key in origin.redacted_options if origin else ():
            if key not in selection.options:
                raise WorldForgeError(
                    f"the log holds no secrets or host paths, so give this again: "
                    f"--option {selection.alias or selection.addresses[0]}.{key}=VALUE"
                )
        texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in kept.items()}
        completed.append(attrs.evolve(selection, options=texts | dict(selection.options)))
    return completed


@contextmanager
def resumable(name: Location, workspace: Location | None) -> Iterator[StoredRun]:
    """Yield an incomplete run, holding its lock so that no other process can resume it."""
    place, name = locate_run(name, workspace)
    with LogReader(place.log) as log:
        run_id = find_run(log, name, skip_kinds=JUDGING)
    with claimed(place.log, run_id), LogReader(place.log) as log:
        run = checked_run(log, run_id)
        if info_of(run, RunHeader).is_complete:
            raise WorldForgeError(f"run {run_id} is complete, so there is nothing to resume")
        for later in map(log.run, log.runs_with("$.parent.run_id", run_id)):
            if header_of(later, RunHeader).resumes:
                raise WorldForgeError(f"run {run_id} was resumed already, as run {later.run_id}")
        with ExitStack() as locks:
            # A resume that was killed left the lock files of all its attempts behind.
            for earlier in attempts_of(run)[:-1]:
                locks.enter_context(claimed(place.log, earlier.run_id))
            log.release()
            yield run


def require_same_providers(old: RunHeader, new: RunHeader) -> None:
    for before, now in zip(old.providers, new.providers, strict=True):
        require_same_files(f"the provider {before.name!r}", before, now)
        require_same(f"the provider {before.name!r}", *map(provider_identity, (before, now)))


def require_same_files(what: str, old: Origin, new: Origin) -> None:
    # If the options differ, report that change instead.
    if old.options == new.options and (change := file_change(old.digests, new.digests)):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {change}")


def with_original_digests(old: Origin, new: T) -> T:
    """Return `new` with the first attempt's digests. Only those hold for all attempts."""
    return attrs.evolve(new, files=old.files, modules=old.modules)


def require_same(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if change := first_change(old, new):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {change}")
