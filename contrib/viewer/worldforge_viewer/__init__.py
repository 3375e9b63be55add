"""`wf view`. Every `wf` command that loads plugins imports this file, so it imports no server."""

from collections.abc import Callable

from worldforge_host import hookimpl

__all__ = ["register_commands"]


@hookimpl
def register_commands(register: Callable[[str, object], None]) -> None:
    """Add `wf view`."""
    register("view", "worldforge_viewer.command:view")
