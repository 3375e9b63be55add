"""The table of commands: the host's own, and those that plugins add."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import typer

from worldforge_host.cli.parsing import Command, Group
from worldforge_host.core.errors import WorldForgeError

if TYPE_CHECKING:
    from worldforge_host.plugins.entries import Entry

# Each value is `module:function`, so that only the command in use is imported and built. A group's
# own callback has the empty name.
COMMANDS: dict[str, str | dict[str, str]] = {
    "eval": "eval:evaluate",
    "benchmark": "benchmark:benchmark",
    "gate": "budgets:gate",
    "calibrate": "budgets:calibrate_budget",
    "replay": "runs:replay_report",
    "resume": "reruns:resume",
    "rerun": "reruns:rerun",
    "rescore": "reruns:rescore",
    "drift": "reruns:drift",
    "render": "render:render",
    "export": "export:export",
    "runs": {
        "": "runs:runs_group",
        "list": "runs:list_runs",
        "show": "runs:show",
        "compare": "compare:compare",
        "bundle": "bundles:bundle_run",
        "import": "bundles:import_paths",
        "merge": "housekeeping:merge",
        "delete": "housekeeping:delete",
    },
    "table": "table:table",
    "agreement": "agreement:judge_models",
    "evidence": "bundles:evidence",
    "verify": "verify:verify",
    "sign": "verify:sign",
    "query": "log:query",
    "events": "log:events",
    "backup": "log:backup",
    "plugins": {"": "plugins:list_plugins", "new": "plugins:new", "check": "plugins:check"},
    "core-performance": "self_checks:core_performance",
    "demo": "self_checks:demo",
}


def add_commands(app: typer.Typer, arguments: Sequence[str]) -> None:
    """Add the command that the arguments name or, for help and for a typing error, all of them."""
    typed = arguments[0] if arguments else ""
    offered = [] if typed in (*COMMANDS, "--version") else _plugin_commands()
    if asked_for := [entry for entry in offered if entry.name == typed]:
        _add_plugin_command(app, asked_for[0], is_asked_for=True)
        return
    if typed == "view":
        raise WorldForgeError(
            "the viewer is a package of its own. Install it from a clone of the host, with "
            "`pip install ./contrib/viewer`. If it is installed, `wf plugins` says what is wrong."
        )
    for name in [typed] if typed in COMMANDS else COMMANDS:
        if isinstance(target := COMMANDS[name], str):
            app.command(name, cls=Command)(_function(target))
        else:
            app.add_typer(_group(target, arguments[1:2]), name=name)
    for entry in [] if typed in COMMANDS else offered:
        _add_plugin_command(app, entry, is_asked_for=False)


def _group(members: Mapping[str, str], typed: Sequence[str]) -> typer.Typer:
    callback = _function(members[""])
    # A callback with no parameters does nothing by itself.
    group = typer.Typer(cls=Group, no_args_is_help=not inspect.signature(callback).parameters)
    group.callback(invoke_without_command=True)(callback)
    names = list(filter(None, members))
    for name in [name for name in names if name in typed] or names:
        group.command(name, cls=Command)(_function(members[name]))
    return group


def _function(target: str) -> Callable[..., None]:
    function: Callable[..., None] = resolve_name(f"worldforge_host.cli.{target}")
    return function


def _plugin_commands() -> "list[Entry]":
    from worldforge_host.plugins.catalog import Catalog

    return Catalog().entries("command")


def _add_plugin_command(app: typer.Typer, entry: "Entry", *, is_asked_for: bool) -> None:
    from worldforge_host.plugins.commands import command_app
    from worldforge_host.portable.plugin_errors import PluginError

    try:
        app.add_typer(command_app(entry, COMMANDS))
    except PluginError as error:
        message = error.naming("command", entry.name, entry.distribution)
        if is_asked_for:
            raise WorldForgeError(message) from error
        logging.getLogger("worldforge").warning("%s", message)
