"""`wf plugins new`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console
from worldforge_host.scaffolding.packages import write_package


class Kind(StrEnum):
    PROVIDER = "provider"
    SUITE = "suite"


def command(
    kind: Annotated[Kind, typer.Argument(help="What to write.")],
    name: Annotated[str, typer.Argument(help="Its name on the command line, such as my-model.")],
    capability: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="For a provider: predict (the default), embed, score or policy. Repeatable.",
        ),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|URL", help="Where pip finds the host: a clone, wheel or git URL."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: ./worldforge-<kind>-<name>.")
    ] = None,
) -> None:
    """Write a small, working plugin package with tests and a README."""
    folder = write_package(kind.value, name, capability or [], host, output)
    console.result(str(folder))
    console.say(f"Next: follow {folder / 'README.md'}")
