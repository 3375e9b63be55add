"""`wf export`"""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.exporting.output import check_output, staged
from worldforge_host.log.runs import locate_run
from worldforge_host.reports.outcome import ExitCode


class DatasetFormat(StrEnum):
    NPZ = "npz"
    MINARI = "minari"
    LEROBOT = "lerobot"


def export(
    run: options.Run,
    output: Annotated[
        Path, typer.Option(metavar="PATH", help="A new .npz file, or a new folder for --format.")
    ],
    data_format: Annotated[
        DatasetFormat, typer.Option("--format", help="The last two need their libraries.")
    ] = DatasetFormat.NPZ,
    provider: Annotated[
        str | None,
        typer.Option("--provider", "--policy", metavar="NAME", help="Needed if there are several."),
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    successes: Annotated[
        bool, typer.Option("--successes", help="Only the episodes that succeeded.")
    ] = False,
    imagined: Annotated[
        bool, typer.Option("--imagined", help="Allow episodes that a world model imagined.")
    ] = False,
    perturbed: Annotated[
        bool, typer.Option("--perturbed", help="Allow the episodes of a run with --perturb.")
    ] = False,
    fps: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The control rate. LeRobot needs it."),
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Write a policy's episodes as an .npz, Minari or LeRobot data set.

    It refuses a run whose log lacks an observation or an action, and says how to record it.
    """
    # This needs NumPy, and help does not.
    from worldforge_host.exporting.dataset import ChosenEpisodes, ExportFilter

    if bool(fps) != (data_format == DatasetFormat.LEROBOT):
        raise WorldForgeError("--format lerobot and --fps, the steps in a second, go together")
    check_output(output, data_format)
    console.reserve_stdout()
    write = _writer(data_format, output, fps)
    choice = ExportFilter(provider, scenario, successes, imagined, perturbed)
    dataset = ChosenEpisodes(*locate_run(run, workspace), choice)
    with staged(output, data_format) as path:
        write(dataset, path)
    counts = f"{len(dataset)} episodes of {dataset.provider}, {dataset.step_count} steps"
    console.result(f"{output}: {counts}{dataset.caveat and ', '}{dataset.caveat}")
    for episodes in dataset.left_out:
        console.say(f"left out {episodes}")
    raise typer.Exit(ExitCode.EVIDENCE_NOT_WHOLE if dataset.left_out else ExitCode.FINISHED)


def _writer(data_format: DatasetFormat, output: Path, fps: int | None) -> Callable[..., None]:
    try:
        if data_format == DatasetFormat.MINARI:
            from worldforge_host.exporting.minari import write_minari

            return partial(write_minari, output=output)
        if data_format == DatasetFormat.LEROBOT and fps:
            from worldforge_host.exporting.lerobot import write_lerobot

            return partial(write_lerobot, fps=fps)
    except ImportError as error:
        package = "minari[hdf5]" if data_format == DatasetFormat.MINARI else "lerobot[dataset]"
        raise WorldForgeError(
            f"--format {data_format} needs `pip install '{package}'`: {error}"
        ) from error
    from worldforge_host.exporting.npz import write_npz

    return write_npz
