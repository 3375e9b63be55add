from pathlib import Path

import pytest

from support.commands import wf

pytestmark = pytest.mark.slow

COMMANDS = '''
from pathlib import Path
import typer
from worldforge_host import WorldForgeError, hookimpl

Path("imported").touch()

def greet(name: str, times: int = 1):
    """Say hello."""
    if times < 1:
        raise WorldForgeError("--times must be 1 or more")
    print(f"hello {name}" * times)

def unreadable(value: "NoSuchType"): ...

tools = typer.Typer()
tools.command("greet")(greet)

@hookimpl
def register_commands(register):
    register("greet", greet)
    register("tools", tools)
    register("missing", "no_such_module:command")
    register("unreadable", unreadable)
    register("eval", greet)
'''


def test_a_plugin_adds_commands_and_groups(site):
    site.install("greeter", COMMANDS, hooks=True)
    assert wf("greet", "you", "--times", 2).text == "hello youhello you\n"
    assert wf("tools", "greet", "me").text == "hello me\n"
    assert "--times must be" in wf("greet", "you", "--times", 0, expect=2).errors


def test_a_broken_command_leaves_the_others_working(site):
    site.install("greeter", COMMANDS, hooks=True)
    site.install("crasher", "raise SystemExit(1)", hooks=True)
    listing = wf("--help")
    assert "Say hello." in listing.text
    assert "command 'unreadable' of greeter is broken" in listing.errors
    assert "No module named 'no_such_module'" in wf("missing", expect=2).errors
    assert "Evaluation Report" in wf("eval").text
    plugins = wf("plugins", "--format", "json").json
    states = {one["name"]: one["state"] for one in plugins if one["kind"] == "command"}
    assert states == {
        **dict.fromkeys(("greet", "tools"), "ready"),
        **dict.fromkeys(("missing", "unreadable", "eval"), "broken"),
    }


def test_reading_the_log_imports_no_plugin(site):
    wf("eval")
    site.install("greeter", COMMANDS, hooks=True)
    for command in ("replay latest", "runs list", "verify", "events latest", "--version"):
        wf(*command.split())
    assert not Path("imported").exists()
