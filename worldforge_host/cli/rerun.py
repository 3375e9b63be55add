"""`wf rerun`"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import attrs
import typer

from event_store import LogReader, StoredRun
from worldforge_host.benchmark.harness import run_and_judge
from worldforge_host.benchmark.resume import answer_differences, repeated_benchmark
from worldforge_host.cli import console, options
from worldforge_host.cli.gates import logged
from worldforge_host.cli.recorded import Given, benchmark_setup
from worldforge_host.cli.running import run_and_report
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import JUDGING, BenchmarkHeader, EvaluationHeader, RunHeader
from worldforge_host.log.journal import Invocation
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import checked_run, header_of, locate_run, run_with_calls
from worldforge_host.providers.changes import changes_around, changes_since
from worldforge_host.providers.recorded_setup import (
    recorded_providers,
    recorded_suites,
    selections_of,
)
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.running.rerun import (
    Part,
    comparable_header,
    episode_differences,
    prepare_rerun,
    require_among,
)
from worldforge_host.running.setup import WorkerFlags


def rerun(
    run: options.Run,
    episode: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only this episode, counted from 0.")
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this scenario.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this provider. Repeatable.")
    ] = None,
    fresh_seeds: Annotated[
        bool, typer.Option("--fresh-seeds", help="Play as many episodes on other seeds.")
    ] = False,
    suite: options.SuiteAgain = None,
    providers: options.ProvidersAgain = None,
    settings: options.Options = None,
    pythons: options.Pythons = None,
    workers: options.Workers = None,
    executor: options.ExecutorName = None,
    scheduler: options.Scheduler = None,
    load_timeout: options.LoadTimeout = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 unless the result is the same.")
    ] = False,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
    name: options.Name = None,
    tags: options.Tags = None,
) -> None:
    """Make an evaluation or benchmark again, as a new run, and print its report.

    It names whatever has changed since, and says whether the result is the same.
    """
    console.reserve_stdout()
    part, labels = Part(episode, scenario, only or (), fresh_seeds), Labels.from_flags(name, tags)
    flags = WorkerFlags(workers, executor, scheduler)
    place, run = locate_run(run, workspace)
    with LogReader(place.log) as log:
        old = checked_run(log, run, skip_kinds=JUDGING)
        if (kind := _KINDS.get(old.start.operation or "")) is None:
            raise WorldForgeError(f"run {old.run_id} is not an evaluation or a benchmark")
        prepare, differences, unit = kind
        source, place = run_with_calls(log, old), Workspace(old.log_path.parent)
        given = Given(
            suite, providers or [], settings or [], flags, load_timeout, pythons or []
        ).entering(old)
        with prepare(old, source, given, part) as start:
            log.release()
            ending = run_and_report(
                start, place, report_format, write_directory=workspace is not None, labels=labels
            )
        found = [] if fresh_seeds else list(differences(old, log.run(ending.replay.run.run_id)))
    code, differing = ending.conclude(), list(filter(None, found))
    status, detail = _comparison(old.run_id, len(found), differing, unit)
    if not fresh_seeds:
        console.say(detail)
    if check and code in (ExitCode.FINISHED, ExitCode.EVIDENCE_NOT_WHOLE):
        unjudged = code if found else ExitCode.EVIDENCE_NOT_WHOLE
        code = ExitCode.GATE_REFUSED if differing else unjudged
        with RunSources(place.root) as sources:
            both = [sources.find(run_id) for run_id in (old.run_id, ending.replay.run.run_id)]
            code = logged("rerun", code, both, None, status=status, detail=detail)
    raise typer.Exit(code)


def _comparison(run_id: str, compared: int, differing: list[str], unit: str) -> tuple[str, str]:
    if differing:
        count = f"{len(differing):,} of {compared:,} {unit}"
        return "differs", f"the result differs from that of run {run_id} in {count}: {differing[0]}"
    if compared:
        return "same", f"the result is the same as that of run {run_id}, in {compared:,} {unit}"
    return (
        "not_comparable",
        f"the result cannot be compared, as run {run_id} has none of its {unit}",
    )


def _name_changes(run: StoredRun, source: StoredRun, planned: RunHeader) -> None:
    changes = [*changes_since(run, planned, source), *changes_around(run)]
    for line in dict.fromkeys(map(str, changes)):
        console.say(line)
    if not changes:
        console.say(f"nothing that run {run.run_id} recorded has changed")


@contextmanager
def _evaluation(
    run: StoredRun, source: StoredRun, given: Given, part: Part
) -> Iterator[Callable[[Invocation], str]]:
    """`source` made the calls: it is another run only if `run` was rescored."""
    header = header_of(run, EvaluationHeader)
    if part.scenario and any(given.workers):
        raise WorldForgeError("--scenario takes no workers")
    for name in part.providers:
        require_among(name, header.provider_names, "provider")
    session = given.session(run, header_of(source, EvaluationHeader).timeout_seconds)
    providers = recorded_providers(source, given.providers, part.providers)
    recorded = [*recorded_suites(run, given.suite), *providers]
    chosen = selections_of(recorded, given.options, session.catalog, given.pythons)
    with given.workers.pool(session, chosen) as pool:
        prepared = prepare_rerun(run, session, chosen, pool, part)
        _name_changes(run, source, comparable_header(header, session.as_stored(prepared.header)))
        yield prepared.run


@contextmanager
def _benchmark(
    run: StoredRun, source: StoredRun, given: Given, part: Part
) -> Iterator[Callable[[Invocation], str]]:
    if not part.is_whole:
        raise WorldForgeError("a benchmark has no episodes, and is run again whole")
    session, providers, samples = benchmark_setup(run, given)

    def name_changes(planned: BenchmarkHeader) -> None:
        _name_changes(run, source, session.as_stored(planned))
        if planned.input_digest != header_of(run, BenchmarkHeader).input_digest:
            console.say("the inputs of the calls have changed")

    plan = attrs.evolve(repeated_benchmark(run, session, providers, name_changes), samples=samples)
    yield lambda invocation: run_and_judge(session, attrs.evolve(plan, invocation=invocation))


_KINDS = {
    EvaluationHeader.kind: (_evaluation, episode_differences, "episodes"),
    BenchmarkHeader.kind: (_benchmark, answer_differences, "sets of answers"),
}
