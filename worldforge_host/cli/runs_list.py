"""`wf runs list`"""

import os

import orjson

from event_store import LogReader, log_exists
from worldforge_host.cli import console, options
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.manifests import index_entry
from worldforge_host.rendering.text import markdown_table

_LISTED = ("run_id", "kind", "status", "provider", "operation", "event_count")
_LINEAGE = ("resumed_from", "rescored_from")


def command(
    workspace: options.WorkspaceFlag = None,
    output_format: options.ListingFormat = options.ListFormat.JSON,
) -> None:
    """Print every run's manifest, newest first. This is an index: it checks no chain."""
    place, manifests = Workspace.locate(workspace), {}
    if log_exists(place.log):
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
        cited = [key for key in _LINEAGE if any(key in each for each in manifests.values())]
        rows = [
            [each.get(key) for key in _LISTED] + [each.get(key, "") for key in cited]
            for each in manifests.values()
        ]
        console.result(markdown_table([*_LISTED, *cited], rows))
    if folder.is_dir() and (others := {each.name for each in folder.iterdir()} - manifests.keys()):
        console.say(f"{len(others)} entries of {folder} are not in the log: see `wf runs import`")
