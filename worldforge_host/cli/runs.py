"""`wf runs list`, `wf runs show` and `wf replay`: reading runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import orjson
import typer

from event_store import LogReader, log_exists
from worldforge_host.cli import console, options
from worldforge_host.cli.running import write_report
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.kinds import headline_in, index_entries, manifest_of, replay_run
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import locate_run, opened_run
from worldforge_host.reports.file_formats import BY_SUFFIX, format_of
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.phrases import pairs
from worldforge_host.reports.text import markdown_table, visible_json

_LISTED = ("run_id", "kind", "status", "provider", "operation", "event_count")
_IF_ANY = ("name", "tags", "headline", "shard", "resumed_from", "rescored_from", "chain")
# Checking the whole chain reads every call, which a list cannot afford.
_UNCHECKED: JSONDict = {"chain": "unchecked"}


def list_runs(
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
    name: options.NameFilter = None,
    tags: options.TagFilter = None,
) -> None:
    """Print every run's manifest, newest first. It checks results, and reads no calls."""
    place, manifests = Workspace.locate(workspace), {}
    if log_exists(place.log):
        with LogReader(place.log) as log:
            manifests = {entry["run_id"]: entry | _UNCHECKED for entry in index_entries(log)}
    wanted, folder = Labels.from_flags(name, tags), place.root / "runs"
    shown = [
        one for one in manifests.values() if wanted.matches(one.get("name"), one.get("tags", {}))
    ]
    if output_format == options.ListFormat.JSON:
        prefix = f"{folder}{os.sep}".encode(errors="backslashreplace").decode()
        listed = [{**manifest, "path": prefix + manifest["run_id"]} for manifest in shown]
        # The standard library indents in Python, which takes longer than all the rest.
        text = orjson.dumps(listed, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS)
        console.result(visible_json(text.decode()))
    else:
        console.result(_listing(shown))
    others = (
        {entry.name for entry in folder.iterdir()} - manifests.keys() if folder.is_dir() else ()
    )
    if count := sum((folder / other / "run_manifest.json").exists() for other in others):
        console.say(f"{count} entries of {folder} are not in the log: see `wf runs import`")


def _listing(manifests: Sequence[JSONDict]) -> str:
    rows = [
        manifest | {"tags": pairs(manifest.get("tags", {})), "headline": headline_in(manifest)}
        for manifest in manifests
    ]
    columns = [*_LISTED, *(key for key in _IF_ANY if any(row.get(key) for row in rows))]
    return markdown_table(columns, [[row.get(key) for key in columns] for row in rows])


def show(
    run: options.Run,
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
) -> None:
    """Print one run's manifest, after checking its chain."""
    with opened_run(run, workspace) as stored:
        path = locate_run(run, workspace)[0].run_directory(stored.run_id)
        manifest = manifest_of(stored) | {"path": str(path)}
    if output_format == options.ListFormat.JSON:
        return console.result(indented_json(manifest))
    rows = [
        (key, pairs(item) if isinstance(item, dict) else item)
        for key, item in manifest.items()
        if key not in ("layout", "artifact_paths")
    ]
    return console.result(markdown_table(("field", "value"), rows))


def replay_report(
    run: options.Run,
    report_format: Annotated[
        options.EvaluationFormat | None,
        typer.Option(
            "--format", help="The format to print. Default: markdown, or none with --output."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR|FILE",
            help="Write the run directory's files here, or one report in the format of its suffix.",
        ),
    ] = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check a run's chain and rebuild its report from the log alone."""
    is_file = output and output.suffix.lower() in BY_SUFFIX and not output.is_dir()
    file, folder = (output, None) if is_file else (None, output)
    file_format = format_of(file, report_format, list(options.EvaluationFormat))
    replay = replay_run(run, workspace)
    if folder:
        try:
            replay.write_directory(folder)
        except NotADirectoryError:
            raise WorldForgeError(f"--output {folder} is a file, or inside one") from None
        console.say(f"wrote {folder}")
    if report_format or not folder:
        write_report(replay, file_format, file, locate_run(run, workspace)[0])
    console.warn_if_incomplete(replay)
    raise typer.Exit(ExitCode.FINISHED if replay.run.is_complete else ExitCode.EVIDENCE_NOT_WHOLE)


def runs_group() -> None:
    """List, compare, bundle, import, merge and delete stored runs."""
