"""Building a `wf` command that a plugin has registered."""

from collections.abc import Collection

import typer

from worldforge_host.core.json_values import type_name
from worldforge_host.plugins.catalog import HOST_DISTRIBUTION
from worldforge_host.plugins.entries import Entry
from worldforge_host.portable.plugin_errors import PluginError, plugin_code


def command_app(entry: Entry, own_commands: Collection[str]) -> typer.Typer:
    """Return an app that holds just this command. Raise `PluginError` if it cannot be built."""
    if entry.name in own_commands:
        raise PluginError(f"the name is taken by {HOST_DISTRIBUTION}")
    target, app = entry.load(), typer.Typer()
    with plugin_code():
        if isinstance(target, typer.Typer):
            app.add_typer(target, name=entry.name)
        elif callable(target):
            app.command(entry.name)(target)
        else:
            raise PluginError(f"it gives {type_name(target)}, not a function or a typer.Typer")
        typer.main.get_command(app)  # Validate the command now, separately from the others.
    return app
