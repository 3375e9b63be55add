"""The command line of `wf view`."""

from typing import Annotated

import typer


def view(
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help="A run to open: its id, a prefix, a name or latest."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")
    ] = 8484,
    no_open: Annotated[
        bool, typer.Option("--no-open", help="Print the address, and open no browser.")
    ] = False,
    workspace: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="The folder of the log. Default: $WORLDFORGE_WORKSPACE, else .worldforge.",
        ),
    ] = None,
) -> None:
    """Browse runs, watch episodes and compare, in the browser."""
    # `wf --help` builds this command too, and must not wait for the server's imports.
    from worldforge_viewer.server import serve

    serve(workspace, run, port, opens_browser=not no_open)
