"""`wf evidence`, `wf runs bundle` and `wf runs import`: moving runs between workspaces."""

from pathlib import Path
from typing import Annotated

import typer

from event_store import StoredRun
from worldforge_host.cli import console, options
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.workspace import BUNDLE_MANIFEST
from worldforge_host.evidence.absent_runs import REMOVED
from worldforge_host.evidence.audit import AuditLine, with_signatures
from worldforge_host.evidence.bundles import bundled_runs, packaged_fixtures, pages_of, write_bundle
from worldforge_host.evidence.importing import import_runs
from worldforge_host.evidence.openssh import AllowedSigners
from worldforge_host.evidence.signatures import needs_signature, sign_run
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.journal import Invocation
from worldforge_host.log.runs import header_of
from worldforge_host.reports.outcome import ExitCode

_COPIED = ("safe_to_attach", "included_count", "excluded_count", "first_triage_step")


def bundle_run(
    run: options.Run,
    output: Annotated[
        Path | None, options.folder_flag("<workspace>/issue-bundles/<run-id>")
    ] = None,
    overwrite: options.Overwrite = False,
    full: options.Full = False,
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
        manifest = write_bundle(
            [source], place, folder, overwrite=overwrite, as_issue=True, is_full=full
        )
    written = {
        "run_id": source.run.run_id,
        "output_dir": str(folder),
        "manifest_path": str(folder / BUNDLE_MANIFEST),
        "summary_path": str(folder / "summary.md"),
        "issue_template_path": str(folder / "issue.md"),
    }
    if output_format == options.PageFormat.JSON:
        console.result(indented_json(written | {key: manifest[key] for key in _COPIED}))
    else:
        page = "issue.html" if output_format == options.PageFormat.HTML else "issue.md"
        console.result(pages_of(manifest)[page])
    _conclude(manifest, folder)


def _conclude(manifest: JSONDict, folder: Path) -> None:
    console.say(f"wrote {folder}")
    if manifest["findings"]:
        console.say("warning: it holds what may be private. Its summary.md lists the places")
    for run in manifest["absent_runs"]:
        if run["state"] == REMOVED:
            console.say(f"error: the log is damaged, as run {run['run_id']} was {REMOVED}")
            raise typer.Exit(ExitCode.GATE_REFUSED)


def evidence(
    run_id: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="A run to include. Repeatable. Default: all."),
    ] = None,
    output: Annotated[
        Path | None, options.folder_flag("<workspace>/evidence-bundles/<stamp>")
    ] = None,
    overwrite: options.Overwrite = False,
    full: options.Full = False,
    no_fixture_digests: Annotated[
        bool, typer.Option("--no-fixture-digests", help="Do not list the presets' data files.")
    ] = False,
    key: Annotated[Path | None, options.KEY] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Bundle runs with their reports, inputs and events, and print the bundle's summary."""
    if key:
        run_id = _sign_all(run_id, key, workspace)
    with RunSources(workspace) as sources:
        found = [sources.find(name) for name in run_id] if run_id else sources.everything()
        folder = output or sources.workspace.stamped_folder("evidence-bundles")
        fixtures = [] if no_fixture_digests else packaged_fixtures()
        manifest = write_bundle(
            found, sources.workspace, folder, overwrite=overwrite, fixtures=fixtures, is_full=full
        )
    console.result(pages_of(manifest)["summary.md"])
    _conclude(manifest, folder)


def _sign_all(names: list[str] | None, key: Path, workspace: str | None) -> list[str]:
    """Sign each run that the bundle will hold. Return the ids of those that were asked for."""
    with RunSources(workspace) as sources:
        found = [sources.find(name) for name in names] if names else sources.everything()
        for source in found:
            if source.workspace is None or source.log.path != sources.workspace.log:
                raise WorldForgeError(f"run {source.run.run_id} is not in the log: import it first")
        run_ids = [run.run_id for run, _ in bundled_runs(found) if needs_signature(run)]
    for run_id in run_ids:
        sign_run(sources.workspace, run_id, key, Invocation(console.command_line()))
    return [source.run.run_id for source in found]


def import_paths(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Bundles, workspaces, backups, reports or run directories."
        ),
    ],
    signers: options.Signers = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Bring runs into the log, each once. If one is refused, none is imported."""
    for path in paths:
        if not path.exists():
            raise WorldForgeError(f"there is no file or folder {path}")
    with RunSources(workspace) as sources:
        found = [source for path in paths for source in sources.find_every(path)]
        runs = [
            run
            for item in found
            for run in (*item.ancestors(), item.run, *item.judgements(), *item.signatures())
        ]
        if signers:
            _require_signatures(runs, AllowedSigners(signers))
        sources.release()
        imported = import_runs(runs, sources.workspace, console.command_line())
    lines: dict[str, str] = {}  # A run comes up again for each other that cites it.
    for copy, run in zip(imported, runs, strict=True):
        state = "imported" if copy.is_new else "present "
        mark = " (no per-call evidence)" if header_of(run, RunHeader).imported else ""
        lines.setdefault(copy.run_id, f"{state} {copy.run_id}{mark if copy.is_new else ''}")
    for line in lines.values():
        console.result(line)


def _require_signatures(runs: list[StoredRun], signers: AllowedSigners) -> None:
    distinct = {run.head.hash: AuditLine("ok", f"run {run.run_id}", run) for run in runs}
    if refusals := [
        one.text for one in with_signatures(distinct.values(), signers) if one.exit_code
    ]:
        console.say(f"error: nothing was imported: {'; '.join(refusals)}")
        raise typer.Exit(ExitCode.GATE_REFUSED)
