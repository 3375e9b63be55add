"""`wf gate`"""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.api.gating import gate_benchmark
from worldforge_host.api.stored_runs import opened_run
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.cli.running import run_and_report
from worldforge_host.evidence.importing import import_runs
from worldforge_host.evidence.sources import RunSources
from worldforge_host.inputs.benchmark_files import read_budget_file
from worldforge_host.projections.benchmark import project_benchmark


def command(
    run: options.Run,
    budget_file: Annotated[Path, typer.Option(metavar="FILE", help="The budget to apply.")],
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Apply a budget to a stored benchmark, and exit 1 unless it is met.

    The verdicts are logged as a new run that cites the benchmark. 'latest' is the latest benchmark.
    """
    console.reserve_stdout()
    budgets = read_budget_file(budget_file)
    with RunSources(workspace) as sources:
        source = sources.find(run, "benchmark")
        # The verdicts cite the benchmark, so both belong in one log.
        place = source.workspace if workspace is None and source.workspace else sources.workspace
        sources.release()
        (arrival,) = import_runs([source.run], place, console.command_line())
    if arrival.is_new:
        console.say(f"imported {arrival.run_id}")
    with opened_run(arrival.run_id, place.root) as stored:
        benchmark = project_benchmark(stored)
    replay, mishap = run_and_report(
        lambda invocation: gate_benchmark(benchmark, budgets, place, invocation),
        place.root,
        report_format,
        write_directory=workspace is not None,
    )
    if replay.run.is_complete and not replay.report.passed:
        raise typer.Exit(ExitCode.GATE_REFUSED)
    for each in benchmark.without_success:
        console.say(f"every {each.operation} call to {each.provider!r} failed")
        mishap = mishap or ExitCode.EVIDENCE_NOT_WHOLE
    raise typer.Exit(mishap or ExitCode.FINISHED)
