"""`wf evidence`, `wf runs bundle` and `wf runs import`: moving runs between workspaces."""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import indented_json
from worldforge_host.core.workspace import BUNDLE_MANIFEST
from worldforge_host.evidence.bundles import packaged_fixtures, pages_of, write_bundle
from worldforge_host.evidence.importing import import_runs
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import header_of

_COPIED = ("safe_to_attach", "included_count", "excluded_count", "first_triage_step")


def bundle_run(
    run: options.Run,
    output: Annotated[
        Path | None, options.folder_flag("<workspace>/issue-bundles/<run-id>")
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


def evidence(
    run_id: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="A run to include. Repeatable. Default: all."),
    ] = None,
    output: Annotated[
        Path | None, options.folder_flag("<workspace>/evidence-bundles/<stamp>")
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


def import_paths(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Reports, run directories, folders of those, or bundles."
        ),
    ],
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Bring runs into the log, each once. If one is refused, none is imported."""
    for path in paths:
        if not path.exists():
            raise WorldForgeError(f"there is no file or folder {path}")
    with RunSources(workspace) as sources:
        found = [source for path in paths for source in sources.find_all(path)]
        runs = [run for item in found for run in (*item.ancestors(), item.run, *item.signatures())]
        sources.release()
        imported = import_runs(runs, sources.workspace, console.command_line())
    lines: dict[str, str] = {}  # A run comes up again for each other that cites it.
    for copy, run in zip(imported, runs, strict=True):
        state = "imported" if copy.is_new else "present "
        mark = " (no per-call evidence)" if header_of(run, RunHeader).imported else ""
        lines.setdefault(copy.run_id, f"{state} {copy.run_id}{mark if copy.is_new else ''}")
    for line in lines.values():
        console.result(line)
