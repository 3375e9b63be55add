"""`wf events`"""

from typing import Annotated, Any

import typer

from worldforge_host.cli import console, options
from worldforge_host.evidence.sources import RunSources
from worldforge_host.projections.events import events_matching
from worldforge_host.rendering.rows import json_line


def _filter(column: str, metavar: str = "NAME") -> Any:
    meaning = f"Only events with this {column}. Repeatable."
    return typer.Option(f"--{column}", metavar=metavar, help=meaning)


def command(
    run: options.Run,
    kind: Annotated[list[str] | None, _filter("kind")] = None,
    provider: Annotated[list[str] | None, _filter("provider")] = None,
    operation: Annotated[list[str] | None, _filter("operation")] = None,
    scenario: Annotated[list[str] | None, _filter("scenario")] = None,
    episode: Annotated[list[int] | None, _filter("episode", "N")] = None,
    phase: Annotated[list[str] | None, _filter("phase")] = None,
    seq: Annotated[list[int] | None, _filter("seq", "N")] = None,
    blobs: Annotated[
        bool, typer.Option("--blobs", help="Add what each refers to: request, response and so on.")
    ] = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check a run's chain and print its events as JSON Lines.

    To see one call's request and response: wf events RUN --seq N --blobs
    """
    names = {"kind": kind, "provider": provider, "operation": operation, "scenario": scenario}
    filters = {**names, "phase": phase, "episode": episode, "seq": seq}
    with RunSources(workspace) as sources:
        stored = sources.find(run).run
        console.results(map(json_line, events_matching(stored, filters, with_blobs=blobs)))
