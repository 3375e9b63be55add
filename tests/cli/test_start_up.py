"""What a short command does without, and that this changes nothing of how flags are read."""

import subprocess
import sys

import pytest
import typer
from typer.core import TyperCommand

from support.commands import wf
from worldforge_host.cli import commands
from worldforge_host.cli.main import build_app

PLANNING = ["eval", "--suite", "planning", "--provider", "mock", "--format", "markdown"]


def test_an_evaluation_imports_no_slow_package_that_it_does_not_need():
    wf(*PLANNING)
    command = [sys.executable, "-X", "importtime", "-m", "worldforge_host", *PLANNING]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "jinja2" in imported
    assert not imported & {"pydantic", "cattrs", "email.parser", "numpy", "rich"}


def parsed(arguments):
    command = typer.main.get_command(build_app(arguments)).commands[arguments[0]]
    try:
        values = command.make_context(arguments[0], arguments[1:]).params
    except Exception as error:
        return error.format_message()
    # Typer makes a list of either before it calls the command.
    return repr({key: list(v) if isinstance(v, tuple) else v for key, v in values.items()})


@pytest.mark.parametrize(
    "arguments",
    [
        *([name] for name, target in commands.COMMANDS.items() if isinstance(target, str)),
        [*PLANNING, "--provider", "", "--name", "", "--video", "all", "--check"],
        ["eval", "--seed", "0", "--timeout", "2", "--state-dir", "worlds"],
        ["eval", "--seed", "-1"],
        ["eval", "--format", "JSON"],
        ["table", "one", "other"],
    ],
    ids=" ".join,
)
def test_flags_get_the_values_and_errors_that_typer_gives(monkeypatch, arguments):
    ours = parsed(arguments)
    monkeypatch.setattr(commands, "Command", TyperCommand)
    assert ours == parsed(arguments)
