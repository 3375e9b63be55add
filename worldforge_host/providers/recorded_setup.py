"""Rebuilds the setup that an earlier run recorded, and checks that it has not changed."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from typing import Any, TypeVar

import attrs

from event_store import HOST_PATH, LogReader, StoredRun, claimed
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import JUDGING, RunHeader
from worldforge_host.log.identity import first_change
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
from worldforge_host.providers.behaviour import Behaviour, Sample
from worldforge_host.providers.changes import behaviours, changes_since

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


def require_unchanged(
    run: StoredRun, planned: RunHeader, check: Callable[[Sample], Behaviour]
) -> list[str]:
    """Raise unless the run can go on as `planned`. Return what its answers could not confirm."""
    for what, how in changes_since(run, planned):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {how}")
    found = behaviours(run, planned, check)
    for name, (change, _) in found.items():
        if change:
            raise WorldForgeError(
                f"the provider {name!r} has changed, so the run cannot be resumed: {change}"
            )
    doubts = [one.caveat(name) for name, one in found.items() if one.doubt]
    return list(dict.fromkeys([*header_of(run, RunHeader).unconfirmed, *doubts]))


def with_original_digests(old: Origin, new: T) -> T:
    """Return `new` with the first attempt's digests. Only those hold for all attempts."""
    return attrs.evolve(new, files=old.files, modules=old.modules, imports=old.imports)


def require_same(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if change := first_change(old, new):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {change}")
