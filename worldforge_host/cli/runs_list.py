"""`wf runs list`"""

import os

import orjson

from event_store import LogReader
from worldforge_host.cli import console, options
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.manifests import index_entry
from worldforge_host.rendering.text import markdown_table

_LISTED = ("run_id", "kind", "status", "provider", "operation", "event_count")


def command(
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
) -> None:
    """Print every run's manifest, newest first. This is an index: it checks no chain."""
    place, manifests = Workspace.locate(workspace), {}
    if place.log.exists():
        with LogReader(place.log) as log:
            run_ids = sorted(log.run_ids(), reverse=True)
            manifests = {each: index_entry(log.run(each)) for each in run_ids}
    folder = place.root / "runs"
    if output_format == options.ListFormat.JSON:
        prefix = f"{folder}{os.sep}".encode(errors="backslashreplace").decode()
        listed = [{**each, "path": prefix + name} for name, each in manifests.items()]
        # The standard library indents in Python, which takes longer than all the rest.
        text = orjson.dumps(listed, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS)
        console.result(text.decode())
    else:
        rows = [[each.get(key) for key in _LISTED] for each in manifests.values()]
        console.result(markdown_table(_LISTED, rows))
    if folder.is_dir() and (others := {each.name for each in folder.iterdir()} - manifests.keys()):
        console.say(f"{len(others)} entries of {folder} are not in the log: see `wf runs import`")
