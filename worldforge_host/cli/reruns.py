"""The commands that make a run from an earlier one: rerun, resume, rescore and drift."""

from collections.abc import Callable
from typing import Annotated

import attrs
import typer

from event_store import LogReader, StoredRun
from worldforge_host.benchmark.harness import run_and_judge
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.resume import (
    answer_differences,
    repeated_benchmark,
    rest_of_benchmark,
)
from worldforge_host.cli import console, options
from worldforge_host.cli.choices import ProviderFlags, refuse_check_if_measured, sample_source
from worldforge_host.cli.gates import logged
from worldforge_host.cli.running import run_and_report
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import (
    JUDGING,
    BenchmarkHeader,
    EvaluationHeader,
    RunHeader,
    Tolerance,
)
from worldforge_host.log.journal import Invocation
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import checked_run, header_of, locate_run, run_with_calls
from worldforge_host.plugins.selection import assign_options
from worldforge_host.providers.recorded_setup import resumable
from worldforge_host.providers.session import Session
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.running.drift import Drift
from worldforge_host.running.recorded_runs import Overrides, RecordedSetup, reloaded
from worldforge_host.running.requirements import parse_requirement
from worldforge_host.running.rerun import (
    Part,
    changes_before,
    episode_differences,
    prepare_rerun,
    verdict_on,
)
from worldforge_host.running.rescore import played_back, prepare_rescore
from worldforge_host.running.resume import prepare_resume
from worldforge_host.running.setup import WorkerFlags

Start = Callable[[Invocation], str]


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
    if scenario and any(flags):
        raise WorldForgeError("--scenario takes no workers")
    if check and fresh_seeds:
        raise WorldForgeError("--check compares episodes, and --fresh-seeds plays other ones")
    given = Overrides(suite, settings or (), providers or (), pythons or (), flags, load_timeout)
    place, run = locate_run(run, workspace)
    with LogReader(place.log) as log:
        old = checked_run(log, run, skip_kinds=JUDGING)
        source = run_with_calls(log, old)
        with reloaded(old, source, given.entering(old, console.say), part.providers) as setup:
            start, place = _repeating(setup, source, part), setup.session.workspace
            log.release()
            ending = run_and_report(
                start, place, report_format, write_directory=workspace is not None, labels=labels
            )
        new, code = log.run(ending.replay.run.run_id), ending.conclude()
        if fresh_seeds:
            raise typer.Exit(code)
        if old.start.operation == BenchmarkHeader.kind:
            found, unit = answer_differences(old, new), "sets of answers"
        else:
            found, unit = episode_differences(old, new, part), "episodes"
        status, detail = verdict_on(old.run_id, list(found), unit)
    console.say(detail)
    if check and code in (ExitCode.FINISHED, ExitCode.EVIDENCE_NOT_WHOLE):
        codes = {"same": code, "differs": ExitCode.GATE_REFUSED}
        code = codes.get(status, ExitCode.EVIDENCE_NOT_WHOLE)
        with RunSources(place.root) as sources:
            both = [sources.find(old.run_id), sources.find(new.run_id)]
            code = logged("rerun", code, both, None, status=status, detail=detail)
    raise typer.Exit(code)


def _repeating(setup: RecordedSetup, source: StoredRun, part: Part) -> Start:
    def name_changes(planned: RunHeader) -> None:
        for line in changes_before(setup, source, planned):
            console.say(line)

    if setup.run.start.operation == EvaluationHeader.kind:
        prepared = prepare_rerun(setup, part)
        name_changes(prepared.header)
        return prepared.run
    if not part.is_whole:
        raise WorldForgeError("a benchmark has no episodes, and is run again whole")
    return _timing(setup, repeated_benchmark(source, setup.session, setup.providers, name_changes))


def _timing(setup: RecordedSetup, plan: BenchmarkPlan) -> Start:
    samples = sample_source(setup.session, setup.suites)
    return lambda invocation: run_and_judge(
        setup.session, attrs.evolve(plan, samples=samples, invocation=invocation)
    )


def rescore(
    run: options.Run,
    suite: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The suite to score with. Default: the run's."),
    ] = None,
    settings: options.Options = None,
    check: options.Check = False,
    requirements: options.Requirements = None,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
    name: options.Name = None,
    tags: options.Tags = None,
) -> None:
    """Score an evaluation's recorded responses again, as a new run. No provider is loaded."""
    console.reserve_stdout()
    place, run = locate_run(run, workspace)
    with LogReader(place.log) as log:
        stored = checked_run(log, run, EvaluationHeader.kind)
        required = list(map(parse_requirement, requirements or []))
        given = Overrides(suite, settings or ()).entering(stored, console.say)
        setup = played_back(stored, run_with_calls(log, stored), given)
        prepared = prepare_rescore(stored, setup, required)
        refuse_check_if_measured(prepared.header, check=check)
        log.release()
        ending = run_and_report(
            prepared.run,
            setup.session.workspace,
            report_format,
            write_directory=workspace is not None,
            labels=Labels.from_flags(name, tags),
        )
    ending.exit(check=check)


def drift(
    run: options.Run,
    provider: Annotated[
        list[str] | None, typer.Option(metavar="[ALIAS=]NAME", help="The provider to ask.")
    ] = None,
    policies: options.Policies = None,
    models: options.Models = None,
    settings: options.Options = None,
    recorded: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="NAME", help="The recorded provider, if the run had several."
        ),
    ] = None,
    atol: Annotated[float, typer.Option(metavar="X", help="The absolute tolerance.")] = 1e-8,
    rtol: Annotated[float, typer.Option(metavar="X", help="The relative tolerance.")] = 1e-5,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Leave out a field, such as '*metadata'. Repeatable."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit 1 if any answer differs, 3 if any is not compared."),
    ] = False,
    pythons: options.Pythons = None,
    timeout: options.Timeout = None,
    load_timeout: options.LoadTimeout = None,
    report_format: options.PageFormatFlag = options.PageFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Send a run's recorded requests to a provider, and report where its answers differ."""
    console.reserve_stdout()
    limits = checks.non_negative(atol, "--atol"), checks.non_negative(rtol, "--rtol")
    place, name = locate_run(run, workspace)
    session = Session(place.root, timeout=timeout, load_timeout=load_timeout)
    chosen = ProviderFlags(provider, policies, models, pythons).selections(session)
    if len(chosen) != 1:
        raise WorldForgeError(
            "give one --provider, --policy or --model, and run the command again for the next"
        )
    with LogReader(place.log) as log:
        stored = run_with_calls(log, checked_run(log, name, skip_kinds=JUDGING))
        log.release()
        (asked,) = session.providers.select(assign_options(chosen, settings or []))
        drift = Drift(stored, session, asked, recorded, Tolerance(*limits, ignore or []))
        ending = run_and_report(
            drift.run, place, report_format, write_directory=workspace is not None
        )
    ending.exit(check=check)


def resume(
    run: options.Run,
    suite: options.SuiteAgain = None,
    providers: options.ProvidersAgain = None,
    settings: options.Options = None,
    pythons: options.Pythons = None,
    workers: options.Workers = None,
    executor: options.ExecutorName = None,
    scheduler: options.Scheduler = None,
    load_timeout: options.LoadTimeout = None,
    check: Annotated[bool, typer.Option("--check", help="As for eval and benchmark.")] = False,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Continue an evaluation or benchmark that was cut short, and print the report of all of it.

    It repeats nothing that had finished, and refuses if suite, providers or inputs have changed.
    """
    console.reserve_stdout()
    flags = WorkerFlags(workers, executor, scheduler)
    given = Overrides(suite, settings or (), providers or (), pythons or (), flags, load_timeout)
    with resumable(run, workspace) as stored:
        if header_of(stored, RunHeader).rescored_from:
            raise WorldForgeError(f"run {stored.run_id} is a rescore: start that again instead")
        with reloaded(stored, stored, given.entering(stored, console.say)) as setup:
            if stored.start.operation == EvaluationHeader.kind:
                refuse_check_if_measured(header_of(stored, EvaluationHeader), check=check)
                start: Start = prepare_resume(setup).run
            else:
                start = _timing(setup, rest_of_benchmark(stored, setup.session, setup.providers))
            ending = run_and_report(
                start, setup.session.workspace, report_format, write_directory=workspace is not None
            )
    ending.exit(check=check)
