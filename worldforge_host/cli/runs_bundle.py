"""`wf runs bundle`"""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.evidence.bundles import write_bundle
from worldforge_host.evidence.sources import BUNDLE_MANIFEST, RunSources
from worldforge_host.model.json_values import indented_json
from worldforge_host.rendering.bundle import pages_of

_COPIED = ("safe_to_attach", "included_count", "excluded_count", "first_triage_step")


def command(
    run: options.Run,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: <workspace>/issue-bundles/<run-id>."),
    ] = None,
    overwrite: options.Overwrite = False,
    output_format: Annotated[
        options.PageFormat,
        typer.Option("--format", help="What to print: the issue, or as JSON its paths."),
    ] = options.PageFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Bundle one run for a bug report: its reports, inputs and events, and an issue's text."""
    with RunSources(workspace) as sources:
        source = sources.find(run)
        place = source.workspace or sources.workspace
        folder = output or place.root / "issue-bundles" / source.run.run_id
        manifest = write_bundle([source], place, folder, overwrite=overwrite, as_issue=True)
    console.say(f"wrote {folder}")
    if output_format != options.PageFormat.JSON:
        page = "issue.html" if output_format == options.PageFormat.HTML else "issue.md"
        return console.result(pages_of(manifest)[page])
    written = {
        "run_id": source.run.run_id,
        "output_dir": str(folder),
        "manifest_path": str(folder / BUNDLE_MANIFEST),
        "summary_path": str(folder / "summary.md"),
        "issue_template_path": str(folder / "issue.md"),
    }
    return console.result(indented_json(written | {key: manifest[key] for key in _COPIED}))
