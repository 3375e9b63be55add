"""`wf runs show`"""

from worldforge_host.api.stored_runs import locate_run, opened_run
from worldforge_host.cli import console, options
from worldforge_host.model.json_values import indented_json
from worldforge_host.projections.manifests import project_manifest
from worldforge_host.rendering.phrases import pairs
from worldforge_host.rendering.text import markdown_table


def command(
    run: options.Run,
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
) -> None:
    """Print one run's manifest, after checking its chain."""
    with opened_run(run, workspace) as stored:
        path = locate_run(run, workspace)[0].run_directory(stored.run_id)
        manifest = project_manifest(stored) | {"path": str(path)}
    if output_format == options.ListFormat.JSON:
        return console.result(indented_json(manifest))
    rows = [
        (key, pairs(item) if isinstance(item, dict) else item)
        for key, item in manifest.items()
        if key not in ("layout", "artifact_paths")
    ]
    return console.result(markdown_table(("field", "value"), rows))
