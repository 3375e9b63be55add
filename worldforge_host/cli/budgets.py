"""`wf gate` and `wf calibrate`"""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from event_store import Redactor
from worldforge_host.benchmark.calibration import CalibrationSettings, calibrate, write_calibration
from worldforge_host.benchmark.files import read_budget_file
from worldforge_host.benchmark.gate_runner import gate_benchmark
from worldforge_host.benchmark.projection import Benchmark
from worldforge_host.cli import console, options
from worldforge_host.cli.running import run_and_report
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.evidence.compared_runs import compared_run
from worldforge_host.evidence.importing import import_runs
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.runs import opened_run
from worldforge_host.providers.session import Session

_MOST_HEADROOM = 10


def calibrate_budget(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="The baseline benchmarks. Five or more is best."),
    ] = None,
    report: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A baseline's JSON report. Repeatable.")
    ] = None,
    current_budget: Annotated[
        str | None,
        typer.Option(metavar="FILE|PRESET", help="The budget to compare with. It is only read."),
    ] = None,
    output: Annotated[
        Path | None, options.folder_flag("<workspace>/benchmark-calibration/<stamp>")
    ] = None,
    headroom_ratio: Annotated[
        float,
        typer.Option(metavar="RATIO", help="Margin added to each timing limit, from 0 to 10."),
    ] = 0.25,
    machine_class: Annotated[
        str,
        typer.Option(
            metavar="NAME", envvar="WORLDFORGE_MACHINE_CLASS", help="The baselines' machine type."
        ),
    ] = "unknown",
    rationale: Annotated[
        str, typer.Option(metavar="TEXT", help="Why the budget should change.")
    ] = "none given",
    overwrite: options.Overwrite = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Propose a budget from baseline benchmarks, and print what a reviewer needs to know."""
    console.reserve_stdout()
    if not (names := [*(runs or []), *(report or [])]):
        raise WorldForgeError("name the baselines, as runs or with --report")
    if not 0 <= headroom_ratio <= _MOST_HEADROOM:
        checks.refuse("--headroom-ratio", f"from 0 to {_MOST_HEADROOM}", headroom_ratio)
    words = map(Redactor.for_this_host().text, (machine_class.strip() or "unknown", rationale))
    settings = CalibrationSettings(current_budget, headroom_ratio, *words)
    with RunSources(workspace) as sources:
        found = [sources.find(name, BenchmarkHeader.kind) for name in names]
        calibration = calibrate(list(map(compared_run, found)), settings)
    folder = output or sources.workspace.stamped_folder("benchmark-calibration")
    protected = [
        sources.workspace.root / "runs",
        *(item.saved.file for item in found if item.saved),
    ]
    protected += [Path(current_budget)] if current_budget and Path(current_budget).is_file() else []
    console.result(write_calibration(calibration, folder, protected, overwrite=overwrite))
    for warning in calibration["warnings"]:
        logging.getLogger("worldforge").warning("%s", warning)
    console.say(f"wrote {folder}")


def gate(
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
        source = sources.find(run, BenchmarkHeader.kind)
        # The verdicts cite the benchmark, so both belong in one log.
        place = source.workspace if workspace is None and source.workspace else sources.workspace
        sources.release()
        (imported,) = import_runs([source.run], place, console.command_line())
    if imported.is_new:
        console.say(f"imported {imported.run_id}")
    with opened_run(imported.run_id, place.root) as stored:
        benchmark = Benchmark(stored)
    run_and_report(
        partial(gate_benchmark, benchmark, budgets, Session(place.root).journal),
        place,
        report_format,
        write_directory=workspace is not None,
    ).exit()
