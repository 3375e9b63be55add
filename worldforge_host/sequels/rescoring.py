"""Running a suite's scoring again, against the responses that a run recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from event_store import LogReader, StoredRun
from worldforge_host.api.suites import definition_of, load_suite
from worldforge_host.discovery.entries import Entry
from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.plan import EvaluationPlan
from worldforge_host.evaluation.runner import PreparedEvaluation
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.profiles import ProviderProfileSpec
from worldforge_host.projections.runs import RunInfo, attempts_of, checked_run
from worldforge_host.providers.instances import Instance, Provider
from worldforge_host.providers.notes import NoteCollector
from worldforge_host.sequels.earlier import (
    reference_of,
    starting_world,
    take_over_inputs,
    with_options,
)
from worldforge_host.sequels.playback import Playback
from worldforge_host.worlds.forge import WorldForge, machinery_of, replace_recorder


def run_with_calls(log: LogReader, run: StoredRun) -> StoredRun:
    """Return a run itself or, if it was rescored, the run that made its calls."""
    info = RunInfo.of(run)
    if info.imported:
        raise WorldForgeError(f"run {run.run_id} was imported from a report, so it has no calls")
    source = info.lineage["rescored_from"]
    return checked_run(log, source) if source else run


def rescoring(
    log: LogReader, run: StoredRun, forge: WorldForge, suite: str | None, options: Sequence[str]
) -> PreparedEvaluation:
    source, recorded = run_with_calls(log, run), run.start.data()["suite"]
    if why := RunInfo.of(source).why_incomplete:
        raise WorldForgeError(
            f"run {source.run_id} is incomplete: {why}. Finish it first, with `wf resume`"
        )
    header, (roster, recorder) = source.start.data(), machinery_of(forge)
    reference = reference_of(recorded, "--suite", suite)
    is_same = reference in (recorded["plugin"], recorded["target"])
    (selection,) = with_options([Selection(reference)], [recorded if is_same else None], options)
    replace_recorder(forge, Playback(recorder.journal, source))
    for provider in _stand_ins(source):
        roster.replace(provider)
    plan = EvaluationPlan(
        suite=definition_of(load_suite(roster.catalog, selection)),
        providers=[each["name"] for each in header["providers"]],
        world=starting_world(source, forge),
        **{key: header[key] for key in ("seed", "episodes", "record")},
    )
    prepared = PreparedEvaluation(forge, plan)
    take_over_inputs(source, prepared)
    prepared.header |= {"providers": header["providers"], "rescored_from": source.run_id}
    return prepared


def _stand_ins(run: StoredRun) -> Iterator[Provider]:
    """Yield a name with nothing behind it for each provider that the run had or called."""
    operations, profiles = defaultdict[str, set[str]](set), defaultdict[str, JSONDict](dict)
    for each in run.start.data()["providers"]:
        operations[each["name"]].update(each["capabilities"])
        profiles[each["name"]] = each["profile"]
    for attempt in attempts_of(run):
        for name, operation in attempt.select(
            "DISTINCT provider, operation", "kind = 'provider.call'"
        ):
            operations[name].add(operation)
    for name, offered in operations.items():
        instances = dict.fromkeys(offered, Instance(None, NoteCollector()))
        yield Provider(
            name, ProviderProfileSpec(**profiles[name]), instances, Entry(name, "recorded")
        )
