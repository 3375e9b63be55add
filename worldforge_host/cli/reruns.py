"""The commands that build on an earlier run: `wf resume`, `wf rescore` and `wf drift`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import attrs
import typer

from event_store import LogReader, StoredRun
from worldforge_host.benchmark.harness import run_and_judge
from worldforge_host.benchmark.resume import rest_of_benchmark
from worldforge_host.cli import console, options
from worldforge_host.cli.choices import ProviderFlags, refuse_check_if_measured
from worldforge_host.cli.recorded import Given, benchmark_setup
from worldforge_host.cli.running import run_and_report
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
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
from worldforge_host.providers.recorded_setup import (
    recorded_providers,
    recorded_suites,
    resumable,
    selections_of,
)
from worldforge_host.providers.session import Session
from worldforge_host.running.drift import Drift
from worldforge_host.running.requirements import parse_requirement
from worldforge_host.running.rescore import prepare_rescore
from worldforge_host.running.resume import rest_of_evaluation
from worldforge_host.running.setup import WorkerFlags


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
        given = Given(suite, options=settings or []).entering(stored)
        prepared = prepare_rescore(
            log, stored, given.session(stored), suite, given.options, required
        )
        refuse_check_if_measured(prepared.header, check=check)
        log.release()
        ending = run_and_report(
            prepared.run,
            Workspace(stored.log_path.parent),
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
    provider: options.ProvidersAgain = None,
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
    given = Given(suite, provider or [], settings or [], flags, load_timeout, pythons or [])
    with resumable(run, workspace) as stored:
        rest_of = _REST_OF_KIND.get(stored.start.operation or "")
        if rest_of is None or header_of(stored, RunHeader).rescored_from:
            raise WorldForgeError(
                f"run {stored.run_id} is not an evaluation or benchmark of a provider"
            )
        with rest_of(stored, given.entering(stored), check) as start:
            place = Workspace(stored.log_path.parent)
            ending = run_and_report(
                start, place, report_format, write_directory=workspace is not None
            )
    ending.exit(check=check)


@contextmanager
def _evaluation(run: StoredRun, given: Given, check: bool) -> Iterator[Callable[[Invocation], str]]:
    header = header_of(run, EvaluationHeader)
    session = given.session(run, header.timeout_seconds)
    refuse_check_if_measured(header, check=check)
    recorded = [*recorded_suites(run, given.suite), *recorded_providers(run, given.providers)]
    chosen = selections_of(recorded, given.options, session.catalog, given.pythons)
    with given.workers.pool(session, chosen) as pool:
        yield rest_of_evaluation(run, session, chosen, pool).run


@contextmanager
def _benchmark(run: StoredRun, given: Given, check: bool) -> Iterator[Callable[[Invocation], str]]:
    session, providers, samples = benchmark_setup(run, given)
    plan = attrs.evolve(rest_of_benchmark(run, session, providers), samples=samples)
    yield lambda invocation: run_and_judge(session, attrs.evolve(plan, invocation=invocation))


_REST_OF_KIND = {EvaluationHeader.kind: _evaluation, BenchmarkHeader.kind: _benchmark}
