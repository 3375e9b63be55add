"""`wf plugins`"""

import attrs
import typer

from worldforge_host.api.plugins import plugin_statuses
from worldforge_host.cli import console, options
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.model.json_values import indented_json
from worldforge_host.rendering.text import markdown_table

_COLUMNS = ("kind", "name", "distribution", "version", "capabilities", "state")


def command(
    context: typer.Context, output_format: options.ListingFormat = options.ListFormat.MARKDOWN
) -> None:
    """List the installed plugins with their state; or write a new one, or check one."""
    if context.invoked_subcommand:
        return
    console.reserve_stdout()
    statuses = plugin_statuses(Catalog())
    if output_format == options.ListFormat.JSON:
        console.result(indented_json([attrs.asdict(status) for status in statuses]))
        return
    rows = [
        (
            each.kind,
            each.name,
            each.distribution,
            each.version,
            ", ".join(each.capabilities),
            ": ".join(filter(None, (each.state, each.reason))),
        )
        for each in statuses
    ]
    console.result(markdown_table(_COLUMNS, rows))
