"""`wf calibrate`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from event_store import Redactor
from worldforge_host.cli import console, options
from worldforge_host.evidence.calibrating import Settings, calibrate, write_calibration
from worldforge_host.evidence.sources import RunSources
from worldforge_host.model import checks
from worldforge_host.model.errors import WorldForgeError

_MOST_HEADROOM = 10


def command(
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
        Path | None,
        typer.Option(metavar="DIR", help="Default: <workspace>/benchmark-calibration/<stamp>."),
    ] = None,
    headroom_ratio: Annotated[
        float, typer.Option(metavar="RATIO", help="Room on top of the spread, from 0 to 10.")
    ] = 0.25,
    machine_class: Annotated[
        str,
        typer.Option(metavar="NAME", envvar="WORLDFORGE_MACHINE_CLASS", help="Where the runs ran."),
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
    with RunSources(workspace) as sources:
        found = [sources.find(name, "benchmark") for name in names]
        calibration = calibrate(found, Settings(current_budget, headroom_ratio, *words))
    folder = output or sources.workspace.stamped_folder("benchmark-calibration")
    protected = [
        sources.workspace.root / "runs",
        *(each.saved.file for each in found if each.saved),
    ]
    protected += [Path(current_budget)] if current_budget and Path(current_budget).is_file() else []
    console.result(write_calibration(calibration, folder, protected, overwrite=overwrite))
    for warning in calibration["warnings"]:
        logging.getLogger("worldforge").warning("%s", warning)
    console.say(f"wrote {folder}")
