"""Arguments and flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.reports.file_formats import BY_SUFFIX


class ReportFormat(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"
    HTML = "html"
    JUNIT = "junit"


class EvaluationFormat(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"
    HTML = "html"
    JUNIT = "junit"
    LATEX = "latex"
    PDF = "pdf"
    SVG = "svg"
    PNG = "png"


class PageFormat(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    HTML = "html"


class ListFormat(StrEnum):
    JSON = "json"
    MARKDOWN = "markdown"


def folder_flag(default: str) -> Any:
    """Return `--output` for a command that writes a folder."""
    return typer.Option(metavar="DIR", callback=_refuse_a_file, help=f"Default: {default}.")


def _refuse_a_file(context: typer.Context, folder: Path | None) -> Path | None:
    if folder and folder.suffix.lower() in BY_SUFFIX and not folder.is_dir():
        raise WorldForgeError(f"this command writes a folder, and {folder} is the name of a file")
    return folder


Run = Annotated[
    str,
    typer.Argument(metavar="RUN", help="A run's id or its start, a name, 'latest', or a path."),
]
WorkspaceFlag = Annotated[
    str | None,
    typer.Option(
        "--workspace",
        "--workspace-dir",
        "--run-workspace",
        metavar="DIR",
        help="The folder of the log. Default: $WORLDFORGE_WORKSPACE, else .worldforge.",
    ),
]
Format = Annotated[ReportFormat, typer.Option("--format", help="The report's format.")]
FORMAT_BY_SUFFIX = typer.Option(
    "--format", help="Default: by the suffix of --output, else markdown."
)
Output = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, help="Write here, in the format of its suffix."),
]
ListingFormat = Annotated[ListFormat, typer.Option("--format", help="The output's format.")]
Providers = Annotated[
    list[str] | None,
    typer.Option(
        "--provider",
        metavar="[ALIAS=]NAME",
        help="A registered name, module:attr or file.py:attr. Repeatable. Default: mock.",
    ),
]
Options = Annotated[
    list[str] | None,
    typer.Option(
        "--option",
        metavar="NAME.KEY=VALUE",
        help="An option of a provider, alias or suite. Repeatable.",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", help="Fail any provider call that takes longer."),
]
LoadTimeout = Annotated[
    float | None,
    typer.Option(
        "--load-timeout",
        metavar="SECONDS",
        help="Give up on a provider that takes longer to be built, or to warm up.",
    ),
]
StateDir = Annotated[
    Path | None, typer.Option("--state-dir", help="Saved worlds. Default: <workspace>/worlds.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the files that this command wrote there.")
]
KEY = typer.Option(
    metavar="FILE",
    help="Sign with this OpenSSH private key, or the public half of one in ssh-agent.",
)
Signers = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Require a signature by a key in this OpenSSH allowed_signers file."
    ),
]
Full = Annotated[
    bool,
    typer.Option("--full", help="Keep every blob, such as frames, so that it can be rescored."),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", min=1, metavar="N", help="Run episodes in so many processes."),
]
ExecutorName = Annotated[
    str | None,
    typer.Option("--executor", metavar="NAME", help="Where workers run: local (default) or dask."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="A running Dask cluster to use."),
]
Check = Annotated[bool, typer.Option("--check", help="Exit 1 if any scenario fails.")]
PageFormatFlag = Annotated[PageFormat, typer.Option("--format", help="The output's format.")]


Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="[ALIAS=]REF",
        help="A function of an observation, or a class with act(), as file.py:attr. Repeatable.",
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="[ALIAS=]REF",
        help="A function of observations and actions, or a class with rollout(). Repeatable.",
    ),
]
Dataset = Annotated[
    str | None,
    typer.Option(
        "--dataset", metavar="PATH|ID", help="Recorded episodes, such as an .npz file or a folder."
    ),
]
Environment = Annotated[
    str | None,
    typer.Option(
        "--env", metavar="ID", help="A Gymnasium id, or file.py:attr of a function that makes one."
    ),
]
Requirements = Annotated[
    list[str] | None,
    typer.Option(
        "--require",
        metavar='"METRIC OP VALUE"',
        help="Exit 1 unless this holds for every provider's mean. Repeatable.",
    ),
]


Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="A name that stands for the run's id.")
]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="A run's tag. Repeatable.")
]
NameFilter = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Only runs with this name.")
]
TagFilter = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="KEY=VALUE", help="Only runs with this tag. Repeatable."),
]


Unpaired = Annotated[
    bool,
    typer.Option("--unpaired", help="The starts are independent draws: compare two samples."),
]

_IF_ASKED = "Needed only if the command asks for it."
SuiteAgain = Annotated[str | None, typer.Option("--suite", metavar="NAME", help=_IF_ASKED)]
ProvidersAgain = Annotated[
    list[str] | None,
    typer.Option("--provider", "--policy", "--model", metavar="[NAME=]REF", help=_IF_ASKED),
]
Pythons = Annotated[
    list[str] | None,
    typer.Option(
        "--python",
        metavar="NAME=PATH",
        help="Run a provider in this interpreter or environment. Repeatable.",
    ),
]
