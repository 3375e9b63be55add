"""`wf runs merge` and `wf runs delete`"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from event_store import LogError, compact, is_any_alive
from worldforge_host.cli import console, options
from worldforge_host.cli.choices import refuse_check_if_measured
from worldforge_host.cli.running import Ending, run_and_report
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence import deleting, merging
from worldforge_host.kinds import replay_run
from worldforge_host.log.deletions import describe_deleted
from worldforge_host.log.journal import Invocation
from worldforge_host.log.labels import Labels
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.text import visible_line


def merge(
    sources: Annotated[
        list[Path], typer.Argument(metavar="WORKSPACE...", help="The workspaces that hold shards.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only the shards of this name.")
    ] = None,
    assume_same_model: Annotated[
        bool,
        typer.Option(
            "--assume-same-model", help="Merge shards of a model given as a Python object."
        ),
    ] = False,
    check: options.Check = False,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Join the shards of `wf eval --shard` into one run of this workspace, and print its report."""
    target, codes = Workspace.locate(workspace), []
    groups = merging.find_shards(sources, target, name, assume_same_model=assume_same_model)
    for shards in groups:
        refuse_check_if_measured(shards[0].header, check=check)
    for shards in groups:
        if run_id := merging.merged_run_of(shards, target):
            console.say(f"run {run_id} has merged these shards already")
            ending = Ending(replay_run(run_id, target.root), None)
            console.print_report(ending.replay, report_format)
        else:
            start = partial(merging.merge, shards, target)
            ending = run_and_report(
                start, target, report_format, write_directory=workspace is not None
            )
        codes.append(ending.conclude(check=check))
        if codes[-1] == ExitCode.INTERRUPTED:
            raise typer.Exit(ExitCode.INTERRUPTED)
    raise typer.Exit(min(filter(None, codes), default=ExitCode.FINISHED))


def delete(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="Ids, or names. A name means all that have it."),
    ] = None,
    name: options.NameFilter = None,
    tags: options.TagFilter = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only runs older than this, such as 30d.")
    ] = None,
    frames: Annotated[
        bool, typer.Option("--frames", help="Delete only the images in their calls.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Delete runs with their folders, and free their space. The log keeps a record of each."""
    place = Workspace.locate(workspace)
    selection = deleting.RunSelection(runs or [], Labels.from_flags(name, tags), older_than)
    going, staying, _ = deletion = deleting.plan_deletion(place, selection, frames_only=frames)
    reasons = [f"run {run_id} stays, as {why}" for run_id, why in staying.items()]
    if runs and reasons:
        raise WorldForgeError(f"nothing was deleted: {'; '.join(reasons)}")
    for line in reasons:
        console.say(line)
    if not going:
        return console.say("there is no run to delete")

    console.results(visible_line(f"{one.run_id}: {describe_deleted(one)}") for one in going)
    what = f"{'the frames of ' * frames}{len(going):,} run{'s' * (len(going) > 1)}"
    if not yes:
        console.say(f"Delete {what} for good? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise WorldForgeError("nothing was deleted. Answer y, or give --yes")
        shown = selection._replace(runs=[one.run_id for one in going])
        if deleting.plan_deletion(place, shown, frames_only=frames).going != going:
            raise WorldForgeError("nothing was deleted, as the runs have changed in the meantime")
    deleting.delete(place, deletion, Invocation(console.command_line()))
    return console.say(f"deleted {what}. {_free_space(place)}")


def _free_space(workspace: Workspace) -> str:
    unshrunk = "Later runs will use the space, but the file cannot shrink now"
    if is_any_alive(workspace.log):
        return f"{unshrunk}, as a run is going on."
    try:
        compact(workspace.log)
    except LogError as error:
        return f"{unshrunk}: {error}"
    return f"The log now has {workspace.log.stat().st_size / 1e6:,.1f} MB."
