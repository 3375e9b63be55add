"""Continuing a run that was cut short, as a new run that cites it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from event_store import LogReader, StoredRun, claimed
from worldforge_host.api.stored_runs import Location, locate_run
from worldforge_host.api.suites import definition_of, load_suite
from worldforge_host.benchmark.plan import BenchmarkPlan, Pairing, Resumption, Skip
from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.plan import EvaluationPlan
from worldforge_host.evaluation.runner import Crew, PreparedEvaluation
from worldforge_host.inputs.benchmark_files import (
    SourceFile,
    load_benchmark_budgets,
    load_benchmark_inputs,
    read_budget_file,
    read_inputs_file,
)
from worldforge_host.inputs.datasets import load_dataset_manifest
from worldforge_host.inputs.json_files import parse_json
from worldforge_host.model import kinds
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict, digest_json
from worldforge_host.projections.blocks import blocks_of, tally
from worldforge_host.projections.evaluation import outcomes_of
from worldforge_host.projections.runs import JUDGING, RunInfo, attempts_of, checked_run, find_run
from worldforge_host.recording.host import describe_host
from worldforge_host.recording.sources import first_change, identity_of, placement_of
from worldforge_host.sequels.earlier import (
    citing,
    reference_of,
    starting_world,
    take_over_inputs,
    with_options,
)
from worldforge_host.worlds.forge import WorldForge, machinery_of

T = TypeVar("T")

_OF_EACH_ATTEMPT = ("worldforge_version", "command", "host", "previous_run", "blobs", "redacted")


@contextmanager
def resumable(name: Location, workspace: Location | None) -> Iterator[StoredRun]:
    """Yield a run that was cut short. Meanwhile, nobody else can resume it."""
    place, name = locate_run(name, workspace)
    with LogReader(place.log) as log:
        run_id = find_run(log, name, passing_over=JUDGING)
    with claimed(place.log, run_id), LogReader(place.log) as log:
        run = checked_run(log, run_id)
        info = RunInfo.of(run)
        if info.is_complete:
            raise WorldForgeError(f"run {run_id} is complete, so there is nothing to resume")
        if info.kind not in ("evaluation", "benchmark") or info.lineage["rescored_from"]:
            raise WorldForgeError(f"run {run_id} is no evaluation or benchmark of a provider")
        for later in map(log.run, log.runs_with("$.parent.run_id", run_id)):
            if RunInfo.of(later).lineage["resumed_from"]:
                raise WorldForgeError(f"run {run_id} was resumed already, as run {later.run_id}")
        with ExitStack() as locks:
            # A resume that was killed left the lock files of all its attempts behind.
            for earlier in attempts_of(run)[:-1]:
                locks.enter_context(claimed(place.log, earlier.run_id))
            log.release()
            yield run


def selections_of(
    run: StoredRun, suite: str | None, providers: Sequence[str], options: Sequence[str]
) -> list[Selection]:
    """Return the suite, if the run has one, and then its providers."""
    header = run.start.data()
    recorded = header["providers"]
    if providers and len(providers) != len(recorded):
        raise WorldForgeError(f"name all {len(recorded)} providers of the run in order, or none")
    given: list[str | None] = [text.rpartition("=")[2] for text in providers]
    selections = [
        Selection(reference_of(each, "--provider", text), each["name"])
        for each, text in zip_longest(recorded, given)
    ]
    if "suite" in header:
        selections.insert(0, Selection(reference_of(header["suite"], "--suite", suite)))
        recorded = [header["suite"], *recorded]
    return with_options(selections, recorded, options)


def rest_of_evaluation(
    run: StoredRun, forge: WorldForge, selections: Sequence[Selection], crew: Crew | None
) -> PreparedEvaluation:
    header, roster = run.start.data(), machinery_of(forge).roster
    suite, *providers = selections
    plan = EvaluationPlan(
        suite=definition_of(load_suite(roster.catalog, suite)),
        providers=[each["name"] for each in header["providers"]]
        if crew
        else roster.select(providers),
        world=starting_world(run, forge),
        **{key: header[key] for key in ("seed", "episodes", "record")},
    )
    prepared = PreparedEvaluation(forge, plan, crew)
    new = _as_stored(prepared.header, forge)
    _require_same("the suite", _suite_identity(header), _suite_identity(new))
    _require_same_providers(header, new)
    for cited in header["dataset_manifests"]:
        if Path(cited.get("path", "")).is_file():
            now = load_dataset_manifest(cited["path"]).to_reference()
            _require_same(cited["path"], {"digest": cited["sha256"]}, {"digest": now["sha256"]})
    take_over_inputs(run, prepared)
    prepared.header["resumes"] = True
    prepared.finished = {key for key, _ in outcomes_of(run)}
    return prepared


def rest_of_benchmark(
    run: StoredRun, forge: WorldForge, providers: Sequence[Selection]
) -> BenchmarkPlan:
    header, blocks = run.start.data(), blocks_of(run)
    made = {
        (name, operation): tally([b for b in blocks if b.workload == (name, operation)])["calls"]
        for name, operation in header["workloads"]
    }

    def continued(planned: JSONDict) -> JSONDict:
        new = _as_stored(planned, forge)
        _require_same_providers(header, new)
        # Timings of two machines or devices, pooled, would describe neither.
        _require_same("the machine", header["host"], _as_stored(describe_host(), forge))
        for before, now in zip(header["providers"], new["providers"], strict=True):
            _require_same(f"the provider {now['name']!r}", placement_of(before), placement_of(now))
        keys = ("suite_version", "input_digest", "workloads")
        _require_same(
            "the benchmark", *({key: each[key] for key in keys} for each in (header, new))
        )
        kept = {key: header[key] for key in header if key not in _OF_EACH_ATTEMPT}
        return kept | {"providers": planned["providers"], "resumes": True} | citing(run)

    skips = run.events_of(kinds.BENCHMARK_SKIPPED)
    return BenchmarkPlan(
        input_file=_file_as_used(run, "input_file", read_inputs_file, load_benchmark_inputs),
        budget_file=_file_as_used(run, "budget_file", read_budget_file, load_benchmark_budgets),
        providers=machinery_of(forge).roster.select(providers),
        **{key: header[key] for key in ("iterations", "concurrency", "warmup")},
        pairing=Pairing(**header["pairing"]) if "pairing" in header else None,
        skips=[
            Skip(each.provider or "", each.phase or "", each.data()["reason"]) for each in skips
        ],
        resumption=Resumption(made, continued),
    )


def _file_as_used(
    run: StoredRun, name: str, read: Callable[[str], SourceFile[T]], load: Callable[[Any], T]
) -> SourceFile[T] | None:
    """A file that is still there must be unchanged. For one that is gone, the log's copy serves."""
    header = run.start.data()
    if not (cited := header.get(name)):
        return None
    if Path(cited["path"]).is_file():
        file = read(cited["path"])
        _require_same(
            cited["path"], {"digest": cited["sha256"]}, {"digest": file.citation()["sha256"]}
        )
        return file
    if name in header.get("redacted", ()):
        raise WorldForgeError(f"{cited['path']} is gone, and the log's copy of it is redacted")
    content = run.document(run.start, name)
    return SourceFile(load(parse_json(content.decode())), cited["path"], content, cited["metadata"])


def _as_stored(header: JSONDict, forge: WorldForge) -> JSONDict:
    stored: JSONDict = machinery_of(forge).recorder.journal.redactor.value(header)
    return stored


def _suite_identity(header: JSONDict) -> JSONDict:
    suite = header["suite"]
    return {
        **{key: suite[key] for key in ("id", "suite_version")},
        **identity_of(suite),
        "digest of scenarios": digest_json(suite["scenarios"]),
        "digest of paths": header.get("hidden_paths"),
    }


def _require_same_providers(old: JSONDict, new: JSONDict) -> None:
    for before, now in zip(old["providers"], new["providers"], strict=True):
        _require_same(f"the provider {before['name']!r}", identity_of(before), identity_of(now))


def _require_same(what: str, old: JSONDict, new: JSONDict) -> None:
    if change := first_change(old, new):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {change}")
