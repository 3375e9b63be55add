"""Builds the app, and turns every way of ending into its exit code."""

import gc
import logging
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import typer

from event_store import (
    DamagedLogError,
    LogError,
    RunIsAliveError,
    UnknownRunError,
    UnreadableLogError,
)
from worldforge_host.cli import console
from worldforge_host.cli.commands import COMMANDS, add_commands
from worldforge_host.cli.ending import ProcessEnd
from worldforge_host.cli.parsing import Group
from worldforge_host.core.distributions import distributions
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError, describe
from worldforge_host.core.version import __version__
from worldforge_host.reports.outcome import ExitCode

_EXIT_CODES: dict[type[BaseException], ExitCode] = {
    DamagedLogError: ExitCode.GATE_REFUSED,
    RunIsAliveError: ExitCode.BAD_INPUT,
    UnknownRunError: ExitCode.BAD_INPUT,
    UnreadableLogError: ExitCode.BAD_INPUT,
    WorldForgeError: ExitCode.BAD_INPUT,
    ProviderUnavailableError: ExitCode.BAD_INPUT,
    LogError: ExitCode.EVIDENCE_NOT_WHOLE,
    OSError: ExitCode.EVIDENCE_NOT_WHOLE,
}


def run(report: Callable[[int], object]) -> NoReturn:
    debug = "--debug" in sys.argv
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    console.set_up(debug=debug)
    end = ProcessEnd(report)
    try:
        _warn_of_worldforge_ai()
        build_app(arguments)(arguments)
        code: int = ExitCode.FINISHED
    except SystemExit as exit_:
        code = _code_of(exit_, is_ours=bool(arguments) and arguments[0] in COMMANDS)
    except KeyboardInterrupt:
        code = ExitCode.INTERRUPTED
    except Exception as error:
        code = _report(error, debug=debug)
    end.leave(code)


def _code_of(exit_: SystemExit, *, is_ours: bool) -> int:
    """A plugin's `sys.exit` is no success, unless the command is the plugin's own."""
    *_, (frame, _) = traceback.walk_tb(exit_.__traceback__)
    module = str(frame.f_globals.get("__name__"))
    if is_ours and not module.startswith(("typer", "click")):
        console.say(f"error: a plugin ended the command, with sys.exit({exit_.code!r})")
        return ExitCode.EVIDENCE_NOT_WHOLE
    return int(exit_.code or 0)


def build_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        cls=Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    add_commands(app, arguments)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        console.result(f"worldforge-host {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show tracebacks. Works with every command.")
    ] = False,
) -> None:
    """Evaluate world models and robot policies on an auditable event log."""
    gc.freeze()
    gc.enable()


def _report(error: Exception, *, debug: bool) -> ExitCode:
    if debug:
        traceback.print_exc(file=console.messages)
    for kind, code in _EXIT_CODES.items():
        if isinstance(error, kind):
            console.say(f"error: {error}")
            return code
    console.say(f"internal error: {describe(error)}. Run again with --debug for the traceback.")
    return ExitCode.EVIDENCE_NOT_WHOLE


def _warn_of_worldforge_ai() -> None:
    if any(distributions("worldforge-ai")):
        logging.getLogger("worldforge").warning(
            "worldforge-ai is installed too, and both own the import name and the command "
            "`worldforge`. Uninstall both, then install worldforge-host alone."
        )
