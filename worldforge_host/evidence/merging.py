"""Joins the shards of an evaluation, from any number of workspaces, into one run."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import attrs

from event_store import LogReader, reader_if_exists
from worldforge_host.compare.episodes import grouped
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.importing import PortableRun, add_runs, duplicate_id
from worldforge_host.log.converter import to_stored
from worldforge_host.log.headers import EvaluationHeader, Parent
from worldforge_host.log.identity import first_change, provider_identity, suite_identity, versions
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.local import LOCAL
from worldforge_host.log.runs import attempts_of, check_run, header_of, info_of
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.reports.phrases import pairs, seed_list
from worldforge_host.running.requirements import log_requirements

# What may differ between the shards of one evaluation. Its suite and providers are checked apart.
_OF_ONE_SHARD = (
    *("command", "host", "git", "packages", "parent", "resumes", "rerun_of", "unconfirmed"),
    *("name", "tags", "shard", "suite", "providers", "simulator"),
)
_HOW_TO_IDENTIFY = "Name the model by a reference such as file.py:act, or give --assume-same-model"


class Shard(NamedTuple):
    """`to_copy` are its attempts that the target lacks, and `work` what all shards must share.

    `read` names the files and modules of each provider.
    """

    log: Path
    cited: Parent
    header: EvaluationHeader
    why_incomplete: str | None
    work: JSONDict
    read: dict[str, set[str]]
    to_copy: list[str]

    @property
    def number(self) -> int:
        return (self.header.shard or [0])[0]

    def __str__(self) -> str:
        return f"run {self.cited.run_id} in {self.log.parent}"


def find_shards(
    sources: Sequence[Path], target: Workspace, name: str | None, *, assume_same_model: bool
) -> list[list[Shard]]:
    """Return the shards of each evaluation in order, or raise with all that is wrong with them.

    The shards of a sweep are those of several evaluations, which their tags tell apart.
    """
    with reader_if_exists(target.log) as own:
        logs = dict.fromkeys(path / target.log.name if path.is_dir() else path for path in sources)
        found = {shard.cited.run_id: shard for log in logs for shard in _shards_in(log, own)}
    shards = [shard for shard in found.values() if name in (None, shard.header.name)]
    if not shards:
        named = f" named {name!r}" if name else ""
        raise WorldForgeError(f"there is no shard{named} to merge. `wf eval --shard I/N` makes one")

    groups = [shards]
    if len({shard.number for shard in shards}) < len(shards):
        groups = list(
            grouped(shards, lambda one: canonical_json([one.header.name, one.header.tags])).values()
        )
    groups = [_without_abandoned(group) for group in groups]
    faults = []
    for group in groups:
        header = group[0].header
        label = f"{pairs({'name': header.name} | header.tags)}: " if groups[1:] else ""
        faults += [label + fault for fault in _faults(group)]
        if group[1:] and not assume_same_model:
            faults += [f"{label}{doubt}. {_HOW_TO_IDENTIFY}" for doubt in _doubts(header)]
    if faults:
        raise WorldForgeError(f"the shards cannot be merged: {'; '.join(faults)}")
    return groups


def merged_run_of(shards: Sequence[Shard], target: Workspace) -> str | None:
    """Return the run that has merged these shards already, if there is one."""
    if any(shard.to_copy for shard in shards):
        return None
    with LogReader(target.log) as log:
        runs = map(log.run, log.runs_with("$.merged_from[0].run_id", shards[0].cited.run_id))
        cited = [shard.cited for shard in shards]
        whole = (info for run in runs if (info := info_of(run, EvaluationHeader)).is_complete)
        return next((info.run_id for info in whole if info.header.merged_from == cited), None)


def merge(shards: Sequence[Shard], target: Workspace, invocation: Invocation) -> None:
    """Copy the shards, and then log a run that cites them and judges their requirements."""
    if any(shard.to_copy for shard in shards):
        add_runs(_portable(shards), target, invocation.command)
    first, headers = shards[0].header, [shard.header for shard in shards]
    unconfirmed = [line for one in headers for line in one.unconfirmed] + list(_doubts(first))
    header = attrs.evolve(
        first,
        shard=None,
        parent=None,
        resumes=False,
        merged_from=[shard.cited for shard in shards],
        unconfirmed=list(dict.fromkeys(unconfirmed)),
        git=first.git if all(one.git == first.git for one in headers) else None,
        name=first.name if all(one.name == first.name for one in headers) else None,
        tags={
            key: value
            for key, value in first.tags.items()
            if all(one.tags.get(key) == value for one in headers)
        },
    )
    with LogReader(target.log) as log:
        run = log.run(shards[0].cited.run_id)
        blobs = {name: run.document(run.start, name) for name in run.start.blobs() if name != LOCAL}
    with Journal(target, OPERATIONS).run(header, invocation, blobs) as writer:
        log_requirements(header, writer, target.log)


def _doubts(header: EvaluationHeader) -> Iterator[str]:
    """Nothing identifies a live object, so each shard may have had other weights."""
    for provider in header.built_providers:
        if not (provider.distribution or provider.source_digest):
            yield (
                f"{provider.name} was given as a Python object, so the log cannot show that all "
                "shards ran the same model"
            )


def _shards_in(path: Path, target: LogReader | None) -> Iterator[Shard]:
    """Pass over what was resumed, and over what was merged in this log if there are others."""
    with LogReader(path) as log:
        runs = [run for run in log.runs() if run.start.operation == EvaluationHeader.kind]
        headers = {run.run_id: header_of(run, EvaluationHeader) for run in runs}
        resumed = {one.parent.run_id for one in headers.values() if one.resumes and one.parent}
        merged = {cited.run_id for one in headers.values() for cited in one.merged_from}
        last = [run for run in runs if headers[run.run_id].shard and run.run_id not in resumed]
        last = [run for run in last if not headers[run.run_id].rescored_from]
        for run in [run for run in last if run.run_id not in merged] or last:
            check_run(run)
            info = info_of(run, EvaluationHeader)
            lacking = [one.run_id for one in attempts_of(run) if not duplicate_id(one, target)]
            work = _work(info.header) | {"starting world": run.start.blobs().get("world")}
            read = {one.name: set(one.digests) for one in info.header.built_providers}
            cited = Parent(run.run_id, info.head)
            yield Shard(path, cited, headers[run.run_id], info.why_incomplete, work, read, lacking)


def _work(header: EvaluationHeader) -> JSONDict:
    stored = to_stored(header)
    # A setting that is left at its default is not stored, and must be compared all the same.
    work = {
        field: stored.get(field)
        for field in attrs.fields_dict(EvaluationHeader)
        if field not in _OF_ONE_SHARD
    }
    work |= {"count of shards": (header.shard or [0])[-1], "providers": header.built_names}
    identities = [suite_identity(header.suite), *map(provider_identity, header.built_providers)]
    names = ["suite", *header.built_names]
    for name, origin, identity in zip(names, header.origins, identities, strict=True):
        packages = {f"version of {key}": value for key, value in versions(origin.imports).items()}
        described = identity | origin.digests | packages
        work |= {f"{name}'s {key}": value for key, value in described.items()}
    return work


def _without_abandoned(shards: Sequence[Shard]) -> list[Shard]:
    """A scheduler may have started a killed shard anew."""
    finished = {shard.number for shard in shards if not shard.why_incomplete}
    kept = [shard for shard in shards if not (shard.why_incomplete and shard.number in finished)]
    return sorted(kept, key=lambda shard: shard.number)


def _faults(shards: Sequence[Shard]) -> Iterator[str]:
    known: JSONDict = {}  # A file that only some shards opened is compared among those.
    for shard in shards:
        shared = {key: known[key] for key in shard.work if key in known}
        if change := first_change(shared, {key: shard.work[key] for key in shared}):
            yield f"shard {shard.number} ({shard}) did other work than those before it: {change}"
        known = shard.work | known
        if shard.why_incomplete:
            yield f"shard {shard.number} ({shard}) is unfinished. Finish it with `wf resume`"
    yield from _other_files(shards)
    by_number = grouped(shards, lambda shard: shard.number)
    for number, own in by_number.items():
        if own[1:]:
            yield f"shard {number} is there {len(own)} times: {', '.join(map(str, own))}"
    if missing := [number for number in range(known["count of shards"]) if number not in by_number]:
        yield f"of {known['count of shards']} shards, these are missing: {seed_list(missing, None)}"


def _other_files(shards: Sequence[Shard]) -> Iterator[str]:
    """A model may read more files in some episodes, but no file in place of another."""
    for name in shards[0].header.built_names:
        by_size = sorted(shards, key=lambda shard: len(shard.read.get(name, ())))
        for one, other in pairwise(by_size):
            ours, theirs = (shard.read.get(name, set()) for shard in (one, other))
            if ours - theirs:
                yield (
                    f"{name} read the {min(ours - theirs)} in shard {one.number} ({one}), "
                    f"but the {min(theirs - ours)} in shard {other.number} ({other})"
                )


def _portable(shards: Sequence[Shard]) -> Iterator[PortableRun]:
    """Open one log at a time, as there may be more of them than a process can have files."""
    for shard in shards:
        with LogReader(shard.log) as log:
            yield from (PortableRun.of(log.run(run_id)) for run_id in shard.to_copy)
