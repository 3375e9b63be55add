"""`wf evidence`"""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.evidence.bundles import packaged_fixtures, write_bundle
from worldforge_host.evidence.sources import RunSources
from worldforge_host.rendering.bundle import pages_of


def command(
    run_id: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="A run to include. Repeatable. Default: all."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: <workspace>/evidence-bundles/<stamp>."),
    ] = None,
    overwrite: options.Overwrite = False,
    no_fixture_digests: Annotated[
        bool, typer.Option("--no-fixture-digests", help="Do not list the presets' data files.")
    ] = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Bundle runs with their reports, inputs and events, and print the bundle's summary."""
    with RunSources(workspace) as sources:
        found = [sources.find(name) for name in run_id] if run_id else sources.everything()
        folder = output or sources.workspace.stamped_folder("evidence-bundles")
        fixtures = [] if no_fixture_digests else packaged_fixtures()
        manifest = write_bundle(
            found, sources.workspace, folder, overwrite=overwrite, fixtures=fixtures
        )
    console.result(pages_of(manifest)["summary.md"])
    console.say(f"wrote {folder}")
