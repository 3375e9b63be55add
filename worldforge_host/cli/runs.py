"""`wf runs`"""

import typer

from event_store import LogReader
from worldforge_host.api.stored_runs import locate_run, opened_run
from worldforge_host.cli import console, options
from worldforge_host.model.json_values import JSONDict, indented_json
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.manifests import index_entry, project_manifest
from worldforge_host.rendering.phrases import pairs
from worldforge_host.rendering.text import markdown_table

command = typer.Typer(help="Look at the runs in the log.", no_args_is_help=True)

_LISTED = ("run_id", "kind", "status", "provider", "operation", "event_count")


@command.command("list")
def list_runs(
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
) -> None:
    """Print every run's manifest, newest first. This is an index: it checks no chain."""
    place, manifests = Workspace.locate(workspace), []
    if place.log.exists():
        with LogReader(place.log) as log:
            run_ids = sorted(log.run_ids(), reverse=True)
            manifests = [_with_path(index_entry(log.run(each)), place) for each in run_ids]
    if output_format == options.ListFormat.JSON:
        console.result(indented_json(manifests))
    else:
        console.result(
            markdown_table(_LISTED, [[each.get(key) for key in _LISTED] for each in manifests])
        )


@command.command()
def show(
    run: options.Run,
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
) -> None:
    """Print one run's manifest, after checking its chain."""
    with opened_run(run, workspace) as stored:
        manifest = _with_path(project_manifest(stored), locate_run(run, workspace)[0])
    if output_format == options.ListFormat.JSON:
        console.result(indented_json(manifest))
    else:
        shown = {
            key: item for key, item in manifest.items() if key not in ("layout", "artifact_paths")
        }
        rows = [
            (key, pairs(item) if isinstance(item, dict) else item) for key, item in shown.items()
        ]
        console.result(markdown_table(("field", "value"), rows))


def _with_path(manifest: JSONDict, workspace: Workspace) -> JSONDict:
    return {**manifest, "path": str(workspace.run_directory(manifest["run_id"]))}
